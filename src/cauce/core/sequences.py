"""Comparing and cutting sequences, such as the lines of a file or the turns of a history."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def common_start(one: Sequence[object], other: Sequence[object]) -> int:
    """How many items at the start of the two are the same."""
    for at, (a, b) in enumerate(zip(one, other, strict=False)):
        if a != b:
            return at
    return min(len(one), len(other))


def latest_that_fit(items: list[T], size_of: Callable[[T], int], limit: int) -> list[T]:
    """As many of the last items as stay within the limit together, in their order."""
    total = 0
    for at in reversed(range(len(items))):
        total += size_of(items[at])
        if total > limit:
            return items[at + 1 :]
    return items
