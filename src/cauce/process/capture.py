"""The output of a command that is run to its end."""

import asyncio

from cauce.core.processes import Completed
from cauce.process.group import ProcessGroup
from cauce.waiting import is_set_within


class Capture(ProcessGroup):
    """Keeps the last `cap` bytes of each stream. The launcher owns it for one command."""

    def __init__(self, cap: int) -> None:
        super().__init__()
        self._cap = cap
        self._output = {1: bytearray(), 2: bytearray()}
        self._dropped = 0
        self._drained = asyncio.Event()

    def completed(self, timed_out: bool) -> Completed:
        assert self.exit_code is not None
        stdout, stderr = map(bytes, self._output.values())
        return Completed(self.exit_code, stdout, stderr, timed_out, self._dropped)

    async def _wind_down(self, seconds: float) -> None:
        """Output can follow the exit, since a background child shares the pipes."""
        await is_set_within(self._drained, seconds)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        kept = self._output[fd]
        kept += data
        if (extra := len(kept) - self._cap) > 0:
            del kept[:extra]
            self._dropped += extra

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()
