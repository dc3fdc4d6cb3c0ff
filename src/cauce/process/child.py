"""A program that lives on and is talked to: lines out, bytes in, and an end that leaves nothing."""

import asyncio
import signal
import socket
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from typing import cast

from cauce.core.lines import Lines, LineTooLong
from cauce.core.shortening import MAX_ERROR_CHARS, error_text
from cauce.process.group import ProcessGroup
from cauce.waiting import is_set_within

READ_AHEAD_LINES = 64
TERM_GRACE_SECS = 3.0
_DRAIN_SECS = 0.5
_STDIN, _STDOUT, _STDERR = range(3)


class PipedChild(ProcessGroup):
    """The `Child` that the launcher starts. Its caller owns it, and reads it from one task."""

    def __init__(
        self,
        stderr: Callable[[bytes], object] | None,
        on_exit: Callable[[], None] | None,
        clean_up: Callable[[], Awaitable[None]],
    ) -> None:
        super().__init__()
        self._sink = stderr
        self._on_exit = on_exit
        self._clean_up = clean_up
        self._framer = Lines()
        self._lines: deque[bytes] = deque()
        self._open_pipes: set[int] = set()
        self._tail = b""
        self._news = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()

    @property
    def finished(self) -> bool:
        return self._exited.is_set() and not self._open_pipes and not self._lines

    @property
    def stderr_tail(self) -> str:
        return error_text(self._tail)

    def take(self) -> bytes | None:
        if self._lines:
            return self._lines.popleft()
        if _STDOUT in self._open_pipes:
            self._stdout.resume_reading()
        return None

    async def wait(self, seconds: float | None = None) -> bool:
        self._news.clear()
        if not self._exited.is_set():
            return await is_set_within(self._news, seconds)
        if not self.finished and not await is_set_within(self._news, _DRAIN_SECS):
            # Something that it started holds the pipes open.
            self.pipe_connection_lost(_STDOUT, None)
            self.pipe_connection_lost(_STDERR, None)
        return True

    async def line(self) -> bytes | None:
        while (line := self.take()) is None and not self.finished:
            await self.wait()
        return line

    def wake(self) -> None:
        self._news.set()

    def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)

    async def drain(self) -> bool:
        await self._writable.wait()
        return not self._stdin.is_closing()

    def close_stdin(self) -> None:
        self._stdin.close()

    async def end(self, grace_secs: float | None = None) -> None:
        try:
            await super().end(TERM_GRACE_SECS if grace_secs is None else grace_secs)
        finally:
            await self._clean_up()

    async def connect_sockets(self, its_ends: ExitStack, ours: AsyncExitStack) -> tuple[int, int]:
        """Before it starts: a standard input and output for it that are sockets, not pipes."""
        loop = asyncio.get_running_loop()
        our_input, its_input = socket.socketpair()
        our_output, its_output = socket.socketpair()
        its_ends.enter_context(its_input)
        its_ends.enter_context(its_output)
        self._stdin, _ = await loop.connect_write_pipe(partial(_Stream, self, _STDIN), our_input)
        ours.callback(self._stdin.close)
        self._stdout, _ = await loop.connect_read_pipe(partial(_Stream, self, _STDOUT), our_output)
        ours.callback(self._stdout.close)
        self._open_pipes.add(_STDOUT)
        return its_input.fileno(), its_output.fileno()

    def _signal(self, number: signal.Signals) -> None:
        if not self._exited.is_set():
            super()._signal(number)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        pipe = self._transport.get_pipe_transport
        if pipe(_STDIN):
            self._stdin = cast(asyncio.WriteTransport, pipe(_STDIN))
            self._stdout = cast(asyncio.ReadTransport, pipe(_STDOUT))
        self._open_pipes |= {fd for fd in (_STDOUT, _STDERR) if pipe(fd)}

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == _STDERR:
            self._tail = (self._tail + data)[-MAX_ERROR_CHARS:]
            if self._sink:
                self._sink(data)
            return
        try:
            self._lines.extend(self._framer.feed(data))
        except LineTooLong as error:
            self._framer.flush()
            self._tail = str(error).encode()
            self._signal(signal.SIGTERM)
        if len(self._lines) >= READ_AHEAD_LINES:
            self._stdout.pause_reading()
        self._news.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == _STDIN:
            self._writable.set()
        elif fd == _STDOUT and (last := self._framer.flush()):
            self._lines.append(last)
        self._open_pipes.discard(fd)
        self._news.set()

    def process_exited(self) -> None:
        # Its group is ended now: by the time of `end`, the id may be another program's.
        self._signal(signal.SIGKILL)
        super().process_exited()
        if self._on_exit:
            self._on_exit()
        self._news.set()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()


class _Stream(asyncio.Protocol):
    """Tells a child what happens on a socket, as asyncio does for a pipe."""

    def __init__(self, child: PipedChild, fd: int) -> None:
        self._child = child
        self._fd = fd

    def data_received(self, data: bytes) -> None:
        self._child.pipe_data_received(self._fd, data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._child.pipe_connection_lost(self._fd, exc)

    def pause_writing(self) -> None:
        self._child.pause_writing()

    def resume_writing(self) -> None:
        self._child.resume_writing()
