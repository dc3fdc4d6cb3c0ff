"""Bounded waits. Before Python 3.12, `asyncio.wait_for` can swallow a cancellation."""

import asyncio
from collections.abc import Awaitable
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
