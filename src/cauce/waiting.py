"""Bounded waits. Before Python 3.12, `asyncio.wait_for` can swallow a cancellation."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


async def wait_for(work: Awaitable[T], seconds: float | None) -> T:
    async with asyncio.timeout(seconds):
        return await work


async def is_set_within(event: asyncio.Event, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        await wait_for(event.wait(), seconds)
    return event.is_set()


async def ends_within(going_on: Callable[[], object], seconds: float) -> bool:
    """For a state that has no event of its own."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while going_on():
                await asyncio.sleep(0.05)
            return True
    return False
