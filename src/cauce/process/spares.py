"""Sessions and processes made ahead, for conversations and requests yet to come."""

import asyncio
import logging
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from cauce.core.errors import CauceError
from cauce.core.state import State
from cauce.waiting import is_set_within

log = logging.getLogger(__name__)

CHECK_SECS = 10.0
REFILL_AFTER_SECS = 0.25
"""Starting a process takes the CPU that the turn just begun needs for its first words."""
_LONGEST_PAUSE_SECS = 300.0


class Spare(Protocol):
    """What can be made ahead, such as a `Session`."""

    async def prepare(self, state: State) -> None: ...

    async def close(self) -> None: ...


S = TypeVar("S", bound=Spare)


class Spares(Generic[S]):
    """Keeps `count` spares ready while `run` runs. It owns each one until that is taken."""

    def __init__(self, count: int, make: Callable[[], S]) -> None:
        self._count = count
        self._make = make
        self._ready: list[S] = []
        self._making: S | None = None
        self._taken = asyncio.Event()

    def take(self) -> S | None:
        """One that is still starting is better than none: its first turn waits for it."""
        self._taken.set()
        if self._ready:
            return self._ready.pop(0)
        spare, self._making = self._making, None
        return spare

    async def run(self) -> None:
        """Until cancelled, which closes the spares that are left."""
        pause = 1.0
        try:
            while True:
                self._taken.clear()
                try:
                    await self._fill()
                except CauceError as error:
                    log.warning("no spare process for now: %s", error)
                    await asyncio.sleep(pause)
                    pause = min(pause * 2, _LONGEST_PAUSE_SECS)
                    continue
                pause = 1.0
                if await is_set_within(self._taken, CHECK_SECS):
                    await asyncio.sleep(REFILL_AFTER_SECS)
        finally:
            while spare := self.take():
                await spare.close()

    async def _fill(self) -> None:
        for spare in list(self._ready):
            if spare in self._ready:  # It may have been taken meanwhile.
                await spare.prepare({})  # Replaces what has died or gone out of date.
        while len(self._ready) < self._count and not self._taken.is_set():
            self._making = spare = self._making or self._make()
            await spare.prepare({})
            if self._making is spare:
                self._ready.append(spare)
                self._making = None
