"""What `complete` and `stream` need: a process for one request."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from cauce.core.state import State
from cauce.process.pool import Pool
from cauce.process.spares import Spares
from cauce.providers.agent_cli.lease import Lease
from cauce.providers.claude_code.launch import Launch
from cauce.providers.claude_code.live import ClaudeLease, LiveProcess


class RequestLeases:
    """Gives each request a process that no other has used. The provider owns it.

    Spares are made like the last request, since the next one is probably alike.
    """

    _expected: Launch

    def __init__(self, pool: Pool[LiveProcess], spares: int) -> None:
        self._pool = pool
        self._wants_spares = spares > 0
        self._spares = Spares(spares, lambda: _SpareLease(pool, lambda: self._expected))
        self._keeping: asyncio.Task[None] | None = None

    def expect(self, launch: Launch) -> None:
        """Keep spares like this from now on."""
        self._expected = launch
        if self._wants_spares and self._keeping is None:
            self._keeping = asyncio.create_task(self._spares.run())

    @asynccontextmanager
    async def process(self, launch: Launch) -> AsyncIterator[LiveProcess]:
        spare = None if launch.tools else self._spares.take()  # Tools are one request's own.
        lease = spare or Lease(self._pool, LiveProcess.start)
        async with lease.for_one_request(launch) as process:
            if not launch.tools:
                self.expect(launch)
            yield process

    async def close(self) -> None:
        keeping, self._keeping = self._keeping, None
        if keeping:
            keeping.cancel()
            await asyncio.wait([keeping])


class _SpareLease(ClaudeLease):
    """A lease that `Spares` keeps warm, until a request takes it."""

    def __init__(self, pool: Pool[LiveProcess], expected: Callable[[], Launch]) -> None:
        super().__init__(pool, LiveProcess.start)
        self._expected = expected

    async def prepare(self, state: State) -> None:
        await self.warm_up(self._expected(), None)
