"""The two things that end a turn from outside: its deadline, and a person's stop."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any, Literal, Self, TypeVar

T = TypeVar("T")

Reason = Literal["timeout", "cancelled"]


class TurnInterrupted(Exception):
    """Raised where a turn waits, once it has been stopped or its time is up."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class Deadline:
    """A time limit that can be paused, or cut short by `stop`. Whoever runs the turn owns it.

    Its clock runs inside a `with` block. It bounds one wait at a time and never spans a `yield`,
    so a generator's consumer is not cancelled.

    It works as `asyncio.timeout` does, with one timer for the turn in place of one for each delta.
    """

    def __init__(self, seconds: float | None) -> None:
        self._loop = asyncio.get_running_loop()
        self._left = seconds
        self._timer: asyncio.TimerHandle | None = None
        self._reason: Reason | None = None
        self._waiter: asyncio.Task[Any] | None = None
        self._cancelled = False
        self._pauses: set[str] = set()

    def __enter__(self) -> Self:
        self.pause(False)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.pause(True)
        self._left = None

    def pause(self, paused: bool, reason: str = "") -> None:
        """The clock runs again once each reason for a pause is over."""
        if paused:
            self._pauses.add(reason)
        else:
            self._pauses.discard(reason)
        if self._pauses and self._timer:
            self._left = self._timer.when() - self._loop.time()
            self._timer.cancel()
            self._timer = None
        elif not self._pauses and not self._timer and self._left is not None:
            self._timer = self._loop.call_later(self._left, self.stop, "timeout")

    def stop(self, reason: Reason = "cancelled") -> None:
        if self._reason is None:
            self._reason = reason
            if self._waiter:
                self._cancelled = self._waiter.cancel()

    def check(self) -> None:
        """Raise `TurnInterrupted` if it is stopped or the time is up."""
        if self._timer and self._timer.when() <= self._loop.time():
            self.stop("timeout")
        if self._reason:
            raise TurnInterrupted(self._reason)

    async def within(self, work: Awaitable[T]) -> T:
        """Await `work`, or cancel it and raise `TurnInterrupted`, at once if it is too late."""
        try:
            self.check()
        except TurnInterrupted:
            _discard(work)
            raise
        self._waiter = task = asyncio.current_task()
        assert task is not None
        try:
            return await work
        except asyncio.CancelledError:
            if self._cancelled and self._reason and task.cancelling() == 1:
                raise TurnInterrupted(self._reason) from None
            raise
        finally:
            self._waiter = None
            if self._cancelled:
                self._cancelled = False
                task.uncancel()


def _discard(work: Awaitable[Any]) -> None:
    if isinstance(work, asyncio.Future):
        work.cancel()
    elif isinstance(work, Coroutine):
        work.close()
