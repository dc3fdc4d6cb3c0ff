"""Tells when a part that a reload has replaced may be closed."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Uses:
    """Counts the sessions or calls that are using one part. That part owns it."""

    def __init__(self) -> None:
        self._count = 0
        self._none = asyncio.Event()
        self._none.set()

    def begin(self) -> None:
        self._count += 1
        self._none.clear()

    def end(self) -> None:
        self._count -= 1
        if not self._count:
            self._none.set()

    @contextmanager
    def one(self) -> Iterator[None]:
        self.begin()
        try:
            yield
        finally:
            self.end()

    async def none_left(self) -> None:
        await self._none.wait()

    def stop_waiting(self) -> None:
        """The service is ending, so `none_left` waits no longer."""
        self._none.set()
