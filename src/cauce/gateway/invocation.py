"""What a chat command is given, and what it may answer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from cauce.core.channel import Address
from cauce.core.events import FileSent
from cauce.core.messages import Message
from cauce.core.work import Errand, Seen
from cauce.gateway.context import ChannelContext
from cauce.gateway.conversation import Conversation


class RoomView(Protocol):
    """A room, as its commands and its responders see it."""

    context: ChannelContext
    address: Address

    @property
    def activity(self) -> str: ...

    def remark(self, text: str) -> None: ...

    async def conversation(self) -> Conversation: ...

    async def end_conversation(self) -> list[str]: ...


@dataclass(frozen=True)
class Invocation:
    """One use of a command."""

    room: RoomView
    argument: str
    again: bool
    """It began a turn before a restart, so all that comes before the turn is done."""
    seen: Seen | None = None
    """What the receipt was about, if it came by a button."""


@dataclass(frozen=True)
class StartTurn:
    """A command's answer that is a turn: for a text as if it were typed, or a ready message."""

    message: str | Message


@dataclass(frozen=True)
class Report:
    """A command's answer that shows the agent's work, and so may hold its secrets."""

    text: str
    file: FileSent | None = None


@dataclass(frozen=True)
class Command:
    """A row of `COMMANDS`. A handler that returns text has answered, in Markdown.

    An `Errand` is for the conversation's session to carry out.
    """

    name: str
    help: str
    handler: Callable[[Invocation], Awaitable[str | Report | StartTurn | Errand]]
    waits: bool = True
    """False if it changes nothing, and so need not wait for the running turn."""
    argument: str = ""
    """What may follow its name."""
    for_approvers: bool = False
