"""Where the built-in tools work, and under which rules."""

from dataclasses import dataclass
from pathlib import Path

from cauce.core.rules import Boundary, Verdict
from cauce.core.tool_rules import ToolRules
from cauce.core.tools import ToolError


@dataclass(frozen=True)
class Place:
    workdir: Path
    rules: ToolRules
    boundary: Boundary
    env: dict[str, str]

    def reach(self, written: str) -> Path:
        """The path with its links resolved."""
        try:
            return (self.workdir / Path(written).expanduser()).resolve()
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolError(f"Not a usable path: {error}") from None

    def judge(self, tool: str, path: Path) -> Verdict:
        return self.rules.judge_file(tool, path, self.workdir, self.boundary)

    def asks(self, tool: str, verdict: Verdict) -> bool:
        if verdict == "deny":
            raise ToolError(self.rules.refusal(tool))
        return verdict == "ask"
