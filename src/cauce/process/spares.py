"""Sessions made ahead, each with its folder and its process, for conversations yet to begin."""

import asyncio
import logging
from collections.abc import Callable

from cauce.core.errors import CauceError
from cauce.core.session import Session
from cauce.waiting import is_set_within

log = logging.getLogger(__name__)

CHECK_SECS = 10.0
REFILL_AFTER_SECS = 0.25
"""Starting a process takes the CPU that the turn just begun needs for its first words."""
_LONGEST_PAUSE_SECS = 300.0


class Spares:
    def __init__(self, count: int, make: Callable[[], Session]) -> None:
        self._count = count
        self._make = make
        self._ready: list[Session] = []
        self._making: Session | None = None
        self._taken = asyncio.Event()

    def take(self) -> Session | None:
        """One that is still starting is better than none: its first turn waits for it."""
        self._taken.set()
        if self._ready:
            return self._ready.pop(0)
        spare, self._making = self._making, None
        return spare

    async def run(self) -> None:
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
            for spare in filter(None, [*self._ready, self._making]):
                await spare.close()

    async def _fill(self) -> None:
        for spare in list(self._ready):
            if spare in self._ready:
                await spare.prepare({})  # Replaces what has died or gone out of date.
        while len(self._ready) < self._count and not self._taken.is_set():
            self._making = spare = self._making or self._make()
            await spare.prepare({})
            if self._making is spare:
                self._ready.append(spare)
                self._making = None
