"""Finds the secrets in a text, as it is written and as it would be rendered. Linear in time."""

import copy
import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING
from urllib.parse import quote
from weakref import WeakSet

import re2

from cauce.core.errors import ConfigError
from cauce.output import secret_rules as rules
from cauce.output.scanning import blocks, names, positions, private_keys
from cauce.output.scanning.assignments import find_assignments
from cauce.output.scanning.readability import is_plain_word
from cauce.output.scanning.spans import (
    CONTEXT_CHARS,
    Finding,
    Kind,
    Rendered,
    Span,
    Undecided,
    Unescaped,
    View,
    compiled,
    occurs,
    places,
)
from cauce.output.scanning.values import Reader

if TYPE_CHECKING:
    from cauce.output.learnt import Learnt

__all__ = ["LEAST_SECRET_CHARS", "MASK", "Kind", "Scanner", "Span", "masked"]

MASK = "[redacted]"
LEAST_SECRET_CHARS = 4
_LONG_LINE_CHARS = 16
_REST_OF_WORD = re.compile(r"\S{0,200}+\s")

# Most prose has none of these, and is done with after one pass.
_ANY_SIGN = "|".join(
    f"(?:{sign})"
    for sign in (rules.TOKEN, names.STEM, positions.SIGN, private_keys.SIGN, blocks.SIGN)
)


def _forms(secret: str) -> list[str]:
    """As it stands in a URL, in JSON, in shell quotes and once rendered; and each long line."""
    lines = [line.strip() for line in secret.splitlines()]
    return [
        quote(secret, "", errors="replace"),
        json.dumps(secret, ensure_ascii=False)[1:-1],
        secret.replace("'", "'\"'\"'"),
        Rendered(secret).text,
        *(line for line in lines if len(line) >= _LONG_LINE_CHARS and not line.startswith("-----")),
    ]


