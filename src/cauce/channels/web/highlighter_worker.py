"""The child process in which Pygments reads code for the `Highlighter`.

It writes an empty line once it is ready. Then each line of its input is the JSON of
`[text, language, filename]`, and is answered with a line of `[[kind, end], ...]`: where each piece
of the text ends. No text is sent back, so a lexer cannot alter any.

It is run as a script, and imports nothing of cauce.
"""

import json
import re
import sys
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, lru_cache

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class, find_lexer_class_for_filename, get_all_lexers
from pygments.token import Token, _TokenType

_KINDS = {
    Token: "",
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Comment.Preproc: "keyword",
    Token.Generic.Heading: "keyword",
    Token.Generic.Subheading: "keyword",
    Token.Literal.String: "string",
    Token.Comment.PreprocFile: "string",
    Token.Literal.Number: "number",
    Token.Comment: "comment",
    Token.Name.Function: "call",
    Token.Name.Class: "call",
    Token.Name.Exception: "call",
    Token.Name.Decorator: "call",
    Token.Name.Builtin: "call",
    Token.Name.Tag: "name",
    Token.Name.Attribute: "name",
    Token.Name.Constant: "name",
    Token.Name.Variable: "name",
    Token.Keyword.Constant: "name",
}
_MORE_ALIASES = {"jsonc": "json", "json5": "javascript", "cjs": "javascript", "svg": "xml"}
_UNEXPECTED = re.compile(r"\A\ufeff|\r(?=\n)")
"""What lexers are not written for: a byte order mark, and the first half of a CRLF."""


def piece_ends(text: str, language: str, filename: str) -> list[tuple[str, int]]:
    """The kind and the end of each piece. Together the pieces cover the text."""
    lexer_class = _lexer_for(language, filename)
    if lexer_class is None:
        return [("", len(text))]
    lexer = lexer_class(startinline="<?" not in text)  # PHP is often quoted without its tag.
    # The lexer reads a copy without some characters. These are their places in that copy.
    removed = [found.start() - count for count, found in enumerate(_UNEXPECTED.finditer(text))]
    ends: list[tuple[str, int]] = []
    for kind, end in _token_ends(lexer, _UNEXPECTED.sub("", text)):
        if ends and ends[-1][0] == kind:
            ends.pop()
        ends.append((kind, end + bisect_left(removed, end)))
    return ends or [("", len(text))]


def _token_ends(lexer: Lexer, text: str) -> Iterator[tuple[str, int]]:
    """From where a lexer skips or alters something, as a few do, the rest is plain."""
    source = text.removesuffix("\n") + "\n"  # Many rules match only up to a line feed.
    at = 0
    for _, token_type, value in lexer.get_tokens_unprocessed(source):
        if at == len(text) or not source.startswith(value, at):
            break
        if value:
            at = min(at + len(value), len(text))
            yield _kind_of(token_type), at
    if at < len(text):
        yield "", len(text)


@cache
def _kind_of(token_type: _TokenType) -> str:
    """That of the nearest type above it that has one."""
    return next(_KINDS[each] for each in reversed(token_type.split()) if each in _KINDS)


@lru_cache(maxsize=256)
def _lexer_for(language: str, filename: str) -> type[Lexer] | None:
    language = language.strip().lower()
    language = _MORE_ALIASES.get(language, language)
    for name, aliases, _, _ in get_all_lexers(plugins=False):
        if language in aliases:
            return find_lexer_class(name)
    # A fence often names its language by an extension, such as `yml`.
    for name in (f"code.{language}", filename, filename.lower()):
        if lexer_class := find_lexer_class_for_filename(name):
            return lexer_class
    return None


def main() -> None:
    print(flush=True)
    for line in sys.stdin.buffer:
        print(json.dumps(piece_ends(*json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
