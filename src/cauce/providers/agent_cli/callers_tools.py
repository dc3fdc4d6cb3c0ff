"""The tools of a `CompletionRequest`, which a CLI may call but only the caller runs."""

from collections.abc import AsyncGenerator

from cauce.core.events import Final, RequestWithdrawn
from cauce.core.messages import Message, Part, PreExecutedToolCall, TextPart, ToolCall
from cauce.core.tools import ToolSpec


class CallersTools:
    """The `Tools` of one request. The caller runs them, so the first call ends the CLI's turn."""

    def __init__(self, specs: list[ToolSpec]) -> None:
        self.specs = specs
        self.calls: list[ToolCall] = []

    def claim(self, call: PreExecutedToolCall) -> bool:
        """Keep the call, if it is of one of these tools."""
        if not any(call.name == spec.name for spec in self.specs):
            return False
        self.calls.append(ToolCall(call.id, call.name, call.arguments))
        return True

    async def run(self, call: ToolCall) -> AsyncGenerator[RequestWithdrawn, None]:
        """Runs nothing. The event tells the provider that the CLI now waits for a result."""
        yield RequestWithdrawn(call.id)

    def hand_over(self, final: Final) -> Final:
        if not self.calls:
            return final
        parts: list[Part] = [TextPart(final.content)] if final.content else []
        messages = [Message("assistant", [*parts, *self.calls])]
        return Final(final.content, "tool_calls", final.usage, None, final.metadata, messages)
