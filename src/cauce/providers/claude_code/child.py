"""One `claude` process: lines out, bytes in, and an end that leaves nothing behind."""

import asyncio
import ctypes
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self, cast

from cauce.core.errors import StartError
from cauce.core.lines import Lines, LineTooLong
from cauce.core.shortening import MAX_ERROR_CHARS, error_text
from cauce.process import orphans
from cauce.waiting import is_set_within

READ_AHEAD_LINES = 64
TERM_GRACE_SECS = 3.0
_DRAIN_SECS = 0.5
_PR_SET_PDEATHSIG = 1

INSTALL = "Install Claude Code (https://code.claude.com/docs), or give its path in `binary`."


@cache
def _die_with_parent() -> Callable[[], object] | None:
    """Left alone, a CLI whose parent was killed finishes its turn, commands included."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


class Child(asyncio.SubprocessProtocol):
    """A protocol, not `asyncio.Process`, whose `wait` hangs while a grandchild holds a pipe."""

    _transport: asyncio.SubprocessTransport

    def __init__(self, stderr: Callable[[bytes], object] | None, mark: str | None) -> None:
        self._mark = mark
        self._sink = stderr
        self._framer = Lines()
        self._lines: deque[bytes] = deque()
        self._open = {1, 2}
        self._tail = b""
        self._news = asyncio.Event()
        self._exited = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()

    @classmethod
    async def spawn(
        cls,
        argv: Sequence[str],
        cwd: str | os.PathLike[str] | None,
        env: Mapping[str, str],
        stderr: Callable[[bytes], object] | None = None,
        sweep: bool = False,
    ) -> Self:
        """With `sweep`, its end is also that of any daemon that its commands started."""
        if mark := orphans.new_mark(orphans.OWNER) if sweep else None:
            env = {**env, orphans.MARK: mark}
        if cwd is not None and not Path(cwd).is_dir():
            raise StartError(f"cannot start in {cwd}: there is no such folder.")
        try:
            # In a session of its own, so that Ctrl-C in the terminal reaches cauce alone.
            _, child = await asyncio.get_running_loop().subprocess_exec(
                lambda: cls(stderr, mark),
                *argv,
                cwd=cwd,
                env=env,
                start_new_session=True,
                preexec_fn=_die_with_parent(),
            )
        except OSError as error:
            raise StartError(f"cannot start {argv[0]}: {error.strerror}. {INSTALL}") from error
        return child

    @property
    def exit_code(self) -> int | None:
        return self._transport.get_returncode()

    @property
    def spent(self) -> bool:
        """The process has exited, and every line was taken."""
        return self._exited.is_set() and not self._open and not self._lines

    @property
    def stderr_tail(self) -> str:
        return error_text(self._tail)

    def take(self) -> bytes | None:
        """The next line, if one is waiting."""
        if self._lines:
            return self._lines.popleft()
        if 1 in self._open:
            self._stdout.resume_reading()
        return None

    async def wait(self, seconds: float | None = None) -> None:
        """After `take` gave None: until there is news, a `nudge`, or the time is up."""
        self._news.clear()
        draining = self._exited.is_set()
        try:
            async with asyncio.timeout(_DRAIN_SECS if draining else seconds):
                await self._news.wait()
        except TimeoutError:
            if draining:  # Something that it started holds the pipes open.
                self.pipe_connection_lost(1, None)
                self.pipe_connection_lost(2, None)

    async def line(self) -> bytes | None:
        """The next line, or None once the process is spent."""
        while (line := self.take()) is None and not self.spent:
            await self.wait()
        return line

    def nudge(self) -> None:
        self._news.set()

    def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)

    async def drain(self) -> bool:
        """Wait for room in the pipe. False if the process reads no more."""
        await self._writable.wait()
        return not self._stdin.is_closing()

    def close_stdin(self) -> None:
        self._stdin.close()

    async def end(self) -> None:
        """SIGTERM first: it is what makes the CLI end its tools, which have their own groups."""
        try:
            self._signal(os.kill, signal.SIGTERM)
            await is_set_within(self._exited, TERM_GRACE_SECS)
        finally:
            self._signal(os.killpg, signal.SIGKILL)
            await self._exited.wait()
            self._transport.close()
            if self._mark:
                await asyncio.to_thread(orphans.sweep, self._mark)

    def _signal(self, send: Callable[[int, int], None], number: int) -> None:
        if send is os.killpg or not self._exited.is_set():
            with suppress(ProcessLookupError, PermissionError):
                send(self._transport.get_pid(), number)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        self._stdout = cast(asyncio.ReadTransport, self._transport.get_pipe_transport(1))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._tail = (self._tail + data)[-MAX_ERROR_CHARS:]
            if self._sink:
                self._sink(data)
            return
        try:
            self._lines.extend(self._framer.feed(data))
        except LineTooLong as error:
            self._framer.flush()
            self._tail = str(error).encode()
            self._signal(os.kill, signal.SIGTERM)
        if len(self._lines) >= READ_AHEAD_LINES:
            self._stdout.pause_reading()
        self._news.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 0:
            self._writable.set()
        elif fd == 1 and (last := self._framer.flush()):
            self._lines.append(last)
        self._open.discard(fd)
        self._news.set()

    def process_exited(self) -> None:
        self._exited.set()
        self._news.set()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
