"""What every kind of workspace is made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cauce.core.processes import Launcher
from cauce.core.rules import Boundary


@dataclass(frozen=True)
class WorkspaceSpec:
    """The surroundings of one agent's workspace. It is a value."""

    state_dir: Path
    boundary: Boundary
    launcher: Launcher
    """The plain one."""
    env: Mapping[str, str]
    """That of the agent's commands, and of cauce's git."""
    user_env: Mapping[str, str]
    """That of git and `gh` when they reach a remote. It has the user's credentials."""

    @property
    def snapshot_stores(self) -> Path:
        return self.state_dir.resolve() / "snapshots"
