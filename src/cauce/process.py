"""Running a command to its end, bounded in time and output, with nothing left running after it."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from cauce import orphans
from cauce.waiting import is_set_within

GRACE_SECONDS = 1.0


@dataclass(frozen=True)
class Completed:
    returncode: int
    stdout: bytes
    stderr: bytes
    timed_out: bool
    dropped: int
    """Bytes cut from the start of the output to keep it under the cap."""

    @property
    def ok(self) -> bool:
        return self.returncode == 0 and not self.timed_out


class _Capture(asyncio.SubprocessProtocol):
    """Tells an exit from the closing of the pipes, which a background child can hold open."""

    def __init__(self, cap: int) -> None:
        self._cap = cap
        self.output = {1: bytearray(), 2: bytearray()}
        self.dropped = 0
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        kept = self.output[fd]
        kept += data
        if (extra := len(kept) - self._cap) > 0:
            del kept[:extra]
            self.dropped += extra

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run_command(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    max_output: int = 1024 * 1024,
    merge_stderr: bool = False,
    sweep: bool = False,
) -> Completed:
    """Run `argv` with no input and no terminal, keeping the last `max_output` bytes of each stream.

    Its process group is ended when it exits, times out or is cancelled. With `sweep`, also when
    this process is killed, and on Linux any daemon that it started ends with it. Raises `OSError`
    if it cannot be started.
    """
    mark = orphans.new_mark()
    transport, capture = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Capture(max_output),
        *argv,
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=STDOUT if merge_stderr else PIPE,
        cwd=cwd,
        env={**env, orphans.MARK: mark} if sweep else env,
        start_new_session=True,
    )
    try:
        async with _tethered(transport.get_pid()) if sweep else nullcontext():
            in_time = await is_set_within(capture.exited, timeout)
    finally:
        try:
            # SIGTERM first: git removes its lock files on it.
            _signal_group(transport.get_pid(), signal.SIGTERM)
            await is_set_within(capture.drained, GRACE_SECONDS)
        finally:
            _signal_group(transport.get_pid(), signal.SIGKILL)
            try:
                await capture.exited.wait()
            finally:
                transport.close()
                if sweep:
                    await asyncio.to_thread(orphans.sweep, mark)
    returncode = transport.get_returncode()
    assert returncode is not None
    stdout, stderr = map(bytes, capture.output.values())
    return Completed(returncode, stdout, stderr, not in_time, capture.dropped)


@asynccontextmanager
async def _tethered(group: int) -> AsyncIterator[None]:
    """A shell waits on a pipe that only this process holds, and kills the group if it closes."""
    watcher = await asyncio.create_subprocess_exec(
        *("/bin/sh", "-c", f"read _; kill -s KILL -- -{group}"),
        stdin=PIPE,
        stdout=DEVNULL,
        stderr=DEVNULL,
        env={},
        start_new_session=True,
    )
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            watcher.kill()
        await watcher.wait()


def _signal_group(group: int, number: signal.Signals) -> None:
    # macOS refuses with EPERM when only zombies are left.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
