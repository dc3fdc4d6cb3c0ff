"""The contract of a chat platform.

A channel declares its limits, renders Markdown and offers a few verbs. Each verb makes one
attempt and raises a `ChannelError`; cadence, splitting, retries and order belong to delivery.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NewType, Protocol

from cauce.core.errors import ChannelError
from cauce.core.incoming import Address, Attachment, Edit, Incoming, Quote
from cauce.core.settings import ChannelSettings, StreamMode

Cleared = NewType("Cleared", str)
"""Markdown that has passed the output policy. Only `cauce.output` makes one."""

Form = Literal["", "approval", "plan", "question", "multiple choice", "receipt", "race"]
"""What a message of cauce's own is. It is empty for an answer, so a model cannot claim one."""

MAX_FILE_BYTES = 20 * 1024 * 1024
"""For a file on its way in or out. It is also the most that Telegram lets a bot download."""


@dataclass(frozen=True)
class MenuEntry:
    """A chat command, as a platform's menu lists it."""

    name: str
    help: str
    argument: str = ""
    """What may follow its name."""


@dataclass(frozen=True)
class Press:
    """A person picked a `Choice` under a prompt, by button or by reaction."""

    room: str
    sender: str
    message_id: str
    key: str
    sender_name: str = ""
    id: str = ""
    """The platform's id, if it may deliver the press again."""
    sent_at: float | None = None


@dataclass(frozen=True)
class Post:
    """One write to the platform."""

    address: Address
    text: Cleared
    key: str
    """For the platform's idempotency key. A retry repeats it; another text never does."""
    plain: bool = False
    """Send the text as it is, because its rendered form was refused."""
    needs_replies: bool = False
    """It belongs to the conversation of a firing, with which only a reply to it goes on."""
    form: Form = ""


@dataclass(frozen=True)
class Choice:
    """One way to answer a prompt, or a command under a receipt."""

    key: str
    """What a person types to pick it. That of a command begins with a slash."""
    label: Cleared
    emoji: str = ""
    """The reaction that picks it, where there are no buttons."""


@dataclass(frozen=True)
class ClearedFile:
    """A file that has passed the output policy. Only `cauce.output` makes one."""

    name: Cleared
    media_type: str
    data: bytes
    altered: tuple[int, ...] = ()
    """The lines in which it differs from the original."""


class Inbox(Protocol):
    """The gateway, as a channel sees it."""

    @property
    def commands(self) -> Sequence[MenuEntry]: ...

    def ready(self) -> None:
        """The channel is connected and listening."""

    def admits(self, sender: str) -> bool: ...

    async def receive(self, message: Incoming) -> None:
        """Store a message, or refuse its sender. Only then may the channel acknowledge it."""

    async def edit(self, edit: Edit) -> None:
        """A message that still waits is run as edited. One that cauce never had is ignored."""

    async def delete(self, room: str, message_id: str) -> None:
        """A message that still waits is not run. One that cauce never had is ignored."""

    async def press(self, press: Press) -> bool:
        """Returns whether it was taken: by a prompt that was still open, or by a receipt."""

    def stirring(self, address: Address, sender: str) -> None:
        """The person is typing."""

    async def settled(self, address: Address) -> bool:
        """Wait until it is the person's move. True if a prompt awaits their answer."""

    async def recall(self, key: str) -> str | None:
        """A value that this channel stored, such as its cursor."""

    async def remember(self, key: str, value: str) -> None: ...


class Draft(ABC):
    """A message that is still being written. Each call carries its whole text."""

    id: str | None = None
    """The platform's id, once there is a message that outlasts this process."""
    append_only: bool = False
    """Updates are cheapest if each extends the last, so their code blocks are left open."""
    refresh_secs: float | None = None
    """It fades unless it is written again this often."""
    lifetime_secs: float | None = None
    """It takes no more updates after this long, so the reply goes on in another."""

    @abstractmethod
    async def update(self, post: Post) -> None: ...

    @abstractmethod
    async def finish(self, post: Post) -> None:
        """Leave this text for good. It may be the first call, and need not be the last."""

    @abstractmethod
    async def discard(self) -> None: ...


