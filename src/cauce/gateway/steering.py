"""Offers a room's waiting messages to its running turn.

A message stays in the queue and in the store while it is on offer. It leaves both only when the
turn reports that it has taken it in. So one that comes too late, or meets a crash, is still there
to begin the next turn.
"""

import asyncio
from collections import deque

from cauce.core.session import Steer
from cauce.gateway.context import ChannelContext
from cauce.gateway.intake import take_in
from cauce.gateway.pending import Pending, those_that_steer
from cauce.gateway.responder import Responder
from cauce.gateway.turn import ActiveTurn
from cauce.tasks import Tasks


class Steerer:
    """Steers one turn. The room owns it for as long as that turn runs."""

    def __init__(self, context: ChannelContext, queue: deque[Responder], turn: ActiveTurn) -> None:
        self._context = context
        self._queue = queue
        self._turn = turn
        self._offered: dict[str, list[str]] = {}
        """By the id of each message: what the room must be told of its files."""
        self._tasks = Tasks()
        self._offering: asyncio.Task[None] | None = None

    def offer_soon(self) -> None:
        if (self._offering is None or self._offering.done()) and self._next():
            self._offering = self._tasks.spawn(self._offer_all())

    def problems_of(self, message_id: str) -> list[str]:
        return self._offered.get(message_id, [])

    async def close(self) -> None:
        await self._tasks.close()

    async def _offer_all(self) -> None:
        while waiting := self._next():
            message = waiting.job.message
            intake = await take_in(message, waiting.text, self._context.limited)
            self._offered[message.id] = intake.problems
            await self._turn.steer(Steer(message.id, intake.message, intake.files))

    def _next(self) -> Pending | None:
        if not self._turn.is_at_work:
            return None
        steering = those_that_steer(each.pending for each in self._queue)
        return next((each for each in steering if each.id not in self._offered), None)
