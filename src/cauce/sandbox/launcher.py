"""The launcher that puts each program in a sandbox of its own."""

import os
import shutil
import stat
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from cauce.core.processes import PROXY_PORT, AgentCli, Clock
from cauce.process.launcher import BaseLauncher, Program
from cauce.sandbox.gate import HostGate
from cauce.sandbox.starter import PREFIX
from cauce.sandbox.supervisor import Supervisor
from cauce.sandbox.toolchains import DATA_VARIABLES
from cauce.sandbox.walls import Walls

PYTHON = Path(sys.executable).resolve()
"""The interpreter that runs the starter. A virtual environment's is a link to it."""

_STARTER = Path(__file__).with_name("starter.py")
# SIGTERM would end bubblewrap at once, and with it the command, which then has no time to tidy up.
_IGNORING_SIGTERM = ("/bin/sh", "-c", 'trap "" TERM; exec "$@"', "sh")
_OF_THE_HOST = ("SSH_AUTH_SOCK", "TMPDIR", "XDG_", "ALL_PROXY", "CLAUDE_CONFIG_DIR")
_PROXY = f"http://127.0.0.1:{PROXY_PORT}"
_ITSELF = "localhost,127.0.0.1,::1,0.0.0.0"
_NETWORK = {"http_proxy": _PROXY, "https_proxy": _PROXY, "no_proxy": _ITSELF}
_NETWORK |= {name.upper(): value for name, value in _NETWORK.items()}
_NETWORK["NODE_USE_ENV_PROXY"] = "1"  # For Node's own `fetch`, where it is new enough.


@dataclass(frozen=True)
class SandboxLauncher(BaseLauncher):
    """A `Sandbox`. It is a value: what runs is owned by whoever started it.

    With no gate and no home it is for cauce's own git, which needs no network and keeps nothing.
    """

    walls: Walls
    gate: HostGate | None = None
    home: Path | None = None
    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    cli: AgentCli | None = None
    running: set[Supervisor] = field(default_factory=set, compare=False)
    """Shared with the launchers that are made from this one."""

    @property
    def is_asking(self) -> bool:
        return self.gate is not None and self.gate.link.is_asking

    def sharing(self, folder: Path) -> Self:
        return replace(self, writable=(*self.writable, folder))

    def showing(self, folder: Path) -> Self:
        return replace(self, readable=(*self.readable, folder))

    def for_agent_cli(self, cli: AgentCli) -> Self:
        """Its binary is looked for at each start, since an update moves it."""
        binary = shutil.which(cli.binary, path=self.walls.environ.get("PATH")) or cli.binary
        needed = [cli.prompts]
        for program in (Path(binary), *cli.scripts):
            needed += self.walls.toolchains.for_program(program)
        if cli.read_only:
            needed.append(cli.read_only)
        writable = tuple(folder for folder in self.writable if folder != cli.read_only)
        return replace(self, writable=writable, readable=(*self.readable, *needed), cli=cli)

    def can_read(self, path: Path) -> bool:
        return self.walls.can_read(path, self._own_folders)

    def can_write(self, path: Path) -> bool:
        return self.walls.can_write(path, self._own_folders)

    def pausing(self, clock: Clock) -> AbstractContextManager[None]:
        return self.gate.link.pausing(clock) if self.gate else nullcontext()

    async def after_command(self) -> str:
        if self.gate is None:
            return ""
        for supervisor in self.running:
            supervisor.look_at_tmp()
        await self.gate.after_command()
        return self.gate.link.take_notes()

    def command_line(self, argv: list[str]) -> list[str]:
        """For a command that another program starts. It has no network, and is not watched."""
        path = self.walls.environ.get("PATH", os.defpath)
        return ["env", "-i", f"PATH={path}", *self._bubblewrap(None), *argv]

    def prepare(self, program: Program, sweep: bool, stack: AsyncExitStack) -> Program:
        """There is nothing to sweep: when the program ends, so does its process namespace."""
        for folder in self._own_folders:
            if folder.is_dir() and not folder.stat().st_mode & stat.S_IXUSR:
                folder.chmod(stat.S_IRWXU)  # The agent has locked itself out.
        bubblewrap = self._bubblewrap(program.cwd)
        supervisor = Supervisor(self.walls, self.gate, self.cli)
        stack.push_async_callback(supervisor.close)
        self.running.add(supervisor)
        stack.callback(self.running.remove, supervisor)
        channel = supervisor.starters_end.fileno()
        # The kernel's limit lies a little higher, so that cauce sees it coming and can say so.
        max_tasks = self.walls.settings.processes * 5 // 4
        starter = [str(PYTHON), "-IS", str(_STARTER), str(channel), str(max_tasks)]
        starter += [f"{address}:{port}" for address, port in supervisor.services]
        argv = [*_IGNORING_SIGTERM, *bubblewrap, *starter, "--", *program.argv]
        # bubblewrap gets no more than the program does, since its environment shows in /proc.
        env = {PREFIX + name: value for name, value in self._environment(program.env).items()}
        return Program(
            argv, Path("/"), env, pass_fds=[channel], over_sockets=True, ends_with_us=True
        )

    @property
    def _own_folders(self) -> tuple[Path, ...]:
        return (*self.writable, self.home) if self.home else self.writable

    def _bubblewrap(self, cwd: Path | None) -> list[str]:
        covered = self.cli.covered if self.cli else {}
        argv = self.walls.command_line(self._own_folders, [*self.readable, _STARTER], covered)
        return [*argv, "--chdir", os.fspath(cwd or "/"), "--"]

    def _environment(self, given: Mapping[str, str]) -> dict[str, str]:
        ours = self.walls.environ
        env = {name: ours[name] for name in DATA_VARIABLES if name in ours}
        if self.walls.git_ignore:
            env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.excludesFile"}
            env["GIT_CONFIG_VALUE_0"] = str(self.walls.git_ignore)
        for name, value in given.items():
            if name not in self.walls.withheld and not name.upper().startswith(_OF_THE_HOST):
                env[name] = value
        env |= _NETWORK | {"HOME": str(self.home or "/tmp")}
        return {**env, **self.cli.env} if self.cli else env