class Channel(ABC):
    """One account on a chat platform. Its gateway owns it: it runs it, and closes it."""

    settings: ChannelSettings
    name: str
    """Tells this account from all others, and stays the same across restarts."""
    message_unit: Literal["paragraph", "narration"] = "paragraph"
    """What `multi_message` puts in one message."""
    remote: bool = True
    """False if edits cost nothing and there is no phone to notify."""
    shows_steps: bool = False
    """It can fold text away, so it is also given each tool's input and output, and the cost."""
    has_forms: bool = False
    """It lays out each `Post.form` with its buttons, so a receipt need not list its commands."""
    typing_secs: float = 4.0
    """How often the typing sign must be renewed."""
    durable: bool = True
    """False if a message means nothing once the process has ended."""
    lists_rooms: bool = False
    """cauce itself lists its rooms, and leaves out those that belong to another folder."""
    clock_ahead_secs: float = 0.0
    """How far this machine's clock is ahead of the platform's, as last seen."""

    @property
    def stream_mode(self) -> StreamMode:
        """The configured one, if the channel is capable of it."""
        able = {
            "partial": self.supports_draft_updates,
            "multi_message": self.supports_multi_message_streaming,
        }
        return self.settings.mode if able.get(self.settings.mode) else "off"

    @property
    def supports_draft_updates(self) -> bool:
        return self.settings.offers("partial")

    @property
    def supports_multi_message_streaming(self) -> bool:
        return self.settings.offers("multi_message")

    def edit_interval(self, address: Address) -> float:
        """The least time between two updates of a draft, in seconds."""
        return self.settings.draft_update_interval_ms / 1000

    @abstractmethod
    async def run(self, inbox: Inbox) -> None:
        """Connect, and feed `inbox` until cancelled.

        After `Unreachable` or `RateLimited` it is called again, with backoff. Any other
        `ChannelError` is for what only a person can mend, such as a bad token.
        """

    @abstractmethod
    def fits(self, address: Address, text: Cleared) -> bool:
        """Whether the text, rendered, fits in one message and in an edit of one."""

    @abstractmethod
    async def send(self, post: Post) -> str:
        """Send a new message and return its id."""

    @abstractmethod
    def open_draft(self, address: Address, message_id: str | None = None) -> Draft:
        """A draft that shows nothing until its first call, or one that takes over a message.

        Writing to a prompt removes its buttons.
        """

    async def ask(self, post: Post, choices: list[Choice]) -> str:
        """Send a prompt. Its text already says how to answer by typing."""
        return await self.send(post)

    def came_after(self, message: Incoming, prompt_id: str) -> bool | None:
        """Whether the message follows that prompt in the platform's own order.

        None if the channel cannot tell. Then this machine's clock decides.
        """
        return None

    async def offer(self, address: Address, message_id: str, choice: Choice) -> None:
        """Where a prompt has no buttons, put a reaction under it to be tapped."""
        return None

    async def typing(self, address: Address, active: bool) -> None:
        """Show or hide the typing sign. Called again every few seconds while a turn runs."""
        return None

    async def thread_before(self, message: Incoming) -> list[Quote]:
        """What stands before the message in its thread, by anyone, the oldest first.

        That is the thread's root, and the last `MAX_THREAD_MESSAGES` of the rest.
        """
        return []

    async def download(self, attachment: Attachment) -> bytes:
        """Raises if it turns out to be over `MAX_FILE_BYTES`."""
        raise ChannelError("this channel carries no files")

    async def send_file(self, address: Address, file: ClearedFile, key: str) -> None:
        raise ChannelError("this channel carries no files")

    async def check(self) -> str:
        """Try the credentials, changing nothing, and return the account's name."""
        return self.name

    async def close(self) -> None:
        return None


class Editor(Protocol):
    """What an `EditedMessage` needs of its channel."""

    async def send(self, post: Post) -> str: ...

    async def edit(self, message_id: str, post: Post) -> None: ...

    async def delete(self, address: Address, message_id: str) -> None: ...


class EditedMessage(Draft):
    """The usual `Draft`: an ordinary message, edited in place."""

    def __init__(self, editor: Editor, address: Address, message_id: str | None = None) -> None:
        self.id = message_id
        self._editor = editor
        self._address = address
        self._shown: str | None = None

    async def update(self, post: Post) -> None:
        if post.text == self._shown:
            return
        self._shown = None  # A failed call may still have taken effect.
        if self.id is None:
            self.id = await self._editor.send(post)
        else:
            await self._editor.edit(self.id, post)
        self._shown = post.text

    async def finish(self, post: Post) -> None:
        await self.update(post)

    async def discard(self) -> None:
        if self.id is not None:
            await self._editor.delete(self._address, self.id)
            self.id = self._shown = None
