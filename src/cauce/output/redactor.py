"""Redacts a text that arrives in pieces, so that no piece shows part of a secret.

It holds back the word that is being written, and more only while the scanner is undecided, as it is
inside a quoted password or a private key. Each character is scanned a bounded number of times.
"""

import copy
import re

from cauce.output import secret_rules as rules
from cauce.output.scanner import LEAST_SECRET_CHARS, Scanner, masked
from cauce.output.scanning import blocks
from cauce.output.scanning.readability import is_readable
from cauce.output.scanning.spans import BREAKS, CONTEXT_CHARS, Rendered, Span, Undecided, compiled

MAX_CONTEXT_CHARS = 64 * 1024
"""Of one narration, for the next."""
_SLACK_CHARS = 200
"""The context is trimmed only when it has grown by this much."""
_LONG_HOLD_CHARS = 1024
"""A longer text that is held back is scanned again only when it has grown by a quarter."""

_LAST_BREAK = re.compile(rf"(?s).*[{BREAKS}]")
_PLAIN_WORD = re.compile(r"[^\W\d_]?[a-zß-ÿ'’]{0,15}[.,:;!?]*")
_HARMLESS = re.compile(rf"{_PLAIN_WORD.pattern}|\d{{1,5}}[.,%]?|[a-z]+(?:[./_][a-z]+)+")
# Put after an unfinished word, this shows whether a secret could stand in that word's place.
_RANDOM_ENDING = "Xq7Zk2Vw9Jb4Qz8Kx3Wj5Vq6"


