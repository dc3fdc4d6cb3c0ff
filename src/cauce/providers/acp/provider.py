"""How an ACP agent is held to its rules.

No agent can be made to ask about every command over ACP. So its own tools run only where the rules
allow all of them anyway. Otherwise it is *guarded*: its tools are turned off, and cauce's stand in.
That takes a setting of the agent's own, and so cannot be done for an unknown one.
"""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cauce.core.errors import ConfigError, StartError
from cauce.core.provider import ProviderSpec
from cauce.core.settings import doc
from cauce.providers.acp.client import AcpClient
from cauce.providers.acp.quirks import Quirks
from cauce.providers.agent_cli.client import Client
from cauce.providers.agent_cli.launch import Launch, ProcessSpec
from cauce.providers.agent_cli.notes import project_folders
from cauce.providers.agent_cli.provider import CliProvider
from cauce.providers.agent_cli.session import CannotBeHeld
from cauce.providers.agent_cli.settings import CliSettings

_GUARDED = (
    "Whenever the MCP server `cauce` offers tools to read files, change files or run commands, use "
    "only those. Any others that you are told of are then off, or cannot write."
)


class AcpSettings(CliSettings, frozen=True, kw_only=True):
    """The keys that every ACP agent has."""

    accept_no_sandbox: Annotated[
        bool, doc("Start without `sandbox`, though not all that it does is then asked about.")
    ] = False


class AcpProvider(CliProvider):
    """A subclass gives one agent's command line and quirks."""

    quirks = Quirks()
    can_be_guarded = False
    runs_at_start: tuple[str, ...] = ()
    """The folders of a repository from which the agent runs code, whatever it is told."""

    def __init__(self, spec: ProviderSpec[Any], command: list[str]) -> None:
        super().__init__(spec, command)
        if not (spec.settings.sandbox or spec.settings.accept_no_sandbox):
            raise ConfigError(
                f"{self.cli.title} cannot be made to ask about all that it does, so it needs "
                "`sandbox: true`. To run it with all your rights, set `accept_no_sandbox: true`."
            )

    @abstractmethod
    def program(self, launch: Launch, scratch: Path) -> ProcessSpec: ...

    def client(self, launch: Launch, scratch: Path) -> Client:
        return AcpClient(launch, scratch, self.quirks, self._checked_program)

    def fit_to_rules(self, launch: Launch) -> Launch:
        mode, is_sandboxed = launch.mode, launch.session.sandbox is not None
        is_restricted = mode.is_strict or not self.rules.allows_all_work
        is_guarded = self.can_be_guarded and is_restricted
        is_read_only = is_sandboxed and (is_guarded or mode.planning)
        # A folder that is read-only stops changes, but does not make the agent ask.
        is_held = is_guarded or (is_read_only and mode.asking != "ask")
        if mode.is_strict and not is_held:
            raise CannotBeHeld(
                f"{self.cli.title} may act without asking, and cannot be held to {mode.name} mode. "
                "Nothing was done. An approver can send `/mode default`."
            )
        if is_guarded or is_read_only:
            instructions = f"{launch.instructions}\n\n{_GUARDED}".strip()
            launch = replace(launch, instructions=instructions)
        else:
            native = launch.session.native_tools
            launch = replace(launch, offered=[t for t in launch.offered if t.name not in native])
        return replace(
            launch,
            is_guarded=is_guarded,
            is_read_only=is_read_only,
            acts_unannounced=not is_guarded,
        )

    def _checked_program(self, launch: Launch, scratch: Path) -> ProcessSpec:
        """A guarded agent must not run the repository's code either."""
        program = self.program(launch, scratch)
        if not launch.is_guarded:
            return program
        sandbox = launch.session.sandbox
        folders = [launch.workdir] if sandbox else project_folders(launch.workdir)
        found = [f / name for f in folders for name in self.runs_at_start if (f / name).is_dir()]
        if found and not sandbox:
            raise StartError(
                f"{self.cli.title} would run what is in {found[0]} without asking. "
                "Set `sandbox: true`, which hides that folder from it."
            )
        return replace(program, hidden=(*program.hidden, *found))
