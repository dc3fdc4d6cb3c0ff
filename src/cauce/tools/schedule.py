"""`schedule`: have a turn start later, or again and again. It always asks."""

from collections.abc import AsyncGenerator

from cauce.core.events import ApprovalRequest
from cauce.core.messages import ToolCall
from cauce.core.requests import WantedSchedule, ask_to_schedule
from cauce.core.tools import Tool
from cauce.tools.arguments import read_arguments, spec_of


class ScheduleTool(Tool):
    """Only puts the request. The gateway, which has the store, adds a schedule that is allowed."""

    spec = spec_of(
        "schedule",
        "Start a turn in this room later or regularly, for a reminder or a routine. Give exactly "
        "one of cron, every, after and at. The user is shown the times, and asked.",
        WantedSchedule,
    )

    def review(self, call: ToolCall) -> ApprovalRequest:
        return ask_to_schedule(call.id, read_arguments(call, WantedSchedule))

    async def run(self, call: ToolCall) -> AsyncGenerator[str, None]:
        yield "It is scheduled. The user can list, pause and remove schedules with /schedule."
