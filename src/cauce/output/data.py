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
        keys, items = list(value), list(value.values())
    elif isinstance(value, list | tuple):
        keys, items = [key] * len(value), list(value)
    else:
        return value
    strings = {at: item for at, item in enumerate(items) if isinstance(item, str)}
    readings = [[(f'"{keys[at]}": "', text, '",\n') for at, text in strings.items()]]
    if not isinstance(value, dict):
        readings.append([("", text, " ") for text in strings.values()])
    found = [_found_in_each(reading, find) for reading in readings]
    for number, (at, text) in enumerate(strings.items()):
        spans = [*find(text), *(span for each in found for span in each[number])]
        items[at] = mask(text, sorted(spans))
    for at, item in enumerate(items):
        if at not in strings:
            items[at] = masked_data(item, find, mask, keys[at])
    if isinstance(value, dict):
        return {mask(name, find(name)): item for name, item in zip(keys, items, strict=True)}
    return items


def _found_in_each(pieces: Sequence[tuple[str, str, str]], find: Find) -> dict[int, list[Span]]:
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
