"""Where the built-in tools work, and under which rules."""

from dataclasses import dataclass
from pathlib import Path

from cauce.core.processes import Launcher
from cauce.core.rules import Ruling
from cauce.core.tools import ToolError
from cauce.permissions.judge import Judge


@dataclass(frozen=True)
class ToolContext:
    judge: Judge
    env: dict[str, str]
    launcher: Launcher

    @property
    def workdir(self) -> Path:
        return self.judge.workdir

    def reach(self, written: str) -> Path:
        """The path with its links resolved."""
        try:
            return (self.workdir / Path(written).expanduser()).resolve()
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolError(f"Not a usable path: {error}") from None

    def asks(self, tool: str, ruling: Ruling) -> bool:
        """Raises `ToolError` if the call is denied."""
        if ruling.verdict == "deny":
            raise ToolError(self.judge.rules.refusal(tool))
        return ruling.verdict == "ask"
