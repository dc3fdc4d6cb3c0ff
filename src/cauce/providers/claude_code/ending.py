"""How a turn of the CLI's ended, as a `Final`: by its own result, or by what cauce did to it."""

from dataclasses import dataclass
from typing import Any, Literal

from msgspec.structs import replace

from cauce.core.events import Final
from cauce.core.processes import Child
from cauce.providers.agent_cli.api_proxy import OVER_BUDGET
from cauce.providers.claude_code.permissions import Permissions
from cauce.providers.claude_code.turn import TurnReader

Cause = Literal["timeout", "cancelled", "silence"]


def missing_tools(reader: TurnReader, permissions: Permissions) -> list[str]:
    """Tools that were granted and that this version of the CLI passed over in silence."""
    if reader.init is None or not isinstance(offered := reader.init.get("tools"), list):
        return []
    # The CLI lists `Agent` under its former name.
    if "Task" in offered:
        offered = [*offered, "Agent"]
    return [tool for tool in permissions.granted_tools if tool not in offered]


@dataclass(frozen=True)
class Ending:
    """What cauce knows of a turn's end, beside the CLI's lines."""

    session_id: str
    cause: Cause | None
    """Why cauce has interrupted it."""
    missing: list[str]
    is_over_budget: bool
    attends: bool
    silence_secs: float

    def final(self, reader: TurnReader, child: Child) -> Final:
        cause, missing = self.cause, self.missing
        metadata: dict[str, Any] = {"session_id": self.session_id}
        if reader.model:
            metadata["model"] = reader.model
        if isinstance(cost := (reader.result or {}).get("total_cost_usd"), int | float):
            metadata["total_cost_usd"] = float(cost)
        if missing:
            error = f"This Claude Code has no tool {', '.join(missing)}. Remove it from the config."
        elif cause == "silence":
            error = f"Claude Code was silent for {self.silence_secs:g} s and was ended. Try again."
        elif self.is_over_budget and not cause:
            return reader.final(metadata, "error", OVER_BUDGET)
        elif cause and self.attends:  # The CLI had no turn to cut short, and reports success.
            return replace(reader.final(metadata, cause), finish_reason=cause, error=None)
        elif cause or reader.result is not None:
            return reader.final(metadata, cause)
        else:
            error = (
                f"Claude Code exited with status {child.exit_code} and no result. "
                f"{child.stderr_tail or 'Try again.'}"
            )
        return replace(reader.final(metadata, "error", error), fault=None if missing else "down")
