"""Where the built-in tools work, and under which rules."""

from dataclasses import dataclass
from pathlib import Path

from cauce.core.processes import Launcher
from cauce.core.rules import Ruling
from cauce.core.tools import ToolError
from cauce.permissions.actions import Action
from cauce.permissions.judge import Judge


@dataclass(frozen=True)
class ToolContext:
    """What the built-in tools of one model in one folder share. It is a value."""

    judge: Judge
    env: dict[str, str]
    """The environment of a command."""
    launcher: Launcher

    @property
    def workdir(self) -> Path:
        return self.judge.workdir

    def resolve(self, written: str) -> Path:
        """The path with its links resolved."""
        try:
            return self.judge.resolve(written)
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolError(f"Not a usable path: {error}") from None

    def ruling(self, action: Action) -> Ruling:
        return self.judge.ruling(action)

    def permit(self, action: Action) -> Ruling:
        """The ruling, which is to allow or to ask. Raises `ToolError` if it is to deny."""
        ruling = self.judge.ruling(action)
        if ruling.verdict == "deny":
            raise ToolError(self.judge.refusal(action))
        return ruling
