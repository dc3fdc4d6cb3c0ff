"""Reads one value from a given place, in quotes or not, and says whether it is a secret."""

import re
from collections.abc import Iterator
from functools import lru_cache

from cauce.output.scanning.literals import JUDGED_CHARS, LEAST_NEARBY_CHARS, Setting, is_secret
from cauce.output.scanning.names import Holds
from cauce.output.scanning.readability import is_plain_word, is_readable, looks_random
from cauce.output.scanning.spans import BREAKS, Finding, Span, Undecided

MAX_QUOTED_CHARS = 256
"""A longer value is read up to its first space."""
_PLAIN_WORD_CHARS = 20
"""No plain word is as long as this."""
_MAX_MULTILINE_CHARS = 4096

# A quote may have a prefix as in Python or C#, and backslashes if it is inside JSON.
_OPENING = re.compile(
    r"""(?:[bruBLNE@$]|br|rb)?"""
    r"""(\"{3}(?=\S{1,200}?"{3})|'{3}(?=\S{1,200}?'{3})|\\{0,7}["']|&quot;|%22|\\u0022|[`“‘«])"""
)
_IN_BRACES = re.compile(r"[{\[(]([\w+/=-]{8,200})[}\])](?![^\s;,.\"'])")
_CLOSING = {"“": "”", "‘": "’", "«": "»"}
_AFTER_QUOTE = re.compile(rf"""[{BREAKS},;.:)\]}}>/<|&+*`"']|\\+[nr"]|\x1b|%7D|%2C|\Z""")
# A quote inside quotes, in the shell's two ways.
_SHELL_QUOTE = re.compile(r"""'\\''|'"'"'""")
_WORD = re.compile(rf"[^{BREAKS}\x00-\x1f]*")
# A quoted value of several lines, none of which has a space.
_LINES = re.compile(r"""[^\s"]++(?:\r?\n[^\s"]++)*+[\r\n]{0,2}("|\Z)""")
# Where the next field begins, with no space before it.
_NEXT_FIELD = re.compile(
    r"""
      [&;,](?:amp;)?(?P<name>[A-Za-z][A-Za-z_.-]{2,30})(?:=)      # A query, a connection string.
    | \\*["'][\]}]*,\\*["'](?:[\w@.=-]{2}|\Z)                     # The string around it ends.
    | \\+[nr](?=\\+[nr"]|"(?!\w)|\Z|[A-Z_]{3}|[a-z_-]{3,30}[:=])        # An escaped line ends.
    | %26[a-z_]{3,30}%3D                                          # A query inside a query.
    | </[A-Za-z][\w:.-]*> | \]\]> | <br
    """,
    re.VERBOSE,
)
_TRAILING = "\"'`.,;:)]}\\”’»"
_MAX_TRAILING_CHARS = 4
_END_OF_STRING = re.compile(r"""\\*["'][\]})]+[,;]?\Z""")
# A word that is the next name, not a value: `request_id=7`, `"user":`.
_OTHER_NAME = re.compile(r"""[\w@.-]+["']?\??:\Z|([A-Za-z_][A-Za-z_.-]{3,}|id)(?:\??:|=)""")
# What follows a quoted value in JSON, code, XML and Markdown.
_TIDY_END = re.compile(
    r"""[,;.:)\]}*|]*(?:\Z|\\*["'][\w@.-]{2}|\\+[nr]|[a-z]{3}|%7D|%2C|\\*"(?:[,\]}]|\Z))|/?>"""
)


