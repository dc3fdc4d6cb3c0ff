"""What a chat command is given, and what it may answer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from cauce.core.background import Ended
from cauce.core.events import FileSent, Receipt
from cauce.core.incoming import Address, Incoming
from cauce.core.messages import Message
from cauce.core.work import Errand
from cauce.delivery.reply import Reply
from cauce.gateway.context import ChannelContext
from cauce.gateway.conversation import Conversation
from cauce.gateway.current import CurrentConversation
from cauce.gateway.remarks import Remark
from cauce.gateway.turn import ActiveTurn
from cauce.store.database import Change
from cauce.store.inbox import Job


class TaskView(Protocol):
    """A room's `FollowUps`, as its commands and its responders see them."""

    async def tell_of_lost(self, conversation: Conversation) -> None: ...

    async def account_for(self, conversation: Conversation, ended: list[Ended]) -> str: ...


class RoomView(Protocol):
    """A room, as its commands and its responders see it."""

    context: ChannelContext
    address: Address
    place: Address
    current: CurrentConversation

    @property
    def follow_ups(self) -> TaskView: ...

    @property
    def turn(self) -> ActiveTurn | None: ...

    @property
    def activity(self) -> str: ...

    def reply(self, job: Job | None = None, conversation: Conversation | None = None) -> Reply: ...

    def remark(self, text: str) -> Remark: ...

    def take_back(self, remark: Remark) -> None: ...

    def joined(self, steer_id: str) -> Change | None: ...

    async def conversation(self) -> Conversation: ...


@dataclass(frozen=True)
class Invocation:
    """One use of a command."""

    room: RoomView
    message: Incoming
    argument: str
    is_rerun: bool
    """It began a turn before a restart, so all that comes before the turn is done."""

    @property
    def by_approver(self) -> bool:
        settings = self.room.context.settings
        return settings.is_approver(self.message.sender)

    @property
    def by_owner(self) -> bool:
        """The owner is the first of `allow_from`, as `cauce init` writes it."""
        settings = self.room.context.settings
        first = [each.strip().casefold() for each in settings.allow_from[:1]]
        return self.by_approver and self.message.sender.casefold() in first


@dataclass(frozen=True)
class StartTurn:
    """A command's answer that is a turn: for a text as if it were typed, or a ready message."""

    message: str | Message
    notice: str = ""
    """What the reply begins with."""
    typed: str = ""
    """`Turn.typed`, for a ready message. For a text, the responder works it out."""
    errand: Errand | None = None
    """Carried out in place of the message, which is then empty."""
    attends: bool = False
    """As `Turn.attends`."""


@dataclass(frozen=True)
class StartRace:
    """A command's answer that is a race: an attempt at the task for each of these agents."""

    agents: list[str]
    task: str


@dataclass(frozen=True)
class Report:
    """A command's answer that shows the agent's work, and so may hold its secrets."""

    text: str
    file: FileSent | None = None
    heading: str = ""
    answer: str = ""
    """A model's words, which stand between the heading and the text."""
    receipt: Receipt | None = None


@dataclass(frozen=True)
class Command:
    """A row of `COMMANDS`. A handler that returns text has answered, in Markdown.

    An `Errand` is for the conversation's session to carry out.
    """

    name: str
    help: str
    handler: Callable[[Invocation], Awaitable[str | Report | StartTurn | StartRace | Errand]]
    waits: bool = True
    """False if it changes nothing, and so need not wait for the running turn."""
    argument: str = ""
    """What may follow its name."""
    for_approvers: bool = False
    read_only_when_bare: bool = False
    """With no argument it changes nothing, and so does not wait."""
    is_a_message: bool = False
    """It only carries its argument to the model, as `/steer` and `/queue` do."""
    refused_while_attempts_wait: bool = False
    """It acts on the work or the history, which must stay as they are until a race is decided."""

    def must_wait(self, argument: str) -> bool:
        if self.read_only_when_bare and not argument:
            return False
        return self.waits
