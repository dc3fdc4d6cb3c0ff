"""What the channels' HTTP calls share: a time limit, the passing failures and a size limit."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import TypeVar

import aiohttp

from cauce.core.channel import MAX_FILE_BYTES
from cauce.core.errors import ChannelError, RateLimited, Unreachable

T = TypeVar("T")

CALL_SECS = 10.0
"""With the longest pause between retries, it keeps an answer within 15 s of an outage's end."""
FILE_SECS = 120.0


@asynccontextmanager
async def reaching(platform: str, seconds: float = CALL_SECS) -> AsyncIterator[None]:
    """The library's own error is not repeated: it can hold an address with a token in it."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Unreachable(f"{platform} gave no answer in {seconds:g} s") from None
    except (aiohttp.ClientError, OSError) as error:
        raise Unreachable(f"{platform} cannot be reached ({type(error).__name__})") from None


async def despite_rate_limits(call: Callable[[], Awaitable[T]]) -> T:
    """For a listener's own reads. Delivery waits out a rate limit only for what it writes."""
    while True:
        try:
            return await call()
        except RateLimited as limit:
            await asyncio.sleep(limit.retry_after)


def clock_ahead_secs(date_header: str | None) -> float:
    """How far this machine's clock is ahead of a server's, to a second, by its `Date` header."""
    try:
        return time.time() - _timestamp(date_header or "")
    except ValueError:
        return 0.0


@lru_cache(maxsize=1)  # All the responses of one second have the same.
def _timestamp(date_header: str) -> float:
    return parsedate_to_datetime(date_header).timestamp()


async def read_file(response: aiohttp.ClientResponse) -> bytes:
    async with response:
        if response.status >= 500 or response.status == 429:
            raise Unreachable(f"the download failed with HTTP {response.status}")
        if response.status != 200:
            raise ChannelError(f"the download was refused with HTTP {response.status}")
        data = bytearray()
        async for chunk in response.content.iter_any():
            data += chunk
            if len(data) > MAX_FILE_BYTES:
                raise ChannelError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    return bytes(data)
