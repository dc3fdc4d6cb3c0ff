"""Sharing the event loop: long work is done in slices, and other tasks run between them.

Work is counted in characters, so no clock is read. What cannot be sliced without changing its
result, such as the scan of one enormous word, is done on a thread.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import msgspec

T = TypeVar("T")

SLICE_CHARS = 1000
"""The slowest text that is known takes about 15 ms to scan for secrets at this length."""
MAX_INLINE_CHARS = 2500
"""Work on more than this, in one piece, leaves the loop."""
_CALL_CHARS = 20
"""What any piece of work counts for, besides its text."""


class Pacer:
    """Counts the work of one task, and says when that task must let the others run.

    This one never pauses, for code that has the thread to itself. `delivery.pacing` has the one
    for an event loop. Whoever makes one owns it, for the length of a reply or a turn.
    """

    def __init__(self) -> None:
        self._done = 0

    async def before(self, chars: int) -> None:
        """Call it before working on `chars` characters. It pauses if a slice has been used up."""
        if self._done >= SLICE_CHARS:
            self._done = 0
            await self.pause()
        self._done += chars + _CALL_CHARS

    async def run(self, chars: int, work: Callable[[], T], most: int = MAX_INLINE_CHARS) -> T:
        """Do work that cannot be sliced: here, or on a thread if it is on over `most` chars."""
        if chars > most:
            return await self.in_thread(work)
        await self.before(chars)
        return work()

    def restart(self) -> None:
        """The task has just waited for something else, so a new slice begins."""
        self._done = 0

    async def pause(self) -> None:
        return None

    async def in_thread(self, work: Callable[[], T]) -> T:
        return work()


def slices(
    text: str, size: int = SLICE_CHARS, unbroken: Sequence[tuple[int, int]] = ()
) -> Iterator[str]:
    """The text in pieces of about `size`. A carriage return stays with its line feed.

    No piece ends inside one of the `unbroken` ranges, which are sorted.
    """
    start = passed = 0
    while start < len(text):
        end = start + size
        while passed < len(unbroken) and unbroken[passed][0] < end:
            end = max(end, unbroken[passed][1])
            passed += 1
        if text.startswith("\r\n", end - 1):
            end += 1
        yield text[start:end]
        start = end


def size_of(value: object) -> int:
    """The characters in an event or in JSON data. Counting stops above `MAX_INLINE_CHARS`."""
    size, waiting = 0, [value]
    while waiting and size <= MAX_INLINE_CHARS:
        item = waiting.pop()
        if isinstance(item, msgspec.Struct):
            waiting += msgspec.structs.astuple(item)
        elif isinstance(item, str):
            size += len(item)
        elif isinstance(item, dict | list | tuple):
            size += _CALL_CHARS * len(item)
            if size <= MAX_INLINE_CHARS:
                waiting += item
                if isinstance(item, dict):
                    waiting += item.values()
    return size
