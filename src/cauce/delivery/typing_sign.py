"""The sign by which a room sees that the agent is at work."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from cauce.core.errors import ChannelError
from cauce.core.incoming import Address
from cauce.delivery.rate_limits import RateLimitedChannel

_FIRST_AFTER_SECS = 0.1
"""A quick model's first words go ahead of it."""


class TypingSign:
    """That of one reply, which owns it. It never waits for a rate limit, and may fail unnoticed."""

    def __init__(self, limited: RateLimitedChannel, address: Address, is_wanted: bool) -> None:
        self._limited = limited
        self._channel = limited.channel
        self._address = address
        self._is_wanted = is_wanted
        self._is_shown = False
        self._working = asyncio.Event()
        self._working.set()

    async def keep_showing(self) -> None:
        """Until it is cancelled."""
        await asyncio.sleep(_FIRST_AFTER_SECS)
        while self._is_wanted and await self._working.wait():
            await self._set(True)
            await asyncio.sleep(self._channel.typing_secs)

    async def hide(self) -> None:
        if self._is_shown:
            await self._set(False)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._working.clear()
        try:
            yield
        finally:
            self._working.set()

    async def _set(self, active: bool) -> None:
        if self._limited.must_wait(self._address.room):
            return
        self._is_shown = active
        with suppress(ChannelError):
            sign = partial(self._channel.typing, self._address, active)
            await self._limited.attempt(self._address.room, sign)
