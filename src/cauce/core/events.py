"""What a provider's stream and a session's turn are made of.

A stream ends in exactly one `Final`. Every event can be serialised as JSON and read back.
"""

from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from cauce.core.grants import Grant
from cauce.core.messages import (
    Message,
    PreExecutedToolCall,
    PreExecutedToolResult,
    Tagged,
    ToolCall,
)
from cauce.core.race_steps import Finding
from cauce.core.work import Seen

FinishReason = Literal[
    "stop", "tool_calls", "max_turns", "max_tokens", "timeout", "cancelled", "error"
]
"""`tool_calls` ends a provider's stream that awaits results. It never ends a session's turn."""
Fault = Literal["down", "context"]
"""An error that another model might not have, or that a shorter history might not."""


class TextDelta(Tagged, frozen=True, tag="text_delta"):
    """More of the answer, or more of the reasoning behind it."""

    text: str = ""
    reasoning: str = ""


class Retract(Tagged, frozen=True, tag="retract"):
    """Withdraws the last `chars` code points of text and the last `reasoning_chars` of reasoning.

    It never reaches back past a pre-executed tool or a `Notice`.
    """

    chars: int
    reasoning_chars: int = 0
    calls: int = 0
    """This many of the last `ToolCall`s go too, and must not run."""


class Usage(Tagged, frozen=True, tag="usage"):
    """Tokens spent. As an event it is an increment; in a `Final` it is the total."""

    input: int = 0
    """Every input token, those read from or written to a cache included."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost_usd: float = 0.0
    """Of the tokens whose price is known."""
    unpriced: int = 0
    """Tokens that were looked up and have no known price."""
    estimated: int = 0
    """Tokens that are in `cost_usd` at the price of a similar model."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.cost_usd + other.cost_usd,
            self.unpriced + other.unpriced,
            self.estimated + other.estimated,
        )


class Notice(Tagged, frozen=True, tag="notice"):
    """A line from cauce, not from the model, that the reader should see."""

    text: str


class Receipt(Notice, frozen=True, tag="receipt"):
    """What cauce has measured of the work. A room gets it last, in a message of its own."""

    output: str = ""
    """Of a check that failed. Its end is shown, once it is masked."""
    commands: tuple[str, ...] = ()
    """Those that are offered as buttons, without their slash."""
    seen: Seen | None = None


class ContextFill(msgspec.Struct, frozen=True):
    """How much of the model's context a conversation takes up."""

    tokens: int
    window: int | None = None
    """How many fit, if that is known."""


class Final(Tagged, frozen=True, tag="final"):
    """The last event of a stream or a turn: how it ended, and what to remember of it."""

    content: str = ""
    """The closing answer, without the narration before tool calls. Partial after a failure."""
    finish_reason: FinishReason = "stop"
    usage: Usage = msgspec.field(default_factory=Usage)
    error: str | None = None
    """Cause and remedy, when `finish_reason` is `error`."""
    metadata: dict[str, Any] = msgspec.field(default_factory=dict)
    messages: list[Message] = msgspec.field(default_factory=list)
    """What to add to the history. Empty means: `content`, as one assistant message."""
    fault: Fault | None = None
    context: ContextFill | None = None
    """At the turn's last request."""
    limit_ends: float | None = None
    """If a usage limit ended the turn: when it lifts, in seconds since 1970."""

    @property
    def record(self) -> list[Message]:
        return self.messages or ([Message("assistant", self.content)] if self.content else [])


class ApprovalRequest(Tagged, frozen=True, tag="approval_request"):
    """A tool waits for a person's yes or no."""

    id: str
    tool: str
    title: str
    """One line of plain text: what the agent wants to do."""
    detail: str
    """The whole command, change or arguments, never shortened."""
    language: str = ""
    grants: list[Grant] = msgspec.field(default_factory=list)
    """What "allow for this conversation" would give. Empty if that is not offered."""
    reason: str = ""
    """Why it is asked whatever the rules and grants say."""
    call: str = ""
    """The id of the `PreExecutedToolCall` that waits for the answer, where that is known."""
    lasting: bool = False
    """Its grants may also be given to the agent, for all conversations from now on."""
    project: str = ""
    """The folder or repository that they would then hold for, if not the one that they name."""

    @property
    def lasting_grants(self) -> list[Grant]:
        if not self.lasting:
            return []
        return [replace(each, folder=self.project or each.folder) for each in self.grants]


class Option(msgspec.Struct, frozen=True):
    """One of the answers that a `Question` offers."""

    label: str
    description: str = ""


class Question(Tagged, frozen=True, tag="question"):
    """The model waits for a person to pick an option or to write an answer."""

    id: str
    text: str
    options: list[Option]
    multiple: bool = False


class RequestWithdrawn(Tagged, frozen=True, tag="request_withdrawn"):
    """An `ApprovalRequest` or a `Question` no longer needs its answer."""

    id: str


class FileSent(Tagged, frozen=True, tag="file"):
    """The agent gives the person a file, and waits for an `Answer` that says what became of it."""

    name: str
    data: bytes
    id: str = ""
    altered: tuple[int, ...] = ()
    """The lines that a worker has masked already."""


class Steered(Tagged, frozen=True, tag="steered"):
    """The turn has taken in a message that was offered to it."""

    id: str
    message: Message


class ChecklistItem(msgspec.Struct, frozen=True):
    """One thing that the agent means to do."""

    text: str
    status: Literal["pending", "in_progress", "completed"] = "pending"

    @classmethod
    def of(cls, text: str, status: str) -> "ChecklistItem":
        """A status that is not known counts as pending."""
        if status == "in_progress":
            return cls(text, "in_progress")
        return cls(text, "completed" if status == "completed" else "pending")


class Checklist(Tagged, frozen=True, tag="checklist"):
    """The agent's whole list of things to do. It takes the place of any earlier one."""

    items: list[ChecklistItem]


CHECKLIST_TOOL = "TodoWrite"
"""Its calls are shown only as the `Checklist` that follows their result."""


class Checkpoint(Tagged, frozen=True, tag="checkpoint"):
    """Values that the session wants back in `Turn.state`. They are merged over earlier ones."""

    state: dict[str, str]


class Found(Tagged, frozen=True, tag="found"):
    """What came of a step of a race. It is for the gateway, and is never shown."""

    finding: Finding


StreamEvent = (
    TextDelta
    | Retract
    | ToolCall
    | PreExecutedToolCall
    | PreExecutedToolResult
    | Usage
    | Notice
    | Final
)

Request = ApprovalRequest | Question

SessionEvent = (
    StreamEvent
    | Request
    | RequestWithdrawn
    | FileSent
    | Checkpoint
    | Receipt
    | Checklist
    | Steered
    | Found
)
"""A session runs every tool itself, so it reports them as pre-executed and sends no `ToolCall`."""