class Redactor:
    """One narration's redaction. What it returns adds up to `Scanner.mask` of the whole text."""

    def __init__(self, scanner: Scanner, before: str = "") -> None:
        """`before` is the `context` of the narration before this one: a secret may cross over."""
        self._scanner = scanner
        self._phrases = [each for each in scanner.secrets if _LAST_BREAK.match(each)]
        self._reach = max([CONTEXT_CHARS, *map(len, scanner.secrets)])
        self._trim_at = self._reach + _SLACK_CHARS
        self._before = before
        self._released = ""
        """As much of what was given out as the scanner may need, unmasked."""
        self._held = ""
        """Whole words that were scanned, and may be the start of a secret."""
        self._unread: list[str] = []
        self._unread_chars = 0

    @property
    def context(self) -> str:
        return self._before + self._released

    @property
    def backlog(self) -> int:
        """How many characters the next scan must read, besides new text and the usual context."""
        context = len(self._before) + len(self._released)
        return len(self._held) + self._unread_chars + max(context - 2 * self._reach, 0)

    def copy(self) -> "Redactor":
        """One that goes on from the same place, by itself."""
        twin = copy.copy(self)
        twin._unread = list(self._unread)
        return twin

    def would_scan(self, text: str) -> bool:
        """Whether `feed` would do more than put this text by."""
        return self._is_scan_due(text) and _LAST_BREAK.match(text) is not None

    def feed(self, text: str) -> str:
        """What may be shown now."""
        found = _LAST_BREAK.match(text)
        if not found or not self._is_scan_due(text):
            self._unread.append(text)
            self._unread_chars += len(text)
            return ""
        words = "".join([self._held, *self._unread, found[0]])
        self._unread, self._unread_chars = [text[found.end() :]], len(text) - found.end()
        spans, undecided = self._scan(words)
        end = self._scanner.begun(words, 1, self._phrases)
        end = _settled(words, spans, min([end, *(each.start for each in undecided)]))
        self._held = words[end:]
        if not end:
            return ""
        self._released += words[:end]
        self._trim()
        return masked(words[:end], [span for span in spans if span.end <= end])

    def finish(self, more_may_follow: bool = False, cut_short: bool = False) -> str:
        """The rest. Unless the text is known to be whole, what may begin a secret is withheld."""
        text = "".join([self._held, *self._unread])
        self._held, self._unread, self._unread_chars = "", [], 0
        spans, undecided = self._scan(text)
        end = len(text)
        if cut_short:
            end = self._safe_end(text, undecided)
        elif more_may_follow and (start := self._begun(text, undecided)) < end:
            spans = sorted([*spans, Span(start, end, "token")])
        self._released = (self._released + text[:end])[-MAX_CONTEXT_CHARS:]
        self._before = self._before[-MAX_CONTEXT_CHARS:]
        return masked(text[:end], [span for span in spans if span.start < end])

    def _is_scan_due(self, text: str) -> bool:
        held = len(self._held)
        return held <= _LONG_HOLD_CHARS or self._unread_chars + len(text) >= held // 4

    def _safe_end(self, text: str, undecided: list[Undecided]) -> int:
        """How much may be shown of a text that was cut short."""
        end = min([self._begun(text, undecided), *(each.start for each in undecided)])
        word = _word_start(text, len(text))
        if not _HARMLESS.fullmatch(text, word) or self._value_start(text) < len(text):
            end = min(end, word)
        return end

    def _begun(self, text: str, undecided: list[Undecided]) -> int:
        """Where the start of a secret begins, if the text ends in one; else the text's length."""
        joined = self.context + text
        starts = [each.start for each in undecided if each.likely]
        starts.append(self._scanner.begun(joined, LEAST_SECRET_CHARS) - len(self.context))
        found = compiled(rules.TOKEN_BEGUN).search(joined[-self._reach :])
        if found and rules.begins_randomly(found[1]):
            starts.append(len(text) - len(found[0]))
        value = self._value_start(text)
        partial = text[value : value + CONTEXT_CHARS].rstrip(".,:;!?`")
        is_name = len(partial) < LEAST_SECRET_CHARS or is_readable(partial)
        if rules.begins_randomly(partial) and not is_name:
            starts.append(value)
        return max(min(starts), 0)

    def _value_start(self, text: str) -> int:
        """Where in the last word a secret would begin if that word went on; else the text's end."""
        word = _word_start(text, len(text))
        spans, _ = self._scan_after(self.context, text + _RANDOM_ENDING)
        starts = [max(span.start, word) for span in spans if span.end > len(text)]
        return min([len(text), *starts])

    def _scan(self, text: str) -> tuple[list[Span], list[Undecided]]:
        spans, undecided = self._scan_after(self._released, text, settled=True)
        if self._before:
            ended = any(s.end == len(self._before) for s in self._scanner.find(self._before))
            crossing, crossing_undecided = self._scan_after(self.context, text)
            undecided += crossing_undecided
            for span in crossing:
                # After a token that was whole, an ordinary word is not more of it.
                if not (ended and _PLAIN_WORD.fullmatch(text, span.start, span.end)):
                    spans.append(span)
        return sorted(spans), undecided

    def _scan_after(
        self, context: str, text: str, settled: bool = False
    ) -> tuple[list[Span], list[Undecided]]:
        """Places count from the start of `text`. No secret runs on from a `settled` context."""
        at = len(context)
        spans, undecided = self._scanner.scan(context + text, at if settled else 0)
        return (
            [Span(max(start - at, 0), end - at, kind) for start, end, kind in spans if end > at],
            [Undecided(max(start - at, 0), likely) for start, likely in undecided],
        )

    def _trim(self) -> None:
        if len(self._released) > self._trim_at:
            self._before, self._released = "", _needed(self._released, self._reach)
            self._trim_at = len(self._released) + _SLACK_CHARS
        elif len(self._before) > self._trim_at:
            self._before = _needed(self._before, self._reach)


def _word_start(text: str, at: int) -> int:
    found = _LAST_BREAK.match(text, 0, at)
    return found.end() if found else 0


def _settled(words: str, spans: list[Span], end: int) -> int:
    """The last place up to `end` that is inside neither a word nor a span."""
    end = _word_start(words, end)
    for span in reversed(spans):
        if span.start < end < span.end:
            end = _word_start(words, span.start)
    return end


def _needed(text: str, reach: int) -> str:
    """The last `reach` characters, after the heading of any table or block that is still open."""
    earliest = max(len(text) - 4 * reach, 0)
    rendered = Rendered(text[earliest:])  # Markup does not count, unless there is little else.
    cut = earliest + rendered.in_source(max(len(rendered.text) - reach, 0))
    headings = blocks.open_headings(text)
    if headings:
        cut = min(cut, text.rfind("\n") + 1)  # The cells of a row are counted from its start.
    kept = ""
    for start, end in headings:
        if end <= cut:
            kept += text[start:end]
        else:
            cut = min(cut, start)
    if cut and text[cut - 1] != "\n":
        kept += blocks.CUT
    return kept + text[cut:]
