"""Offers a room's waiting messages to its running turn.

A message stays in the queue and in the store while it is on offer. It leaves both only when the
turn reports that it has taken it in. So one that comes too late, or meets a crash, is still there
to begin the next turn.
"""

import asyncio
from collections import deque

from cauce.core.session import Steer
from cauce.gateway.context import ChannelContext
from cauce.gateway.pending import Pending, those_that_steer
from cauce.gateway.responder import Responder
from cauce.gateway.turn import ActiveTurn
from cauce.process.deadline import TurnInterrupted
from cauce.tasks import Tasks


class Steerer:
    """Steers one turn. The room owns it for as long as that turn runs."""

    def __init__(self, context: ChannelContext, queue: deque[Responder], turn: ActiveTurn) -> None:
        self.withdrawn: set[str] = set()
        """The `steer_id` of each that was changed while on offer. The turn may have had it."""
        self._context = context
        self._queue = queue
        self._turn = turn
        self._seen: set[str] = set()
        """The `steer_id` of each message that has been offered, or found unfit."""
        self._tasks = Tasks()
        self._offering: asyncio.Task[None] | None = None

    def offer_soon(self) -> None:
        if (self._offering is None or self._offering.done()) and self._next():
            self._offering = self._tasks.spawn(self._offer_all())

    async def withdraw(self, steer_id: str) -> None:
        if steer_id in self._seen:
            self.withdrawn.add(steer_id)
            await self._turn.withdraw(steer_id)

    async def close(self) -> None:
        await self._tasks.close()

    async def _offer_all(self) -> None:
        while waiting := self._next():
            if waiting.is_gathering:
                await waiting.gathered()
            else:
                await self._offer(waiting)

    async def _offer(self, waiting: Pending) -> None:
        """One that is unfit stays in the queue, where its responder says why."""
        steer_id = waiting.steer_id
        self._seen.add(steer_id)
        if self._context.admission.refusal_of_length(waiting.message):
            return
        try:
            intake = await waiting.read_intake(waiting.text)
        except TurnInterrupted:  # It was changed, and is offered again as it now stands.
            return
        if not intake.is_void:
            await self._turn.steer(Steer(steer_id, intake.message, intake.files))

    def _next(self) -> Pending | None:
        if not self._turn.is_at_work:
            return None
        steering = those_that_steer(each.pending for each in self._queue)
        return next((each for each in steering if each.steer_id not in self._seen), None)
