"""Remembers the values that a conversation has seen under a secret's name.

A model that has read `DB_PASSWORD=…` may repeat the value in a sentence, where no rule would know
it. The cost of a search does not depend on how many values there are.
"""

import contextlib
import html
import json
import re
from bisect import bisect_left, bisect_right, insort
from collections import Counter
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from cauce.core.sequences import common_start
from cauce.output.scanner import Scanner
from cauce.output.scanning.literals import is_path
from cauce.output.scanning.readability import looks_random
from cauce.output.scanning.spans import ANSI_COLOUR, Span

MAX_VALUES = 2_000
MAX_VALUE_CHARS = 1_024
LEAST_VALUE_CHARS = 8

_LONG_WORD = re.compile(rf"\S{{{LEAST_VALUE_CHARS},}}")
_PLAIN_WORDS = re.compile(r"(?:[^\W\d]|[-.'])+")
_PATH = re.compile(r"[\w.~-]*(?:/[\w.-]+)+/?")


class Learnt:
    """The values of one conversation. When it is full, the oldest give way."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._by_age: dict[str, None] = {}
        self._sorted: list[str] = []
        self._openings: Counter[str] = Counter()
        """How many values begin with these `LEAST_VALUE_CHARS` characters."""
        self.add(values)

    @property
    def values(self) -> list[str]:
        """In the order in which they were learnt."""
        return list(self._by_age)

    @property
    def full(self) -> bool:
        return len(self._by_age) >= MAX_VALUES

    def learn(self, text: str) -> bool:
        """Add the values that a tool's result shows under a secret's name. True if any is new."""
        return self.add(values_shown_in(text))

    def add(self, values: Iterable[str]) -> bool:
        """True if any is new."""
        added = [value for value in values if self._add(value)]
        return bool(added)

    def find(self, text: str) -> Iterator[Span]:
        """Each place where a value stands, also inside a longer word."""
        if not self._openings:
            return
        for word in _LONG_WORD.finditer(text):
            for at in range(word.start(), word.end() - LEAST_VALUE_CHARS + 1):
                if text[at : at + LEAST_VALUE_CHARS] not in self._openings:
                    continue
                if value := self._longest_at_start_of(text[at : at + MAX_VALUE_CHARS]):
                    yield Span(at, at + len(value), "learnt")

    def begun(self, text: str, least: int) -> int:
        """Where `text` ends in `least` or more characters of an unfinished value; else its end."""
        if not self._sorted or not text or text[-1].isspace():
            return len(text)
        word = text[-MAX_VALUE_CHARS:].rsplit(maxsplit=1)[-1]
        for length in range(len(word), least - 1, -1):
            ending = word[-length:]
            index = bisect_right(self._sorted, ending)
            if index < len(self._sorted) and self._sorted[index].startswith(ending):
                return len(text) - length
        return len(text)

    def _longest_at_start_of(self, text: str) -> str:
        """The value that sorts just before `text` is the answer, or shares the answer with it."""
        while index := bisect_right(self._sorted, text):
            value = self._sorted[index - 1]
            if text.startswith(value):
                return value
            text = text[: common_start(text, value)]
        return ""

    def _add(self, value: str) -> bool:
        if value in self._by_age or not _can_be_kept(value):
            return False
        if self.full:
            self._forget(next(iter(self._by_age)))
        self._by_age[value] = None
        insort(self._sorted, value)
        self._openings[value[:LEAST_VALUE_CHARS]] += 1
        return True

    def _forget(self, value: str) -> None:
        del self._by_age[value]
        del self._sorted[bisect_left(self._sorted, value)]
        opening = value[:LEAST_VALUE_CHARS]
        self._openings[opening] -= 1
        if not self._openings[opening]:
            del self._openings[opening]


def values_shown_in(text: str) -> list[str]:
    """Those under a secret's name that may be learnt, in each form that they could take.

    Of more than `Learnt` would keep, only the last are given.
    """
    text = re.sub(ANSI_COLOUR, "", text)
    values: list[str] = []
    for start, end, kind in Scanner().find(text):
        if kind == "value" and end - start <= MAX_VALUE_CHARS:
            values += filter(_may_be_hidden, _unescaped_forms(text[start:end]))
    return list(filter(_can_be_kept, dict.fromkeys(values)))[-MAX_VALUES:]


def _can_be_kept(value: str) -> bool:
    return len(value) <= MAX_VALUE_CHARS and bool(_LONG_WORD.fullmatch(value))


def _unescaped_forms(value: str) -> list[str]:
    """As it is written, and without the escapes of JSON (twice over), a URL, XML or quoting."""
    forms = [value]
    with contextlib.suppress(ValueError):
        for _ in range(2):
            forms.append(json.loads(f'"{forms[-1]}"'))
    with contextlib.suppress(UnicodeError):
        forms.append(unquote(value, errors="strict"))
    forms.append(re.sub(r"&#?\w{2,6};", lambda entity: html.unescape(entity[0]), value))
    forms.append(re.sub(r"""'\\''|'"'"'|''""", "'", value))
    forms.append(value.replace('""', '"'))
    forms.append(re.sub(r"\\(\W)", r"\1", value))
    return list(dict.fromkeys(forms))


def _may_be_hidden(value: str) -> bool:
    """A model could echo any text under a secret's name, to have it masked from then on."""
    if not value.isprintable() or is_path(value):
        return False
    return looks_random(value) or not (_PLAIN_WORDS.fullmatch(value) or _PATH.fullmatch(value))
