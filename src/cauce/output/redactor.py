"""Redacts a text that arrives in pieces, so that no piece shows part of a secret.

It holds back the word that is being written, and more only while the text could be the start of a
secret of several words. Each character is scanned a bounded number of times.
"""

import re

from cauce.output import secret_rules as rules
from cauce.output.scanner import LEAST_SECRET_CHARS, Scanner, Span, compiled, masked

CONTEXT_CHARS = 256
MAX_OPEN_CHARS = 64 * 1024

# Whitespace, and the scripts that are written without it: Thai, Lao, Burmese, Khmer, CJK.
_BREAKS = r"\s\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_LAST_BREAK = re.compile(rf"(?s).*[{_BREAKS}]")
_PLAIN_WORD = re.compile(r"[^\W\d_]?[a-zß-ÿ'’]{0,15}[.,:;!?]*")
_KEY_BEGUN = re.compile(r"(?<=\n)[A-Za-z0-9+/=]{1,15}\Z")
_HARMLESS = re.compile(rf"{_PLAIN_WORD.pattern}|\d{{1,5}}[.,%]?|[a-z]+(?:[./_][a-z]+)+")
_PORT = re.compile(r"\d{1,5}(?![A-Za-z0-9])|[{$<]|port\b", re.IGNORECASE)
_CLOSERS = " `.,:;)"
_OPEN = f"{rules.KEY_OPEN}|{rules.URL_OPEN}|(?:{rules.QUOTE_OPEN})"


class Redactor:
    def __init__(self, scanner: Scanner, before: str = "") -> None:
        """`before` is the `context` of the narration before this one: a secret may cross over."""
        self._scanner = scanner
        self._phrases = [each for each in scanner.secrets if _LAST_BREAK.match(each)]
        self._reach = max([CONTEXT_CHARS, *map(len, scanner.secrets)])
        self._before = before
        self._released = ""
        self._open = ""
        self._word: list[str] = []

    @property
    def context(self) -> str:
        return self._before + self._released

    def feed(self, text: str) -> str:
        """What may be shown now."""
        if not (found := _LAST_BREAK.match(text)):
            self._word.append(text)
            return ""
        words = "".join([self._open, *self._word, found[0]])
        self._word = [text[found.end() :]]
        spans, end = self._spans(words), self._open_from(words)
        for span in reversed(spans):
            end = span.start if span.start < end < span.end else end
        if end < len(words):
            end = found.end() if (found := _LAST_BREAK.match(words, 0, end)) else 0
        self._open = words[end:]
        return self._release(words[:end], [span for span in spans if span.end <= end])

    def finish(self, more_may_follow: bool = False, cut_short: bool = False) -> str:
        """The rest. Unless the text is known to be whole, what may begin a secret is withheld."""
        text = "".join([self._open, *self._word])
        self._open, self._word = "", []
        spans, end = self._spans(text), len(text)
        start = self._begun(text) if more_may_follow or cut_short else end
        if cut_short and not (start == end and _HARMLESS.fullmatch(text)):
            end = min(start, found.end() if (found := _LAST_BREAK.match(text)) else 0)
        elif start < end:
            spans = sorted([*spans, Span(start, end, "token")])
        return self._release(text[:end], [span for span in spans if span.start < end])

    def _begun(self, text: str) -> int:
        """Where the start of a secret begins, if the text ends in one; else the text's length."""
        joined = self.context + text
        tail, lengths = (
            joined[-self._reach :],
            [len(joined) - self._scanner.begun(joined, LEAST_SECRET_CHARS)],
        )
        if (found := compiled(rules.TOKEN_BEGUN).search(tail)) and rules.looks_random(found[1]):
            lengths.append(len(found[0]))
        if (found := compiled(rules.URL_OPEN).search(tail)) and not _PORT.match(found[1]):
            lengths.append(len(found[1]))
        if (found := compiled(rules.QUOTE_OPEN).search(tail)) and found[3].strip(_CLOSERS):
            lengths.append(len(found[3]))
        found = compiled(rules.VALUE_BEGUN).search(tail)
        if found and rules.is_literal(found[3]) and rules.looks_random(found[3]):
            lengths.append(len(found[3]))
        key = "-----B" in joined and compiled(rules.KEY_OPEN).search(joined)
        if key and (word := _KEY_BEGUN.search(key[0])) and not word[0].islower():
            lengths.append(len(word[0]))
        return max(len(text) - max(lengths), 0)

    def _open_from(self, words: str) -> int:
        """Where a secret may begin whose end has not come yet."""
        start = self._scanner.begun(words, 1, self._phrases) if self._phrases else len(words)
        recent = self._released[-60:] + words[-MAX_OPEN_CHARS:]
        if any(sign in recent for sign in ("-----B", "://", '"', "'")) and (
            found := compiled(_OPEN).search(recent)
        ):
            start = min(start, max(len(words) - len(found[0]), 0))
        return start

    def _spans(self, text: str) -> list[Span]:
        spans = self._after(self._released, text)
        if self._before:
            ended = any(s.end == len(self._before) for s in self._scanner.find(self._before))
            spans += [
                span
                for span in self._after(self.context, text)
                # After a token that was whole, an ordinary word is not more of it.
                if not (ended and _PLAIN_WORD.fullmatch(text, span.start, span.end))
            ]
        return sorted(spans)

    def _after(self, context: str, text: str) -> list[Span]:
        at = len(context)
        found = self._scanner.find(context + text)
        return [Span(max(a - at, 0), z - at, kind) for a, z, kind in found if z > at]

    def _release(self, text: str, spans: list[Span]) -> str:
        self._released += text
        if len(self._released) > self._reach:
            key = "-----B" in self._released and compiled(rules.KEY_OPEN).search(self._released)
            keep = len(key[0]) if key and len(key[0]) < MAX_OPEN_CHARS else 0
            self._before, self._released = "", self._released[-max(self._reach, keep) :]
        self._before = (
            self._before[-MAX_OPEN_CHARS:]
            if "-----B" in self._before
            else self._before[-self._reach :]
        )
        return masked(text, spans)
