"""Bounded waits. Before Python 3.12, `asyncio.wait_for` can swallow a cancellation."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_CANCEL_AGAIN_SECS = 5.0
"""Long enough for a task that did hear the first time to end its processes in good order."""


async def wait_for(work: Awaitable[T], seconds: float | None) -> T:
    async with asyncio.timeout(seconds):
        return await work


async def is_set_within(event: asyncio.Event, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        await wait_for(event.wait(), seconds)
    return event.is_set()


async def ends_within(going_on: Callable[[], object], seconds: float | None) -> bool:
    """For a state that has no event of its own."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while going_on():
                await asyncio.sleep(0.05)
            return True
    return False


async def cancel_all(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancel them until they are done. A library may swallow a cancellation."""
    left = set(tasks)
    while left:
        for task in left:
            task.cancel()
        _, left = await asyncio.wait(left, timeout=_CANCEL_AGAIN_SECS)


async def wait_out(task: asyncio.Task[Any]) -> None:
    """Wait until it is done. A cancellation of the wait is raised only then."""
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation
