"""The one place where cauce starts a process."""

import asyncio
import os
import signal
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Any, BinaryIO, Self, TypeVar

from cauce.core.processes import Child, Clock, Completed
from cauce.process import child, orphans
from cauce.process.capture import Capture
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.process.group import ProcessGroup
from cauce.waiting import wait_out

GRACE_SECONDS = 1.0

G = TypeVar("G", bound=ProcessGroup)


@dataclass(frozen=True)
class Program:
    """What is really started for a command."""

    argv: Sequence[str]
    cwd: Path | None
    env: Mapping[str, str]
    pass_fds: Sequence[int] = ()
    over_sockets: bool = False
    """A pipe can be opened again through /proc, by any process that sees the program."""
    ends_with_us: bool = False
    """It sees to that by itself if this process is killed, and so needs no watcher."""


class BaseLauncher(ABC):
    """Starts, watches and ends programs. A subclass says how a command is wrapped."""

    @abstractmethod
    def prepare(self, program: Program, sweep: bool, stack: AsyncExitStack) -> Program:
        """What to start in its place. `stack` unwinds when that has ended."""

    def pausing(self, clock: Clock) -> AbstractContextManager[None]:
        return nullcontext()

    def sharing(self, folder: Path) -> Self:
        return self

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
        stdin: bytes = b"",
    ) -> Completed:
        async with AsyncExitStack() as stack:
            program = self.prepare(Program(argv, cwd, env), sweep, stack)
            watcher = None
            if tether and not program.ends_with_us:
                watcher = await stack.enter_async_context(_watching(0))
            capture = await _spawn(
                partial(Capture, max_output),
                program,
                watcher,
                stdin=stack.enter_context(_file_with(stdin)) if stdin else DEVNULL,
                stdout=PIPE,
                stderr=STDOUT if merge_stderr else PIPE,
            )
            timed_out = False
            try:
                with Deadline(timeout) as deadline, self.pausing(deadline):
                    await deadline.within(capture.exits_within(None))
            except TurnInterrupted:
                timed_out = True
            finally:
                await capture.end(GRACE_SECONDS)
        return capture.completed(timed_out)

    async def start(
        self,
        argv: Sequence[str],
        *,
        cwd: Path | None,
        env: Mapping[str, str],
        stderr: Callable[[bytes], object] | None = None,
        share_stderr: bool = False,
        sweep: bool = False,
    ) -> Child:
        stack = AsyncExitStack()
        try:
            program = self.prepare(Program(argv, cwd, env), sweep, stack)
            watcher = None
            if not program.ends_with_us:
                watcher = await stack.enter_async_context(_watching(child.TERM_GRACE_SECS))
            piped = child.PipedChild(stderr, watcher.dismiss if watcher else None, stack.aclose)
            with ExitStack() as its_ends:
                stdin = stdout = PIPE
                if program.over_sockets:
                    stdin, stdout = await piped.connect_sockets(its_ends, stack)
                errors = None if share_stderr else PIPE
                return await _spawn(
                    lambda: piped, program, watcher, stdin=stdin, stdout=stdout, stderr=errors
                )
        except BaseException:
            await stack.aclose()
            raise


class PlainLauncher(BaseLauncher):
    """A `Launcher` whose programs run with all the rights of this process. A service owns one.

    `owner` begins the mark of each program, by which the next service finds what this one left.
    """

    def __init__(self, owner: str | None = None) -> None:
        self.owner = owner or orphans.new_owner()

    def prepare(self, program: Program, sweep: bool, stack: AsyncExitStack) -> Program:
        """With `sweep` it gets a new mark, and whatever carries that is killed at its end."""
        if not sweep:
            return program
        mark = orphans.new_mark(self.owner)
        stack.push_async_callback(asyncio.to_thread, orphans.sweep, mark)
        return replace(program, env={**program.env, orphans.MARK: mark})


@contextmanager
def _file_with(data: bytes) -> Iterator[BinaryIO]:
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file


@dataclass(frozen=True)
class _Watcher:
    """A shell that ends a program's process group if this process dies. It lives as long as that.

    It reads the group's id from a pipe, and then waits for the pipe to close.
    """

    shell: asyncio.subprocess.Process
    pipe: int

    def send_group_id(self) -> None:
        """Called by the program between fork and exec, so it is watched before it can act."""
        os.write(self.pipe, b"%d\n" % os.getpid())

    def dismiss(self) -> None:
        # `Process.kill` polls first, and would take an exit status that asyncio waits for.
        if self.shell.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.shell.pid, signal.SIGKILL)


@asynccontextmanager
async def _watching(grace_secs: float) -> AsyncIterator[_Watcher]:
    """With `grace_secs`, the group gets SIGTERM that long before SIGKILL."""
    steps = ["read group || exit", "read _"]
    if grace_secs:
        steps += ['kill -s TERM -- "-$group" || exit', f"sleep {grace_secs:g}"]
    steps.append('kill -s KILL -- "-$group"')
    read_end, write_end = os.pipe()
    try:
        shell = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", "; ".join(steps)),
            stdin=read_end,
            stdout=DEVNULL,
            stderr=DEVNULL,
            env={},
            start_new_session=True,
        )
        watcher = _Watcher(shell, write_end)
        try:
            yield watcher
        finally:
            watcher.dismiss()
            await shell.wait()
    finally:
        os.close(read_end)
        os.close(write_end)


async def _spawn(
    protocol: Callable[[], G], program: Program, watcher: _Watcher | None, **streams: Any
) -> G:
    """Start a program in a session of its own, so that Ctrl-C in a terminal reaches cauce alone.

    If cancelled, it still waits for the start, and then ends the group. Left to itself, asyncio
    would kill the program but not its children.
    """
    starting = asyncio.create_task(
        asyncio.get_running_loop().subprocess_exec(
            protocol,
            *program.argv,
            cwd=program.cwd,
            env=program.env,
            pass_fds=program.pass_fds,
            start_new_session=True,
            preexec_fn=watcher.send_group_id if watcher else None,
            **streams,
        )
    )
    try:
        _, group = await asyncio.shield(starting)
    except asyncio.CancelledError:
        with suppress(asyncio.CancelledError):
            await wait_out(starting)
        if not starting.cancelled() and starting.exception() is None:
            _, group = starting.result()
            await group.end(GRACE_SECONDS)
        raise
    return group