class Scanner:
    """Knows the configured secrets and patterns. One serves every room, and every reload."""

    def __init__(self, secrets: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        self.secrets: list[str] = []
        self.add_secrets(secrets)
        self._learnt: Learnt | None = None
        self._patterns = list(patterns)
        self._views: WeakSet[Scanner] = WeakSet()
        for index, pattern in enumerate(self._patterns):
            try:
                compiled(pattern)
            except re2.error:
                raise ConfigError(
                    "this is no regular expression in RE2's syntax.", (index,)
                ) from None

    def knowing(self, learnt: "Learnt") -> "Scanner":
        """A view that also finds the values of `learnt`, those that it learns later included."""
        view = copy.copy(self)
        view._learnt = learnt
        self._views.add(view)
        return view

    def add_secrets(self, secrets: Iterable[str]) -> None:
        """Its views find them too. The list only grows, as a thread may be reading it."""
        values = {each.strip() for each in secrets}
        values |= {form for each in values for form in _forms(each)}
        values -= set(self.secrets)
        self.secrets += sorted(each for each in values if len(each) >= LEAST_SECRET_CHARS)

    def set_patterns(self, patterns: list[str]) -> None:
        """Each must be valid. A view that is in use gains the new ones, and keeps its own."""
        self._patterns = list(patterns)
        for view in self._views:
            view._patterns = list(dict.fromkeys([*view._patterns, *patterns]))

    @property
    def has_patterns(self) -> bool:
        return bool(self._patterns)

    def pattern_matches(self, text: str) -> list[tuple[int, int]]:
        """Where each match of a configured pattern starts, and where the word after it does."""
        matches = []
        for pattern in self._patterns:
            for found in compiled(pattern).finditer(text):
                rest = _REST_OF_WORD.match(text, found.end())
                matches.append((found.start(), rest.end() if rest else found.end()))
        return sorted(matches)

    def find(self, text: str) -> list[Span]:
        """In order of their starts. They may overlap."""
        return self.scan(text)[0]

    def scan(self, text: str, start: int = 0) -> tuple[list[Span], list[Undecided]]:
        """What `find` gives, and the places about which more text could change that.

        The words before `start` are only context, and secrets in them may be left out.
        """
        if start and _goes_on_as_prose(text, start) and not self._knows_any(text, start):
            return [], []
        spans, undecided = _sorted_out(self._findings(text, start))
        value_starts = {span.start for span in spans if span.kind == "value"}
        for view in (Unescaped(text), Rendered(text)):
            if view.text == text:
                continue
            view_spans, view_undecided = _sorted_out(
                self._findings(view.text, view.in_view(start), is_view=True)
            )
            undecided += [Undecided(view.in_source(at), likely) for at, likely in view_undecided]
            for span in map(view.span_in_source, view_spans):
                if span.kind != "value":
                    spans.append(span)
                    continue
                # The first reading of a value is the truest. A later one may start at its quote.
                is_new = value_starts.isdisjoint((span.start, span.start + 1))
                if is_new and not _is_misread(view, text, span):
                    spans.append(span)
                    value_starts.add(span.start)
        return sorted(set(spans)), undecided

    def as_written(self, text: str) -> Iterator[Span]:
        """Without a look at the text as it would be rendered."""
        return iter(_sorted_out(self._findings(text))[0])

    def mask(self, text: str) -> str:
        return masked(text, self.find(text))

    def begun(self, text: str, least: int, among: Iterable[str] | None = None) -> int:
        """Where a configured or learnt secret may have begun at the end of `text`; else its end."""
        first = len(text)
        if self._learnt:
            first = self._learnt.begun(text, least)
        for secret in self.secrets if among is None else among:
            rendered = Rendered(tail := text[-2 * len(secret) - 20 :])
            for view in (tail, rendered.text):
                at = view.find(secret[:least], max(len(view) - len(secret) + 1, 0))
                while at >= 0 and not secret.startswith(view[at:]):
                    at = view.find(secret[:least], at + 1)
                if at >= 0:
                    at = at if view is tail else rendered.in_source(at)
                    first = min(first, len(text) - len(tail) + at)
        return first

    def _findings(self, text: str, start: int = 0, is_view: bool = False) -> Iterator[Finding]:
        yield from self._configured(text)
        if self._learnt:
            yield from self._learnt.find(text)
        has_foreign_name = not text.isascii() and occurs(names.IN_OTHER_SCRIPTS, text)
        if has_foreign_name or any(places(_ANY_SIGN, text)):
            yield from _by_rule(Reader(text, start), is_view)

    def _knows_any(self, text: str, start: int) -> bool:
        """A learnt value is one word. The others may begin in the context."""
        if any(span.end > start for span in self._configured(text)):
            return True
        return self._learnt is not None and any(self._learnt.find(text[start:]))

    def _configured(self, text: str) -> Iterator[Span]:
        for secret in self.secrets:
            at = text.find(secret)
            while at >= 0:
                yield Span(at, at + len(secret), "configured")
                at = text.find(secret, at + len(secret))
        for pattern in self._patterns:
            for found in compiled(pattern).finditer(text):
                if found.end() > found.start():
                    yield Span(found.start(), found.end(), "pattern")


def _goes_on_as_prose(text: str, start: int) -> bool:
    """Plain words that follow three plain words. No rule masks those, so most deltas need none."""
    before = text[max(start - 80, 0) : start].replace("\n", " ").split(" ")
    if len(before) < 5 or before[-1] or len(text) - start > CONTEXT_CHARS:
        return False
    return all(
        len(word) < 20 and is_plain_word(word) for word in before[-4:-1] + text[start:].split()
    )


def _by_rule(reader: Reader, is_view: bool) -> Iterator[Finding]:
    text = reader.text
    for start, end in places(rules.TOKEN, text):
        yield Span(start, end, "token")
    yield from private_keys.find_private_keys(text)
    found_names = list(names.find_names(text))
    yield from find_assignments(reader, found_names)
    yield from positions.find_by_position(reader)
    yield from blocks.find_in_blocks(reader, found_names, first_rows_only=is_view)


def _is_misread(view: View, text: str, span: Span) -> bool:
    """Rendering drops backslashes and backticks, which are what shows some values to be code."""
    if not isinstance(view, Rendered):
        return False
    has_escapes = "\\" in text[span.start - 1 : min(span.end, span.start + CONTEXT_CHARS)]
    return has_escapes or text.endswith("=`", 0, span.start)


def _sorted_out(findings: Iterable[Finding]) -> tuple[list[Span], list[Undecided]]:
    spans, undecided = set(), []
    for finding in findings:
        if isinstance(finding, Span):
            spans.add(finding)
        else:
            undecided.append(finding)
    return sorted(spans), undecided


def masked(text: str, spans: Iterable[Span]) -> str:
    pieces: list[str] = []
    at = 0
    for start, end, _ in spans:
        if start > at or not pieces:
            pieces += [text[at:start], MASK]
        at = max(at, end)
    return "".join(pieces) + text[at:]
