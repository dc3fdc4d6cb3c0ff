"""An agent's live processes: how many there may be, and how long an idle one is kept."""

import asyncio

from cauce.providers.claude_code.launch import Launch
from cauce.providers.claude_code.live import LiveProcess
from cauce.providers.claude_code.settings import PoolSettings


class Pool:
    def __init__(self, settings: PoolSettings) -> None:
        self._settings = settings
        self._busy: set[LiveProcess] = set()
        self._idle: dict[LiveProcess, asyncio.TimerHandle | None] = {}
        """The least recently used first."""
        self._line = asyncio.Lock()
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
        return len(self._busy) + self._waiting >= self._settings.max

    @property
    def has_room(self) -> bool:
        return sum(self.counts.values()) < self._settings.max

    async def start(self, launch: Launch, resume: str | None) -> LiveProcess:
        """A new process, held as busy. Callers get theirs in the order in which they came."""
        self._waiting += 1
        try:
            async with self._line:
                while len(self._busy) >= self._settings.max:
                    self._freed.clear()
                    await self._freed.wait()
                for dead in [each for each in self._idle if not each.alive]:
                    await self._drop(dead).close()
                if len(self._busy) + len(self._idle) >= self._settings.max:
                    await self._drop(min(self._idle, key=lambda each: each.blank)).close()
                self._busy.add(process := await LiveProcess.start(launch, resume))
                return process
        finally:
            self._waiting -= 1

    def take(self, process: LiveProcess) -> bool:
        """Hold an idle process as busy, unless it has been ended."""
        if process not in self._idle or not process.alive:
            return False
        self._busy.add(self._drop(process))
        return True

    def give_back(self, process: LiveProcess) -> None:
        self._busy.discard(process)
        self._freed.set()
        if process.alive:
            later = asyncio.get_running_loop().call_later
            timeout = self._settings.idle_timeout
            self._idle[process] = None if process.blank else later(timeout, self._expire, process)

    async def end(self, process: LiveProcess) -> None:
        await self._drop(process).close()

    async def close(self) -> None:
        for process in [*self._busy, *self._idle]:
            self._expire(process)
        await asyncio.gather(*self._ending)

    def _drop(self, process: LiveProcess) -> LiveProcess:
        if timer := self._idle.pop(process, None):
            timer.cancel()
        return process

    def _expire(self, process: LiveProcess) -> None:
        self._ending.add(task := asyncio.create_task(self._drop(process).close()))
        task.add_done_callback(self._ending.discard)
