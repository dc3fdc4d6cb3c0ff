"""What a process of Codex or of an ACP agent is started from."""

from dataclasses import dataclass, field
from pathlib import Path

from cauce.core.modes import Mode
from cauce.core.processes import Launcher
from cauce.core.provider import SessionSpec
from cauce.core.steering import Steering
from cauce.core.tools import ToolSpec
from cauce.permissions.judge import Judge
from cauce.providers.agent_cli.access import Access
from cauce.providers.agent_cli.known import Cli
from cauce.providers.agent_cli.settings import CliSettings
from cauce.providers.agent_cli.upstream import PLACEHOLDER, PROXY_URL, Upstream

BLANK = "blank"
"""The folder of a process's scratch that it sees in place of each hidden one."""


@dataclass(frozen=True)
class Launch:
    """It is a value: equal ones give the same process."""

    cli: Cli
    command: list[str]
    """The program, with any arguments that the config gives it."""
    model: str
    settings: CliSettings
    launcher: Launcher
    """The service's. In a sandbox, that of `session` is used."""
    session: SessionSpec
    judge: Judge
    env: dict[str, str]
    """That of a command. It holds no key."""
    access: Access | None
    upstream: Upstream | None
    """In a sandbox, where its requests to the model go."""
    instructions: str
    offered: list[ToolSpec] = field(default_factory=list)
    """The tools that cauce serves to it."""
    is_guarded: bool = False
    """Its own tools are off, and cauce's stand in for them."""
    is_read_only: bool = False
    """In a sandbox, it cannot write the folder."""
    acts_unannounced: bool = False
    """A call of its own may have run before cauce hears of it."""

    @property
    def workdir(self) -> Path:
        return self.judge.workdir

    @property
    def mode(self) -> Mode:
        """That of the running turn."""
        return self.session.switch.mode

    @property
    def steering(self) -> Steering:
        return self.session.steering

    @property
    def api_url(self) -> str:
        """As the CLI is to reach it."""
        return PROXY_URL if self.upstream or not self.access else self.access.url

    @property
    def api_key(self) -> str:
        """As the CLI is to know it."""
        if self.access and self.access.key and not self.upstream:
            return self.access.key
        return PLACEHOLDER


@dataclass(frozen=True)
class ProcessSpec:
    """The command line for a `Launch`, with what it needs around it."""

    argv: list[str]
    env: dict[str, str]
    """Added to that of the launch."""
    hidden: tuple[Path, ...] = ()
    """The folders that a sandbox hides from it."""
