"""The one process of the pool that is kept for a conversation, or for a request."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from cauce.core.session import Answer
from cauce.process.pool import Pool, Pooled


class Leased(Pooled, Protocol):
    """What a lease, and the session that owns it, need of a process."""

    def suits(self, launch: Any, resume: Any) -> bool:
        """Whether it can stand in for a process that would be started with these."""

    def note_in_use(self, is_in_use: bool) -> None: ...

    def initialize(self) -> None:
        """Have it load now, ahead of any turn."""

    async def wait_until_ready(self) -> None: ...

    def answer(self, answer: Answer) -> None: ...

    def interrupt(self) -> None: ...


P = TypeVar("P", bound=Leased)
L = TypeVar("L")
R = TypeVar("R")


class Lease(Generic[P, L, R]):
    """Holds at most one process, and replaces it when it no longer suits. A session owns it.

    `launch` is what a process is started from. `resume` is the CLI's session that it must hold, or
    None for a blank process. Every method is safe to cancel: a process is at all times in the pool,
    which ends it at the latest.
    """

    def __init__(self, pool: Pool[P], start: Callable[[L, R | None], Awaitable[P]]) -> None:
        self._pool = pool
        self._start_process = start
        self._changing = asyncio.Lock()
        self.process: P | None = None

    def would_wait(self, launch: L, resume: R | None) -> bool:
        if self._pool.is_full_of_work or (self.process and self.process.holds_work):
            return False  # It is refused at once, or has its place.
        return self._pool.saturated and not self._suitable(launch, resume)

    async def acquire(self, launch: L, resume: R | None) -> P:
        """A process that is held as busy, until `release`."""
        async with self._changing:
            process = self._suitable(launch, resume)
            if not (process and self._pool.take(process)):
                await self._end()
                process = await self._start(launch, resume)
            process.note_in_use(True)
            return process

    @asynccontextmanager
    async def for_one_request(self, launch: L) -> AsyncIterator[P]:
        """A blank process, which is ended with the block."""
        process = None
        try:
            process = await self.acquire(launch, None)
            yield process
        finally:
            try:
                await self.close()
            finally:
                if process:
                    self.release(process)

    def acquire_as_it_is(self) -> P | None:
        """The process that it has, if that is alive."""
        process = self.process
        if not (process and self._pool.take(process)):
            return None
        process.note_in_use(True)
        return process

    def release(self, process: P) -> None:
        process.note_in_use(False)
        self._pool.give_back(process)

    async def warm_up(self, launch: L, resume: R | None) -> None:
        """A blank process takes only a free place. A resumed one may displace an idle one."""
        async with self._changing:
            if self._suitable(launch, resume) or (self.process and self.process.holds_work):
                return
            await self._end()
            if self._pool.saturated or not (resume or self._pool.has_room):
                return
            process = await self._start(launch, resume)
            self.release(process)
            process.initialize()
        await process.wait_until_ready()

    async def close(self) -> None:
        async with self._changing:
            await self._end()

    def _suitable(self, launch: L, resume: R | None) -> P | None:
        process = self.process
        return process if process and process.suits(launch, resume) else None

    async def _start(self, launch: L, resume: R | None) -> P:
        self.process = await self._pool.start(partial(self._start_process, launch, resume))
        return self.process

    async def _end(self) -> None:
        process, self.process = self.process, None
        if process:
            await self._pool.end(process)
