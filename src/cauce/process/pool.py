"""An agent CLI's live processes: how many there may be, and how long an idle one is kept."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeVar

from cauce.core.errors import StartError


class Pooled(Protocol):
    """What the pool needs of a process."""

    @property
    def alive(self) -> bool: ...

    @property
    def blank(self) -> bool:
        """It holds no conversation. Such a one does not expire, and is the last to make way."""

    @property
    def holds_work(self) -> bool:
        """Background tasks run in it. Such a one neither expires nor makes way."""

    async def close(self) -> None: ...


P = TypeVar("P", bound=Pooled)


class Pool(Generic[P]):
    """Owns the processes of one provider, which owns the pool. Each one is busy or idle."""

    def __init__(self, limit: int, idle_secs: float) -> None:
        self._limit = limit
        self._idle_secs = idle_secs
        self._busy: set[P] = set()
        self._idle: dict[P, asyncio.TimerHandle | None] = {}
        """With the timer that ends it. The least recently used comes first."""
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()
        self._ending: set[asyncio.Task[None]] = set()
        self._waiting = 0

    @property
    def counts(self) -> dict[str, int]:
        blank = sum(each.blank for each in self._idle if each.alive)
        idle = sum(each.alive for each in self._idle) - blank
        return {"busy": len(self._busy), "idle": idle, "warm": blank, "waiting": self._waiting}

    @property
    def saturated(self) -> bool:
        """A turn that needs a process would have to wait."""
        return len(self._busy) + self._holding_work + self._waiting >= self._limit

    @property
    def is_full_of_work(self) -> bool:
        """No turn's end would free a place, so a wait could last for hours."""
        return self._holding_work >= self._limit

    @property
    def has_room(self) -> bool:
        """Another process would displace none."""
        return sum(self.counts.values()) < self._limit

    async def start(self, make: Callable[[], Awaitable[P]]) -> P:
        """A new process, held as busy. Callers get theirs in the order in which they came.

        Raises `StartError` if every place holds background work.
        """
        self._waiting += 1
        try:
            async with self._queue:
                while len(self._busy) + self._holding_work >= self._limit:
                    if self.is_full_of_work:
                        raise StartError(
                            f"Each of this agent's processes (`pool.max` is {self._limit}) holds "
                            "background work. Stop some with /tasks where it was started, or "
                            "wait for it, and then /retry."
                        )
                    self._freed.clear()
                    await self._freed.wait()
                for dead in [each for each in self._idle if not each.alive]:
                    await self.end(dead)
                if len(self._busy) + len(self._idle) >= self._limit:
                    await self.end(min(self._idle, key=lambda each: (each.holds_work, each.blank)))
                process = await make()
                self._busy.add(process)
                return process
        finally:
            self._waiting -= 1

    def take(self, process: P) -> bool:
        """Hold an idle process as busy, unless it has been ended."""
        if process not in self._idle or not process.alive:
            return False
        self._forget(process)
        self._busy.add(process)
        return True

    def give_back(self, process: P) -> None:
        """Hold a busy process as idle. One that has died is cleaned up after."""
        self._busy.discard(process)
        self._freed.set()
        if not process.alive:
            self._begin_to_end(process)
        elif process.blank:
            self._idle[process] = None
        else:
            self._expire_later(process)

    async def end(self, process: P) -> None:
        """If the caller is cancelled, the process still ends in good order."""
        await asyncio.shield(self._begin_to_end(process))

    async def close(self) -> None:
        for process in [*self._busy, *self._idle]:
            self._begin_to_end(process)
        await asyncio.gather(*self._ending)

    @property
    def _holding_work(self) -> int:
        return sum(each.holds_work for each in self._idle)

    def _expire_later(self, process: P) -> None:
        loop = asyncio.get_running_loop()
        self._idle[process] = loop.call_later(self._idle_secs, self._expire, process)

    def _expire(self, process: P) -> None:
        if process.holds_work:
            self._expire_later(process)
        else:
            self._begin_to_end(process)

    def _forget(self, process: P) -> None:
        if timer := self._idle.pop(process, None):
            timer.cancel()

    def _begin_to_end(self, process: P) -> asyncio.Task[None]:
        self._forget(process)
        task = asyncio.create_task(process.close())
        self._ending.add(task)
        task.add_done_callback(self._ending.discard)
        return task
