"""What an agent's sessions are made from: its models, its delegates and its place to work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cauce.core.errors import CauceError
from cauce.core.provider import Provider
from cauce.core.session import MODEL, WORKDIR, Host
from cauce.core.settings import ModelSettings
from cauce.core.tools import Tool
from cauce.permissions.tool_rules import ToolRules
from cauce.workspace.folder import Folder
from cauce.workspace.worktrees import Worktrees


@dataclass(frozen=True, eq=False)
class Model:
    """One of an agent's models, with its own rules and the tools that they grant."""

    name: str
    settings: ModelSettings
    provider: Provider
    rules: ToolRules
    tools: Callable[[Path], list[Tool]]


@dataclass(frozen=True)
class AgentSpec:
    name: str
    model: Model
    workplace: Folder | Worktrees
    fallback: list[Model] = field(default_factory=list)
    alternatives: list[Model] = field(default_factory=list)
    delegates: list[tuple[Host, str]] = field(default_factory=list)
    """Each with its description."""

    @property
    def models(self) -> dict[str, Model]:
        """Of two with one name, the first."""
        named: dict[str, Model] = {}
        for model in (self.model, *self.alternatives, *self.fallback):
            named.setdefault(model.name, model)
        return named

    def chosen(self, state: Mapping[str, str]) -> Model:
        return self.models.get(state.get(MODEL, ""), self.model)

    def elsewhere(self, state: Mapping[str, str]) -> str | None:
        """The folder in which a conversation began, if that is another and is still there."""
        began_in = state.get(WORKDIR, "")
        if isinstance(self.workplace, Folder):
            theirs, ours = began_in, self.workplace.path
        else:
            theirs, ours = state.get("worktree_repo") or began_in, self.workplace.repository
        if theirs and Path(theirs).is_dir() and Path(theirs).resolve() != ours:
            return began_in or theirs
        return None

    def check_folder(self, state: Mapping[str, str]) -> None:
        """The rules in force are for this folder, and the conversation is about that one."""
        if folder := self.elsewhere(state):
            raise CauceError(
                f"This conversation began in {folder}, and stays with that folder. The agent now "
                "works in another, so nothing was done. /new starts a conversation there."
            )
