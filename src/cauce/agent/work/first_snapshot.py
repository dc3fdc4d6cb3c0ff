"""When a turn's first snapshot is taken."""

import asyncio

from cauce.agent.work.context import WorkFolder
from cauce.core.work import Snapshot

AHEAD_AFTER_SECS = 1.0
"""git reads again each file from the same second as its index, so an earlier start gains less."""


class FirstSnapshot:
    """Takes it when it is asked for, or ahead, while the model thinks. Its turn closes it.

    A folder that others work in is never recorded ahead: what they do would count as the turn's.
    """

    def __init__(self, folder: WorkFolder) -> None:
        self._folder = folder
        self._taking: asyncio.Task[Snapshot] | None = None
        self._timer: asyncio.TimerHandle | None = None
        if folder.own_branch:
            self._timer = asyncio.get_running_loop().call_later(AHEAD_AFTER_SECS, self._begin)

    async def taken(self) -> Snapshot:
        return await self._begin()

    async def aclose(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._taking:
            self._taking.cancel()
            await asyncio.gather(self._taking, return_exceptions=True)

    def _begin(self) -> asyncio.Task[Snapshot]:
        self._taking = self._taking or asyncio.create_task(self._folder.snapshot())
        return self._taking
