"""What an agent's sessions are made from: its models, its delegates and its place to work."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from cauce.agent.confinement import SandboxSpec
from cauce.agent.work.context import WorkSpec
from cauce.core.background import Background
from cauce.core.modes import ModeSwitch
from cauce.core.processes import Sandbox
from cauce.core.provider import Provider
from cauce.core.session import Host
from cauce.core.settings import ModelSettings
from cauce.core.state import MODEL, State
from cauce.core.tools import Tool
from cauce.permissions.tool_rules import ToolRules
from cauce.workspace.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Model:
    """One of an agent's models, with its own rules and the tools that they grant."""

    name: str
    settings: ModelSettings
    provider: Provider
    rules: ToolRules
    tools: Callable[[Path, Sandbox | None, ModeSwitch, Background], list[Tool]]


@dataclass(frozen=True)
class AgentSpec:
    """The parts of an agent, started and ready. All of its sessions share them."""

    name: str
    model: Model
    workspace: Workspace
    work: WorkSpec
    project: Path
    """Its folder, or the repository that its worktrees are made from."""
    fallback: list[Model] = field(default_factory=list)
    alternatives: list[Model] = field(default_factory=list)
    delegates: list[tuple[Host, str]] = field(default_factory=list)
    """Each with its description."""
    sandbox: SandboxSpec | None = None
    background: bool = False
    """Its tasks may outlast a turn, wherever somebody would hear of their end."""

    @property
    def models(self) -> dict[str, Model]:
        """Of two with one name, the first."""
        named: dict[str, Model] = {}
        for model in (self.model, *self.alternatives, *self.fallback):
            named.setdefault(model.name, model)
        return named

    def models_for(self, state: State) -> list[Model]:
        """The one that the conversation uses, then those to fall back on."""
        chosen = self.models.get(MODEL.read(state), self.model)
        return [chosen, *(each for each in self.fallback if each is not chosen)]
