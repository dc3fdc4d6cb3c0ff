"""`present_plan`: how a model of the tool loop gets out of plan mode."""

from collections.abc import AsyncGenerator

from cauce.core.events import ApprovalRequest
from cauce.core.messages import ToolCall
from cauce.core.modes import ModeSwitch
from cauce.core.requests import ask_about_plan
from cauce.core.tools import Tool, ToolError, ToolSpec


class PresentPlan(Tool):
    """Puts a plan to the room. It runs only if the plan was approved."""

    spec = ToolSpec(
        "present_plan",
        "Show the user your plan, and wait for their approval or their comments.",
        {
            "type": "object",
            "properties": {"plan": {"type": "string", "description": "All of it, in Markdown."}},
            "required": ["plan"],
        },
    )
    only_looks = True

    def __init__(self, switch: ModeSwitch) -> None:
        self._switch = switch

    def review(self, call: ToolCall) -> ApprovalRequest:
        if not isinstance(plan := call.arguments.get("plan"), str) or not plan.strip():
            raise ToolError("Bad arguments: `plan` must say what you would do.")
        return ask_about_plan(call.id, plan)

    async def run(self, call: ToolCall) -> AsyncGenerator[str, None]:
        self._switch.approve_plan()
        yield "The user has approved the plan, and plan mode is over. Carry it out."
