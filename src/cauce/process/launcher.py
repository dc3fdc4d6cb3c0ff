"""Running a command to its end, bounded in time and output, with nothing left running after it."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from cauce.core.processes import Completed
from cauce.process import orphans
from cauce.waiting import is_set_within

GRACE_SECONDS = 1.0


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


class PlainLauncher:
    """A `Launcher` whose programs run with all the rights of this process."""

    def __init__(self, owner: str | None = None) -> None:
        self.owner = owner or orphans.new_owner()

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        timeout: float,
        max_output: int = 1024 * 1024,
        merge_stderr: bool = False,
        tether: bool = True,
        sweep: bool = False,
    ) -> Completed:
        """Run `argv` with no input and no terminal.

        Its process group is ended when it exits, times out or is cancelled. With `tether`, that
        also happens when this process is killed. With `sweep`, on Linux, any daemon that it
        started ends with it. Raises `OSError` if it cannot be started.
        """
        async with AsyncExitStack() as stack:
            if sweep:
                mark = orphans.new_mark(self.owner)
                env = {**env, orphans.MARK: mark}
                stack.push_async_callback(asyncio.to_thread, orphans.sweep, mark)
            before_exec = await stack.enter_async_context(_watcher()) if tether else None
            start = asyncio.get_running_loop().subprocess_exec(
                lambda: _Capture(max_output),
                *argv,
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=STDOUT if merge_stderr else PIPE,
                cwd=cwd,
                env=env,
                start_new_session=True,
                preexec_fn=before_exec,
            )
            transport, capture = await _finish_starting(asyncio.create_task(start))
            try:
                in_time = await is_set_within(capture.exited, timeout)
            finally:
                await _end_group(transport, capture)
        returncode = transport.get_returncode()
        assert returncode is not None
        stdout, stderr = map(bytes, capture.output.values())
        return Completed(returncode, stdout, stderr, not in_time, capture.dropped)


async def _finish_starting(
    starting: asyncio.Task[tuple[asyncio.SubprocessTransport, _Capture]],
) -> tuple[asyncio.SubprocessTransport, _Capture]:
    """Wait for a command to start. If cancelled, still wait, and then end its process group.

    Cancelled in the middle of a start, asyncio would kill the command but not its children.
    """
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        while not starting.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([starting])
        if not starting.cancelled() and starting.exception() is None:
            await _end_group(*starting.result())
        raise


@asynccontextmanager
async def _watcher() -> AsyncIterator[Callable[[], None]]:
    """Start a shell that kills a command's process group if this process dies.

    The shell reads the group's id from a pipe, then waits for the pipe to close. What is yielded
    sends that id, and must be called in the command's own process, between fork and exec. So the
    command is watched before it can do anything.
    """
    read_end, write_end = os.pipe()

    def send_group_id() -> None:
        os.write(write_end, b"%d\n" % os.getpid())

    try:
        shell = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", 'read group || exit; read _; kill -s KILL -- "-$group"'),
            stdin=read_end,
            stdout=DEVNULL,
            stderr=DEVNULL,
            env={},
            start_new_session=True,
        )
        try:
            yield send_group_id
        finally:
            with suppress(ProcessLookupError):
                shell.kill()
            await shell.wait()
    finally:
        os.close(read_end)
        os.close(write_end)


async def _end_group(transport: asyncio.SubprocessTransport, capture: _Capture) -> None:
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


def _signal_group(group: int, number: signal.Signals) -> None:
    # macOS refuses with EPERM when only zombies are left.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
