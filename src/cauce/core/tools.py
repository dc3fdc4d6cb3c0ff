"""The contract of a tool that cauce runs, for any model."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from typing import Any, Protocol

import msgspec

from cauce.core.errors import CauceError
from cauce.core.events import ApprovalRequest, SessionEvent
from cauce.core.grants import Grant
from cauce.core.messages import ImagePart, ToolCall, ToolResult
from cauce.core.requests import ask_to_use
from cauce.core.rules import Ruling, Verdict

MAX_RESULT_CHARS = 50_000


class ToolSpec(msgspec.Struct, frozen=True):
    """A tool as the model is told of it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class ToolError(CauceError):
    """The model reads this in place of a result."""


class Denied(ToolError):
    """A rule, a mode or a person has refused the call."""


class Tool(ABC):
    """Something that a model can call. The session that offers it owns it."""

    spec: ToolSpec
    verdict: Verdict = "ask"
    native_too: bool = False
    """A provider that runs tools by itself has its own version of this one."""
    only_looks: bool = False
    """It changes nothing, so plan mode lets it run."""

    def review(self, call: ToolCall) -> ApprovalRequest | None:
        """What a person must allow first, if anything. Raises `ToolError` to refuse."""
        if self.verdict == "allow":
            return None
        ruling = Ruling("ask", (Grant("tool", call.name),))
        return ask_to_use(call.id, call.name, call.arguments, ruling)

    @abstractmethod
    def run(self, call: ToolCall) -> AsyncGenerator[SessionEvent | ImagePart | str, None]:
        """Any events for the turn, any images for the model, and then the result's text."""

    async def close(self) -> None:
        """End whatever its calls have left running in one conversation."""
        return None


class Tools(Protocol):
    """A conversation's tools, as a session sees them."""

    specs: list[ToolSpec]

    def run(self, call: ToolCall) -> AsyncGenerator[SessionEvent | ToolResult, None]:
        """Check the call, ask if need be, and run it. Ends with a result, whatever goes wrong.

        The caller passes the events on, and stops its clocks while a request is open.
        """
