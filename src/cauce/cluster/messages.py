"""What a gateway and a worker say to each other. Any change here needs a new `VERSION`."""

import hashlib

import msgspec

from cauce.core.events import SessionEvent
from cauce.core.removal import IF_UNUSED, Removal
from cauce.core.session import Answer, Changes, OwnCommand, Steer, Turn
from cauce.core.work import Comparison

VERSION = "6"
BATCH_ID = "Nats-Msg-Id"
"""The header that has a batch's turn, a dot and its number. By it NATS drops a second copy."""

HEARTBEAT_SECS = 1.0
LEASE_SECS = 10.0
"""A worker that is cut off for longer stops its turns."""
EXPIRY_SECS = 12.0
"""Its presence lasts a little longer, so that it has stopped before anyone takes its place."""


class Presence(msgspec.Struct, frozen=True):
    """A worker's lease, which it renews with each heartbeat. Every `Ack` carries it too."""

    worker: str
    """Stays with its state folder, and so with its worktrees."""
    life: str
    """Differs after a restart, which no turn survives."""
    labels: list[str]
    running: int
    capacity: int
    draining: bool


class Order(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """A gateway's request about one session. The name of each subclass is its tag on the wire."""

    agent: str
    session: str


class Place(Order, frozen=True):
    """To a queue group or a worker. Who takes it reserves a slot for a moment, and runs nothing."""


class Start(Order, frozen=True):
    """May be repeated: a worker runs a turn once, and only in the `life` that was asked for."""

    life: str
    turn: Turn


class Respond(Order, frozen=True):
    """Answers a request of the running turn."""

    answer: Answer


class Join(Order, frozen=True):
    """Offers a message to that turn, if it is the one that runs. May be repeated."""

    turn: str
    steer: Steer


class Withdraw(Order, frozen=True):
    """Takes the offer of a `Join` back. May be repeated."""

    turn: str
    steer_id: str


class Interrupt(Order, frozen=True):
    """Stops a turn, also one whose `Start` is still on its way."""

    turn: str


class Prepare(Order, frozen=True):
    """Warms the session up, as a message is probably coming."""

    state: dict[str, str]


class Diff(Order, frozen=True):
    """Asks what the conversation has changed."""

    state: dict[str, str]
    since: float
    path: str = ""
    between: Comparison | None = None


class ListCommands(Order, frozen=True):
    """Asks for the agent's own commands."""

    state: dict[str, str]


class Release(Order, frozen=True):
    """Ends the conversation, and asks for the branches that hold its work."""

    state: dict[str, str]
    removal: Removal = IF_UNUSED


AnyOrder = (
    Place | Start | Respond | Join | Withdraw | Interrupt | Prepare | Diff | ListCommands | Release
)


class Ack(msgspec.Struct, frozen=True, omit_defaults=True):
    """A worker's reply to an order."""

    presence: Presence
    taken: bool = True
    """For `Interrupt`: the turn was begun here."""
    ended: bool = False
    """For `Start`: the turn is over, and all of its events are in the stream."""
    error: str = ""
    changes: Changes | None = None
    branches: list[str] = msgspec.field(default_factory=list)
    commands: list[OwnCommand] = msgspec.field(default_factory=list)


class Batch(msgspec.Struct, frozen=True):
    """Events of one turn, as one message in the stream."""

    number: int
    """From 1, in each turn."""
    events: list[SessionEvent]


def group_of(label: str, agent: str) -> str:
    """An agent's name may hold characters that a subject cannot."""
    return f"{label.lower()}.{hashlib.sha256(agent.casefold().encode()).hexdigest()[:12]}"
