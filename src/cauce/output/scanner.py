"""Finds the secrets in a text, as it is written and as it would be rendered. Linear in time."""

import copy
import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import re2

from cauce.core.errors import ConfigError
from cauce.output import secret_rules as rules
from cauce.output.spans import Rendered, Span, compiled

if TYPE_CHECKING:
    from cauce.output.learnt import Learnt

__all__ = ["LEAST_SECRET_CHARS", "MASK", "Scanner", "Span", "compiled", "masked"]

MASK = "[redacted]"
LEAST_SECRET_CHARS = 4
_LONG_LINE_CHARS = 16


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
    def __init__(self, secrets: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        values = {each.strip() for each in secrets}
        values |= {form for each in values for form in _forms(each)}
        self.secrets = sorted(each for each in values if len(each) >= LEAST_SECRET_CHARS)
        self._learnt: Learnt | None = None
        self._patterns = list(patterns)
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
        return view

    def find(self, text: str) -> list[Span]:
        """In order of their starts. They may overlap."""
        spans = list(self.as_written(text))
        if (rendered := Rendered(text)).text != text:
            back = rendered.in_source
            spans += [
                Span(back(a), back(z - 1) + 1, kind)
                for a, z, kind in self.as_written(rendered.text)
            ]
        return sorted(spans)

    def mask(self, text: str) -> str:
        return masked(text, self.find(text))

    def begun(self, text: str, least: int, among: Iterable[str] | None = None) -> int:
        """Where a configured secret may have begun at the end of `text`; else its length."""
        first = self._learnt.begun(text, least) if self._learnt else len(text)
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

    @cached_property
    def _any(self) -> Any:
        every = (rules.TOKEN, rules.ASSIGNMENT, rules.IN_CONTEXT, "-----BEGIN ")
        return compiled("|".join(f"(?:{each})" for each in every))

    def as_written(self, text: str) -> Iterator[Span]:
        for secret in self.secrets:
            at = text.find(secret)
            while at >= 0:
                yield Span(at, at + len(secret), "configured")
                at = text.find(secret, at + len(secret))
        if self._learnt:
            yield from self._learnt.find(text)
        for pattern in self._patterns:
            for found in compiled(pattern).finditer(text):
                if found.end() > found.start():
                    yield Span(found.start(), found.end(), "pattern")
        if self._any.search(text.encode()):
            yield from _formats(text)


def _formats(text: str) -> Iterator[Span]:
    for found in compiled(rules.TOKEN).finditer(text):
        yield Span(found.start(), found.end(), "token")
    for found in compiled(rules.PRIVATE_KEY).finditer(text):
        yield Span(found.start(), found.end(), "key")
    for found in compiled(rules.IN_CONTEXT).finditer(text):
        value = found[1] or found[2]
        if rules.is_literal(value) and (found[1] or not re.fullmatch(r"[A-Z_]+|[a-z_.-]+", value)):
            yield Span(found.start(group := 1 if found[1] else 2), found.end(group), "value")
    for found in compiled(rules.ASSIGNMENT).finditer(text):
        group = next(each for each in (3, 4, 5) if found[each])
        value = found[group] if group < 5 else found[group].rstrip(".?*")
        if not found[6] and rules.is_assigned_secret(found[1], found[2], value, group < 5):
            yield Span(found.start(group), found.start(group) + len(value), "value")


def masked(text: str, spans: Iterable[Span]) -> str:
    pieces: list[str] = []
    at = 0
    for start, end, _ in spans:
        if start > at or not pieces:
            pieces += [text[at:start], MASK]
        at = max(at, end)
    return "".join(pieces) + text[at:]
