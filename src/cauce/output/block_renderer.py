"""Rendering Markdown a block at a time, and bounding the work that one message may take.

A channel renders a message in one go, on the event loop. So a message is full when it is as
costly as `MAX_MESSAGE_COST`, even if the platform would take more.
"""

import re
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

from markdown_it.token import Token

from cauce.output.fences import after_line
from cauce.output.markdown import Meter, TooCostly, parse, parse_metered, reading_cost

T = TypeVar("T")

MAX_MESSAGE_COST = 20_000
"""In the units of `markdown.Meter`."""
_SHORT_BLOCK_CHARS = 2000
_KEPT_SHORT_WEIGHT = 1_000_000
"""About 32 MB of text: the drafts of a thousand conversations, or an answer of 10 MB."""
_KEPT_OTHER_WEIGHT = 200_000
_CHARS_PER_WEIGHT = 32
_ENTRY_CHARS = 250
_ENTRY_COST = 100
_BLOCK_START = re.compile(r"\n\n(?=[^\W\d]|[#`|]|\*\*\w)")


class _Cache(Generic[T]):
    """The blocks that were rendered last, each with its cost. A `BlockRenderer` owns it."""

    def __init__(self, max_weight: int) -> None:
        self._entries: OrderedDict[str, tuple[T, int]] = OrderedDict()
        self._room = max_weight

    def get(self, block: str) -> tuple[T, int] | None:
        if entry := self._entries.get(block):
            self._entries.move_to_end(block)
        return entry

    def put(self, block: str, rendered: T, cost: int) -> None:
        self._entries[block] = rendered, cost
        self._room -= _weight(block, rendered, cost)
        while self._room < 0:
            oldest, entry = self._entries.popitem(last=False)
            self._room += _weight(oldest, *entry)


def _weight(block: str, rendered: object, cost: int) -> int:
    """A string only takes memory. A tree weighs more, as the garbage collector walks all of it."""
    if isinstance(rendered, str):
        return (len(block) + len(rendered) + _ENTRY_CHARS) // _CHARS_PER_WEIGHT
    return cost + _ENTRY_COST


class BlockRenderer(Generic[T]):
    """Remembers what it has rendered, so that of a growing draft only the last block is new work.

    There is one for each kind of markup, which every conversation shares.
    """

    def __init__(self, render: Callable[[list[Token]], T]) -> None:
        self._render = render
        self._short = _Cache[T](_KEPT_SHORT_WEIGHT)
        """Blocks that are whole."""
        self._other = _Cache[T](_KEPT_OTHER_WEIGHT)
        """Those that are long, or may still grow."""

    def __call__(self, text: str) -> list[T]:
        """Each block of a text, rendered."""
        blocks, rendered = _blocks(text), []
        for number, block in enumerate(blocks, 1):
            try:
                rendered.append(self._metered(block, number == len(blocks), MAX_MESSAGE_COST)[0])
            except TooCostly:  # It did not come through `is_affordable`.
                rendered.append(self._render(parse(block)))
        return rendered

    def is_affordable(self, text: str) -> bool:
        """Whether the text may be one message. Finding out costs no more than rendering one."""
        if reading_cost(text) > MAX_MESSAGE_COST:
            return False
        blocks, left = _blocks(text), MAX_MESSAGE_COST
        for number, block in enumerate(blocks, 1):
            try:
                left -= self._metered(block, number == len(blocks), left)[1]
            except TooCostly:
                return False
        return left >= 0

    def _metered(self, block: str, is_last: bool, limit: int) -> tuple[T, int]:
        cache = self._other if is_last or len(block) >= _SHORT_BLOCK_CHARS else self._short
        if known := cache.get(block):
            return known
        meter = Meter(limit)
        rendered = self._render(parse_metered(block, meter))
        cache.put(block, rendered, meter.spent)
        return rendered, meter.spent


def _blocks(text: str) -> list[str]:
    """Pieces that read the same apart as together."""
    pieces = _BLOCK_START.split(text)
    if "```" not in text and "~~~" not in text:
        return pieces
    blocks: list[list[str]] = []
    fence = None
    for piece in pieces:
        if fence is None:
            blocks.append([])
        blocks[-1].append(piece)
        if fence or "```" in piece or "~~~" in piece:
            for line in piece.split("\n"):
                fence = after_line(fence, line)
    return ["\n\n".join(block) for block in blocks]