class Reader:
    """Reads values from one text."""

    def __init__(self, text: str, start: int = 0) -> None:
        self.text = text
        self.start = start
        """What comes before this is context: no value there needs to be found."""
        self._long_word = range(0)
        """The last word that was too long to read again for each name inside it."""

    def value(self, at: int, holds: Holds, setting: Setting, name: str = "") -> Iterator[Finding]:
        """The value that begins at `at`, or in a quote that opens there, if it is a secret."""
        if wrapped := _IN_BRACES.match(self.text, at):
            yield from self.word(wrapped.start(1), holds, Setting.NEARBY)
            return
        opening = _OPENING.match(self.text, at)
        if not opening:
            yield from self.word(at, holds, setting, name)
            return
        start, quote = opening.end(), _CLOSING.get(opening[1], opening[1])
        if setting is Setting.BARE and quote != "`":
            setting = Setting.QUOTED
        if setting is Setting.NEARBY and not self._is_one_word(start, quote):
            yield from self.word(start, holds, setting)
            return
        end = self._closing(start, quote)
        if end is None:
            yield from self._unclosed(start, holds, setting, name)
            return
        value = self.text[start:end][:JUDGED_CHARS]
        is_command = quote == "`" and " " in value
        if not is_command and is_secret(value, holds, setting, name):
            yield Span(start, end, "value")
        is_one_word = end - start < len(self.word_at(start, JUDGED_CHARS))
        if is_one_word and not _TIDY_END.match(self.word_at(end + len(quote), 40)):
            # The quotes are characters of a generated password.
            yield from self.word(at, holds, Setting.NEARBY)

    def word(self, at: int, holds: Holds, setting: Setting, name: str = "") -> Iterator[Span]:
        """The value with no quotes that begins at `at`, if it is a secret."""
        word = self.word_at(at, JUDGED_CHARS)
        value = _first_field(word)
        if setting is Setting.NEARBY and _is_other_name(word):
            return
        if not is_secret(value, holds, setting, name):
            return
        end = at + len(value)
        if len(word) == JUDGED_CHARS and len(value) > JUDGED_CHARS - 40:
            if at not in self._long_word:
                whole = _first_field(self.word_at(at, len(self.text)))
                self._long_word = range(at, at + len(whole))
            end = self._long_word.stop
        yield Span(at, end, "value")

    def has_odd_word(self, start: int, end: int) -> bool:
        """Whether a word that begins in this stretch could be a secret by its looks alone."""
        words = self.text[max(start, self.start) : end + _PLAIN_WORD_CHARS].split()
        return any(map(_is_odd, words))

    def word_at(self, at: int, most: int) -> str:
        found = _WORD.match(self.text, at, at + most)
        return found[0] if found else ""

    def _is_one_word(self, start: int, quote: str) -> bool:
        """A quotation in a sentence is not held back until it closes."""
        word = self.word_at(start, JUDGED_CHARS)
        return quote in word or len(word) == JUDGED_CHARS or start + len(word) == len(self.text)

    def _closing(self, start: int, quote: str) -> int | None:
        """Where the quote closes, on the same line."""
        line = self.text[start : start + MAX_QUOTED_CHARS].partition("\n")[0]
        at = line.find(quote)
        while at >= 0:
            after = at + len(quote)
            if inner := _SHELL_QUOTE.match(line, at):
                after = inner.end()
            elif line.startswith(quote, after) and (at or line[after + 1 : after + 2].strip()):
                after += len(quote)  # Doubled, as in SQL, YAML and CSV.
            elif not _is_escaped(line, at, quote) and (
                _AFTER_QUOTE.match(self.text, start + after) or _is_name(line[:at])
            ):
                return start + at + _unescaped_rest(self.word_at(start + at, JUDGED_CHARS), quote)
            at = line.find(quote, after)
        return None

    def _unclosed(self, start: int, holds: Holds, setting: Setting, name: str) -> Iterator[Finding]:
        text = self.text
        rest = text[start : start + MAX_QUOTED_CHARS]
        if len(rest) < MAX_QUOTED_CHARS and "\n" not in rest:
            first_word = self.word_at(start, JUDGED_CHARS)
            yield Undecided(start, likely=bool(first_word.strip(_TRAILING)))
        first = next(self.word(start, holds, setting, name), None)
        if not first:
            return
        yield first
        if text[start - 1] == '"' and first.end - start < _MAX_MULTILINE_CHARS:
            lines = _LINES.match(text, start, start + _MAX_MULTILINE_CHARS)
            if lines and lines[1] and "\n" in lines[0]:
                yield Span(start, lines.start(1), "value")
            elif lines and not lines[1] and lines.end() == len(text):
                yield Undecided(start, likely=True)


@lru_cache(maxsize=4096)
def _is_odd(word: str) -> bool:
    bare = word.strip("`*\"'():;,.")
    return len(word) >= LEAST_NEARBY_CHARS and (not is_plain_word(bare) or looks_random(word))


def _first_field(word: str) -> str:
    """Without the fields and the punctuation that follow it."""
    for found in _NEXT_FIELD.finditer(word):
        if not found["name"] or _is_name(found["name"]):
            word = word[: found.start()]
            break
    if ending := _END_OF_STRING.search(word):
        return word[: ending.start()]
    return word[: max(len(word.rstrip(_TRAILING)), len(word) - _MAX_TRAILING_CHARS)]


def _is_other_name(word: str) -> bool:
    found = _OTHER_NAME.match(word)
    return found is not None and (not found[1] or is_readable(found[1]))


def _is_name(text: str) -> bool:
    return (len(text) >= 4 and is_readable(text)) or text.lower() in ("uid", "pwd", "ssl", "sig")


def _is_escaped(line: str, at: int, quote: str) -> bool:
    """Each level of JSON around a string doubles its backslashes."""
    backslashes = at - len(line[:at].rstrip("\\"))
    return backslashes // (quote.count("\\") + 1) % 2 == 1


def _unescaped_rest(word: str, quote: str) -> int:
    """How much further a string goes whose own quotes are not escaped: `"a",b"`."""
    rest = word.removeprefix(quote)
    ends_alone = quote == '"' and len(rest) > 4 and rest.find(quote) == len(rest) - 1
    opens_next_string = rest.endswith((':"', ',"', '("', '="', '["'))
    return len(rest) if ends_alone and not opens_next_string else 0
