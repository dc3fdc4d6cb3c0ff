"""One conversation's sandbox: its HOME, the hosts that it may reach, and its line to the turn."""

from dataclasses import dataclass
from pathlib import Path

from cauce.core.background import Background
from cauce.core.session import Turn
from cauce.core.state import GRANTS, SANDBOX_HOME, State
from cauce.sandbox.gate import HostGate, HostPolicy
from cauce.sandbox.launcher import SandboxLauncher
from cauce.sandbox.link import TurnLink
from cauce.sandbox.walls import Walls
from cauce.workspace.homes import Homes


@dataclass(frozen=True)
class SandboxSpec:
    """What the sandboxes of all of an agent's conversations are made from."""

    walls: Walls
    hosts: HostPolicy
    homes: Homes


class Confinement:
    """An `AgentSession` owns it, if its agent has a sandbox."""

    def __init__(self, spec: SandboxSpec, background: Background) -> None:
        self.link = TurnLink(background)
        self._gate = HostGate(spec.hosts, self.link)
        self._walls = spec.walls
        self._homes = spec.homes
        self._home: Path | None = None

    @property
    def entries(self) -> dict[str, str]:
        """What the conversation must store, to be given the same HOME again."""
        return SANDBOX_HOME.entry(self._home.name) if self._home else {}

    def begin_turn(self, turn: Turn) -> None:
        self._gate.begin_turn(GRANTS.read(turn.state), turn.lasting_grants)

    def suits(self, state: State) -> bool:
        """False if it was made ahead, and the conversation has a HOME already."""
        return self._home is None or self._homes.stored(state) in (None, self._home)

    def enter(self, state: State) -> SandboxLauncher:
        """Its launcher, which has yet to be given a folder to work in."""
        self._home = self._homes.make(self._home or self._homes.stored(state))
        return SandboxLauncher(self._walls, self._gate, self._home)

    def adopt(self) -> None:
        if self._home:
            self._homes.adopt(self._home)

    async def release(self) -> None:
        """Call it once nothing runs there. A HOME that no conversation has adopted is removed."""
        home, self._home = self._home, None
        if home:
            await self._homes.abandon(home)
