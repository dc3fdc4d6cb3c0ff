"""A program that leads a process group of its own, and the ways in which that group is ended."""

import asyncio
import os
import signal
from contextlib import suppress
from typing import cast

from cauce.waiting import is_set_within


class ProcessGroup(asyncio.SubprocessProtocol):
    """A running program with its children. Whoever started it owns it, and must `end` it.

    It is a protocol because `asyncio.Process.wait` hangs while a grandchild holds a pipe open.
    """

    _transport: asyncio.SubprocessTransport

    def __init__(self) -> None:
        self._exited = asyncio.Event()

    @property
    def pid(self) -> int:
        return self._transport.get_pid()

    @property
    def exit_code(self) -> int | None:
        return self._transport.get_returncode()

    async def exits_within(self, seconds: float | None) -> bool:
        return await is_set_within(self._exited, seconds)

    async def end(self, grace_secs: float) -> None:
        """Send SIGTERM, and SIGKILL after `grace_secs`, or at once if cancelled.

        On SIGTERM git removes its lock files, and an agent CLI ends its tools' own groups.
        """
        try:
            self._signal(signal.SIGTERM)
            await self._wind_down(grace_secs)
        finally:
            self._signal(signal.SIGKILL)
            try:
                await self._exited.wait()
            finally:
                self._transport.close()

    async def _wind_down(self, seconds: float) -> None:
        await self.exits_within(seconds)

    def _signal(self, number: signal.Signals) -> None:
        # macOS refuses with EPERM when only zombies are left.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def process_exited(self) -> None:
        self._exited.set()
