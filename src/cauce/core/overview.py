"""What a channel that lists its own rooms, as the web page does, may ask of its gateway."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

import msgspec

Activity = Literal["", "working", "waiting", "failed"]
"""`waiting` is for a person's answer. `failed` is said of a room's latest turn."""


class RoomSummary(msgspec.Struct, frozen=True):
    """A room, as the channel's own messages describe it."""

    id: str
    name: str
    """The one that a person or a trigger gave it. Empty if neither has."""
    opening: str
    """The start of its first message."""
    last_message_at: float
    is_unread: bool = False


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """One conversation of the list. Its title is masked."""

    room: str
    title: str
    at: float
    agent: str
    turns: int = 0
    activity: Activity = ""
    unread: bool = False
    earlier_id: str = msgspec.field(default="", name="earlier")
    """The conversation's id, if its room has since gone on with another."""


class Workplace(msgspec.Struct, frozen=True):
    """Where a conversation works, or will. What is not known yet is empty or None."""

    folder: str = ""
    branch: str = ""
    is_sandboxed: bool | None = None


class Heading(msgspec.Struct, frozen=True):
    """What a room's next message would meet."""

    agent: str
    model: str
    mode: str
    workplace: Workplace


class FileDiff(msgspec.Struct, frozen=True):
    """One file's part of a patch."""

    path: str
    facts: list[str]
    """In git's words, such as "new file"."""
    hunks: str


class Diff(msgspec.Struct, frozen=True):
    """A change, after the hook and redaction."""

    notes: list[str] = []
    """The totals, and what git could not compare."""
    files: list[FileDiff] = []
    receipt: str = ""
    """The id of the message whose buttons act on this work. Empty if there is none."""
    conversation: str = ""
    """Its id, if a message can still reach it. None reaches an attempt or an earlier one."""


class Overview(Protocol):
    """All the rooms of one channel. A method that is refused raises a `CauceError`."""

    @property
    def agents(self) -> list[str]:
        """Those that a room may choose. The first answers until it does."""

    @property
    def working(self) -> list[str]:
        """The rooms in which a turn runs, and waits for nobody."""

    def follow(self, on_activity: Callable[[str], None]) -> None:
        """It is told of each room whose activity may have changed."""

    async def rooms_elsewhere(self) -> set[str]:
        """Those that belong to a folder in which no agent here works."""

    async def entries(self, rooms: Sequence[RoomSummary]) -> list[Entry]:
        """Each room's conversation, followed by its earlier ones."""

    async def heading(self, room: str, agent: str = "") -> Heading:
        """`agent` is one that a person means to choose there."""

    async def agent_in(self, room: str) -> str:
        """The name of the one that `/agent` has chosen there, or else of the first."""

    async def choose_agent(self, room: str, agent: str) -> None:
        """For a room that has had no message."""

    async def diff(self, room: str, receipt: str = "", attempt: str = "") -> Diff:
        """What `/diff` shows: of the room's conversation, or of the one that gave `receipt`.

        With the number of an `attempt`, `receipt` is the table of its race.
        """

    async def delete(self, room: str) -> list[str]:
        """All of its conversations. Returns the branches that still hold their work."""

    async def redact(self, text: str, cut_short: bool = False) -> str:
        """For a person's own text, where it is shown outside its conversation."""
