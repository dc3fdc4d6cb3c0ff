"""Lets straight-line code take part in a turn: it tells, it asks, and it can be stopped."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from cauce.core.events import ApprovalRequest, RequestWithdrawn, SessionEvent
from cauce.core.session import Answer
from cauce.open_requests import OpenRequests
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.waiting import wait_out

T = TypeVar("T")

AFTER_A_STOP_SECS = 5.0


class Reporter:
    """Turns what a coroutine tells into events. A session owns one for each turn."""

    def __init__(self) -> None:
        self.is_stopped = False
        self._stop = Deadline(None)
        self._grace: asyncio.Timeout | None = None
        self._told: asyncio.Queue[SessionEvent | None] = asyncio.Queue()
        self._requests = OpenRequests()

    async def events_of(
        self, work: Coroutine[Any, Any, None]
    ) -> AsyncGenerator[SessionEvent, None]:
        """Runs `work` to its end. Closing the generator cancels it."""
        self._told = asyncio.Queue()
        told = self._told
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: told.put_nowait(None))
        try:
            while event := await told.get():
                yield event
                told.task_done()
            task.result()
        finally:
            task.cancel()
            await wait_out(task)

    async def tell(self, event: SessionEvent) -> None:
        """Returns once the turn has taken it, and so has stored a `Checkpoint`."""
        self._told.put_nowait(event)
        await self._told.join()

    async def ask(self, request: ApprovalRequest) -> bool:
        self.check_stop()
        try:
            with self._requests.expecting(request.id) as answer:
                await self.tell(request)
                return (await self.unless_stopped(answer)).allowed
        except TurnInterrupted:
            await self.tell(RequestWithdrawn(request.id))
            raise

    def answer(self, answer: Answer) -> None:
        self._requests.answer(answer)

    def stop(self) -> None:
        self.is_stopped = True
        self._stop.stop()
        if self._grace and self._grace.when() is None:
            self._grace.reschedule(asyncio.get_running_loop().time() + AFTER_A_STOP_SECS)

    @asynccontextmanager
    async def winding_up(self) -> AsyncIterator[None]:
        """A block that runs even after a stop, but then soon raises `TimeoutError`."""
        try:
            async with asyncio.timeout(
                AFTER_A_STOP_SECS if self.is_stopped else None
            ) as self._grace:
                yield
        finally:
            self._grace = None

    def check_stop(self) -> None:
        """Raises `TurnInterrupted` if the turn was stopped."""
        self._stop.check()

    async def unless_stopped(self, work: Awaitable[T]) -> T:
        """Await work that is safe to cancel. Raises `TurnInterrupted` at a stop."""
        return await self._stop.within(work)
