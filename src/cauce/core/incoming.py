"""What a person sends, in the same terms on every platform.

A channel says what came, and the gateway decides what the model is given. An `Incoming` is stored
as JSON while it waits, so these field names are part of the store's format.
"""

from dataclasses import dataclass
from typing import Literal

import msgspec

from cauce.core.background import TaskNews
from cauce.core.work import Seen

MAX_THREAD_MESSAGES = 50
"""How far back a thread is read."""
MAX_GAP_SECS = 5.0
"""Between two pieces of one act of sending, by the platform's clock."""
QUESTION_SECS = 60.0
"""How long a person in a group may take to type the question about a file that they have sent."""


class Address(msgspec.Struct, frozen=True):
    """Where a conversation lives."""

    room: str
    thread: str = ""
    firing: str = ""
    """The id of a firing that has a conversation of its own there. No channel is given one.

    It is the origin of its trigger, a space and a random part.
    """

    @property
    def trigger(self) -> str:
        """As in `webhook ci`. Empty for the room's own conversation."""
        return self.firing.rpartition(" ")[0]

    @property
    def place(self) -> "Address":
        """The room and the thread alone, which is all that the platform knows."""
        return Address(self.room, self.thread)


class Attachment(msgspec.Struct, frozen=True):
    """A file that is still on the platform. Its name, type and size are the sender's claims."""

    name: str
    media_type: str
    size: int
    ref: str
    """What the channel needs to download it."""
    voice: bool = False
    """The platform says that it was recorded as a voice note."""


class Quote(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Another message that comes with a person's own. It is never a command or an answer."""

    kind: Literal["reply", "forward", "thread"]
    """It is replied to, is forwarded, or stands earlier in the thread."""
    text: str
    id: str = ""
    """As in `Incoming`. Empty if it stands in another room."""
    sender: str = ""
    """As in `Incoming`. Empty unless the platform vouches for who wrote it."""
    sender_name: str = ""
    own: bool = False
    """The agent itself wrote it."""
    attachments: list[Attachment] = msgspec.field(default_factory=list)


class Firing(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a trigger adds to the message that it submits."""

    heading: str
    """Markdown that tells the room what started the turn."""
    fired_at: float
    """Seconds since 1970."""
    late_secs: float = 0.0
    """How long after its time it fired. Zero if it was on time."""
    data: str = ""
    """What came with it, such as a webhook's payload. The model is given it as quoted material."""
    may_be_quiet: bool = True
    """The agent may find nothing to report, and then nothing is posted."""


class Incoming(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A person's new message. Edits, bots and the agent's own messages never get this far."""

    id: str
    """The platform's id, unique in the room and the same when the message is delivered again."""
    address: Address
    sender: str
    """The stable id that `allow_from` lists."""
    text: str
    """The sender's own words, without the mention of the bot that may have opened them.

    A link behind words is written `[words](address)`. What is neither words nor a file is
    described in brackets, as in `[Location: 40.4, -3.7]`.
    """
    addressed: bool = True
    """False in a larger room, unless the message mentions the bot or replies to it."""
    sender_name: str = ""
    shown_as: str = ""
    """What a prompt that it answers calls the sender, if not by name. The model is not told."""
    quoted: str = ""
    """Short for a `Quote` of a reply that has only text, and no known author."""
    reply_to: str = ""
    """The id of the message that this one replies to."""
    reply_is_implied: bool = False
    """The person did not choose `reply_to`. It is only the prompt that they could see."""
    attachments: list[Attachment] = msgspec.field(default_factory=list)
    quotes: list[Quote] = msgspec.field(default_factory=list)
    """What it replies to, and what it forwards."""
    unread: list[str] = msgspec.field(default_factory=list)
    """What the channel could not read of it, each as in "a story". The sender is told."""
    more_may_follow: bool = False
    """It looks like one piece of several, as a photo of an album or the start of a long paste.

    The gateway expects as much of a file or a forward that comes with no words.
    """
    sent_at: float | None = None
    """Seconds since 1970, by the platform's clock."""
    overheard: bool = False
    """It is `addressed` only by where it stands, such as a thread that the bot follows.

    It may be meant for a colleague, so it answers no prompt.
    """
    private: bool = False
    """Nobody but its sender and the bot can read the room."""
    origin: str = ""
    """What submitted it, if no person did. It is then neither a command nor an answer."""
    seen: Seen | None = None
    """Set by the gateway, for a command that came by a button of a receipt."""
    not_before: float | None = None
    """Set by the gateway, for a command that is to be carried out at that time."""
    pieces: "list[Incoming]" = msgspec.field(default_factory=list)
    """Set by the gateway: the messages after this one that were sent in the same act."""
    revision: int = 0
    """Set by the gateway: how often it has changed while it waited."""
    firing: Firing | None = None
    """Set by the gateway, if a trigger submitted it."""
    home: Address | None = None
    """Set by the gateway, if it belongs to the conversation of a firing."""
    is_announcement: bool = False
    """Set by the gateway, for a text that is only to be posted."""
    task_news: TaskNews | None = None
    """Set by the gateway, if background tasks gave rise to it. Its `text` is then for the room."""

    @property
    def conversation(self) -> Address:
        """Where its conversation lives. The answer goes to `address`."""
        return self.home or self.address

    @property
    def chosen_reply_to(self) -> str:
        return "" if self.reply_is_implied else self.reply_to

    @property
    def forwards(self) -> list[Quote]:
        return [quote for quote in self.quotes if quote.kind == "forward"]

    @property
    def lacks_words(self) -> bool:
        """It is a file or a forward, with nothing said about it."""
        has_files = any(not file.voice for file in self.attachments)
        return not self.text.strip() and (has_files or bool(self.forwards))

    @property
    def looks_unfinished(self) -> bool:
        """Another piece may follow. That is never so of a lone text."""
        return self.more_may_follow or self.lacks_words


@dataclass(frozen=True)
class Edit:
    """A person has changed a message, which may still be waiting."""

    room: str
    message_id: str
    sender: str
    """Who made the change. It counts only if they wrote the message."""
    text: str
    """All of it, in the form of `Incoming.text`."""
    attachments: list[Attachment] | None = None
    """None if the platform cannot change them."""
    forwards: list[Quote] | None = None
    """Likewise."""
