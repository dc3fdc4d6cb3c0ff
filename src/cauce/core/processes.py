"""The contract of the launcher, plain or sandboxed, through which cauce starts every program."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol


@dataclass(frozen=True)
class Completed:
    """A command that has ended."""

    returncode: int
    stdout: bytes
    stderr: bytes
    timed_out: bool
    dropped: int
    """Bytes cut from the start of the output to keep it under the cap."""

    @property
    def ok(self) -> bool:
        return self.returncode == 0 and not self.timed_out


class Child(Protocol):
    """A program that lives on and is talked to. Whoever started it owns it, and must `end` it."""

    @property
    def pid(self) -> int: ...

    @property
    def exit_code(self) -> int | None: ...

    @property
    def finished(self) -> bool:
        """It has exited, and every line of its output was taken."""

    @property
    def stderr_tail(self) -> str: ...

    async def line(self) -> bytes | None:
        """The next line of its output, or None once it has finished."""

    def take(self) -> bytes | None:
        """The next line, if one is waiting."""

    async def wait(self, seconds: float | None = None) -> bool:
        """After `take` gave None, wait for output, an exit or `wake`. False if none came."""

    def wake(self) -> None: ...

    def write(self, data: bytes) -> None: ...

    async def drain(self) -> bool:
        """Wait for room in its input. False if it reads no more."""

    def close_stdin(self) -> None: ...

    async def end(self, grace_secs: float | None = None) -> None:
        """Send its process group SIGTERM, and SIGKILL if it has not exited in time."""


class Launcher(Protocol):
    """Starts programs. A service has one.

    Each program leads a process group, which ends with it. With `sweep`, on Linux, so does any
    daemon that it started. A failure to start raises `OSError`.
    """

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
        """Run `argv` to its end, keeping the last `max_output` bytes of each stream.

        It is ended if it times out or is cancelled, and with `tether` if this process is killed.
        """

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
        """Start `argv` on pipes. It is ended if this process is killed.

        `stderr` is given its standard error. With `share_stderr`, it writes to this process's.
        """

    def sharing(self, folder: Path) -> "Launcher":
        """One whose programs can also use this folder of cauce's."""


class Clock(Protocol):
    """A time limit that does not count the time in which a person is asked."""

    def pause(self, paused: bool, reason: str = "") -> None: ...


ProtocolFactory = Callable[[], Any]
"""Makes the asyncio protocol that serves one connection."""


@dataclass(frozen=True)
class AgentCli:
    """What a sandbox needs to know of an agent CLI that is to run in it."""

    binary: str
    prompts: Path
    """A folder that it must be able to read."""
    env: Mapping[str, str]
    """Set even where the sandbox withholds a variable of that name."""
    api: ProtocolFactory | None
    """Served at `MODEL_PORT` on the sandbox's loopback."""
    expect_notes: Callable[[], Awaitable[None]] | None = None
    """Awaited before anything happens for which `after_command` may have a note."""
    scripts: tuple[Path, ...] = ()
    """Files that its command line names."""
    read_only: Path | None = None
    """The conversation's folder, if the CLI may not write it."""
    covered: Mapping[Path, Path] = field(default_factory=dict)
    """Folders whose content it would run, each with the one that it sees there, read-only."""


class Sandbox(Launcher, Protocol):
    """The launcher of one conversation, whose programs are confined to its folder."""

    @property
    def home(self) -> Path | None:
        """Its HOME, which has the same path inside and outside."""

    @property
    def is_asking(self) -> bool:
        """Whether a person is being asked about a host."""

    def can_read(self, path: Path) -> bool:
        """Whether a program inside sees the same file as cauce does at this resolved path."""

    def can_write(self, path: Path) -> bool: ...

    def for_agent_cli(self, cli: AgentCli) -> Launcher:
        """One that has what this CLI needs."""

    def pausing(self, clock: Clock) -> AbstractContextManager[None]:
        """In the block, the clock stops whenever a person is asked about a host."""

    async def after_command(self) -> str:
        """What the model must be told: of a host that was refused, or a limit that was hit.

        It waits for the answer about any host that the command asked for.
        """


def pausing_for(sandbox: Sandbox | None, clock: Clock) -> AbstractContextManager[None]:
    return sandbox.pausing(clock) if sandbox else nullcontext()


# Above the ports that Linux hands out, and far from those of development servers.
PROXY_PORT = 61080
MODEL_PORT = 61081
