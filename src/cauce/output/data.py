"""Masks the strings in JSON data, such as a tool's arguments.

A string is read by itself, and also among its neighbours, where its name may stand:
`{"name": "DB_PASSWORD", "value": "…"}`, or `["login", "--password", "…"]`.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from cauce.output.scanner import Span

Find = Callable[[str], list[Span]]
Mask = Callable[[str, list[Span]], str]


def masked_data(value: Any, find: Find, mask: Mask, key: str = "") -> Any:
    """`mask` is given each string, with what was found in it. `key` is what a list stands under."""
    if isinstance(value, str):
        return mask(value, find(value))
    if isinstance(value, dict):
        items = _masked_items(list(value.items()), find, mask, as_words=False)
        return {mask(name, find(name)): item for name, item in zip(value, items, strict=True)}
    if isinstance(value, list | tuple):
        return _masked_items([(key, item) for item in value], find, mask, as_words=True)
    return value


def _masked_items(
    entries: list[tuple[str, Any]], find: Find, mask: Mask, as_words: bool
) -> list[Any]:
    """Each entry is a key and an item. `as_words` also reads the strings as a command line."""
    strings = [(key, item) for key, item in entries if isinstance(item, str)]
    found = _found_in_each([(f'"{key}": "', text, '",\n') for key, text in strings], find)
    if as_words:
        for number, spans in _found_in_each([("", text, " ") for _, text in strings], find).items():
            found[number] += spans
    masked_strings = (
        mask(text, sorted([*find(text), *found[number]]))
        for number, (_, text) in enumerate(strings)
    )
    return [
        next(masked_strings) if isinstance(item, str) else masked_data(item, find, mask, key)
        for key, item in entries
    ]


def _found_in_each(
    pieces: Sequence[tuple[str, str, str]], find: Find
) -> defaultdict[int, list[Span]]:
    """Each piece is a string between what is written before and after it. They are read as one."""
    written = ["".join(piece) for piece in pieces]
    starts = [0, *accumulate(map(len, written))]
    found: defaultdict[int, list[Span]] = defaultdict(list)
    for span in find("".join(written)):
        for number in range(bisect_right(starts, span.start) - 1, len(pieces)):
            before, text, _ = pieces[number]
            offset = starts[number] + len(before)
            if span.end <= offset:
                break
            if span.start < offset + len(text):
                start, end = max(span.start - offset, 0), min(span.end - offset, len(text))
                found[number].append(Span(start, end, span.kind))
    return found
