"""Masking a file that is sent, and saying where it then differs from the original."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from cauce.core.sequences import common_start
from cauce.output.scanner import Span, masked

_LISTED_RANGES = 50


def masked_by_line(text: str, spans: Iterable[Span]) -> str:
    """A secret of several lines gets a mask on each, so that every line keeps its number."""
    return masked(text, sorted(line for span in spans for line in _lines_of(span, text)))


def altered_lines(original: str, sent: str) -> list[int]:
    """From 1. If a hook has added or removed lines, all from the first change to the last."""
    before, after = original.split("\n"), sent.split("\n")
    differing = [n for n, (a, b) in enumerate(zip(before, after, strict=False), 1) if a != b]
    if len(before) == len(after):
        return differing
    first = differing[0] if differing else min(len(before), len(after))
    same_at_end = common_start(before[::-1], after[::-1])
    return list(range(first, max(len(before) - same_at_end, first) + 1))


def line_numbers(lines: Sequence[int]) -> str:
    """Such as `lines 3, 7-9`. They are in order."""
    ranges = []
    for _, group in groupby(enumerate(lines), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in group)
        ranges.append(f"{first}-{rest[-1]}" if rest else str(first))
    listed = ", ".join(ranges[:_LISTED_RANGES])
    if len(ranges) > _LISTED_RANGES:
        listed += f" and others, up to {lines[-1]}"
    return f"line {listed}" if len(lines) == 1 else f"lines {listed}"


def _lines_of(span: Span, text: str) -> Iterator[Span]:
    start = span.start
    for line in text[span.start : span.end].split("\n"):
        if content := line.removesuffix("\r"):
            yield Span(start, start + len(content), span.kind)
        start += len(line) + 1
