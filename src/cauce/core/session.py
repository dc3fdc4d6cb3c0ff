"""The contract between a gateway and whatever runs a conversation's turns.

A session may be on another machine: it never touches the store, and all that crosses this
boundary can be serialised.
"""

from collections.abc import AsyncGenerator, Mapping
from pathlib import Path
from typing import Protocol

import msgspec

from cauce.core.background import Background
from cauce.core.events import SessionEvent
from cauce.core.grants import Grant
from cauce.core.messages import Message
from cauce.core.modes import Mode
from cauce.core.overview import Workplace
from cauce.core.race_steps import RaceStep
from cauce.core.removal import IF_UNUSED, Removal
from cauce.core.settings import BudgetSettings
from cauce.core.work import Comparison, Errand

NOBODY = "Nobody is there to ask, so the answer is no."


class File(msgspec.Struct, frozen=True):
    """A person's attachment, which the session saves before the model is asked."""

    path: str
    """Relative to the working directory."""
    data: bytes


class Changes(msgspec.Struct, frozen=True):
    """What a conversation has changed in its folder."""

    summary: str = ""
    patch: bytes = b""
    altered: tuple[int, ...] = ()
    """The lines of the patch that a worker has masked already."""


class PastTurn(msgspec.Struct, frozen=True):
    """A turn of the history."""

    id: str
    messages: list[Message]
    """The person's message, then what the agent said and did."""


def spoken(history: list[PastTurn]) -> list[PastTurn]:
    """The turns that have messages. A summary has none."""
    return [past for past in history if past.messages]


def last_with_its_follow_ups(history: list[PastTurn], continuing: list[str]) -> list[PastTurn]:
    """The turns that the last message has led to. All but the first are in `continuing`."""
    turns = spoken(history)
    first = max(len(turns) - 1, 0)
    while first and turns[first].id in continuing:
        first -= 1
    return turns[first:]


class Turn(msgspec.Struct, frozen=True):
    """All that a session needs to run one turn."""

    id: str
    message: Message
    history: list[PastTurn] = msgspec.field(default_factory=list)
    state: dict[str, str] = msgspec.field(default_factory=dict)
    """Every `Checkpoint` of this conversation so far, merged."""
    compact: bool = False
    """Summarise the history, and answer nothing."""
    files: list[File] = msgspec.field(default_factory=list)
    allowance_usd: float | None = None
    """What is left of the budgets. With one, a session prices each step; a worker also stops."""
    rejoin: bool = False
    """The turn was begun before a restart. Its events are wanted again, from the first."""
    lasting_grants: list[Grant] = msgspec.field(default_factory=list)
    """What people have allowed this agent in every conversation."""
    errand: Errand | None = None
    """Carry this out, and ask no model. A provider's session is never given one."""
    mode: Mode = msgspec.field(default_factory=Mode)
    typed: str = ""
    """The end of `message`, if a person typed it and it may name one of the agent's commands."""
    background: bool = False
    """Somebody will hear of a task that outlasts the turn, so one may be started."""
    attends: bool = False
    """Serve the background subagents until one ends or a message waits, and answer nothing."""
    race_step: RaceStep | None = None
    """What an errand of the kind `race` is to do."""


class Steer(msgspec.Struct, frozen=True):
    """A person's message for the turn that is running."""

    id: str
    message: Message
    files: list[File] = msgspec.field(default_factory=list)


class OwnCommand(msgspec.Struct, frozen=True):
    """A command of the agent's and not of cauce's, such as a skill."""

    name: str
    description: str


class TerminalSession(msgspec.Struct, frozen=True):
    """A conversation that the owner had with the agent's CLI in a terminal, without cauce."""

    id: str
    title: str
    """One line. It has not been masked."""
    modified: float
    """Seconds since 1970."""
    path: Path


class Adopted(msgspec.Struct, frozen=True):
    """What a new conversation begins with, in order to go on from a `TerminalSession`."""

    turn: PastTurn
    state: dict[str, str]


class Answer(msgspec.Struct, frozen=True):
    """The reply to an `ApprovalRequest`, a `Question` or a `FileSent`."""

    request_id: str
    allowed: bool
    text: str = ""
    """The answer to a question, the reason for a denial or a file's fate. The model reads it."""


class Session(Protocol):
    """Runs the turns of one conversation. Whoever opened it owns it, and closes it."""

    def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        """Run one turn, bounded by the agent's `timeout`, and end with one `Final`.

        Only a failure to start raises. Closing the generator early abandons the turn and ends
        whatever it was running, unless its host `outlives_gateway`.
        """

    async def prepare(self, state: Mapping[str, str]) -> None:
        """Do now what the next turn would begin with. Calling it is optional."""

    async def answer(self, answer: Answer) -> None:
        """Answer a request of the running turn. An unknown or repeated id does nothing."""

    async def interrupt(self) -> None:
        """Make the running turn end soon, as `cancelled`. Does nothing between turns."""

    async def close(self) -> None:
        """Release every process and task. Safe to repeat."""


class HostSession(Session, Protocol):
    """The `Session` that a `Host` opens, around that of its model."""

    @property
    def background(self) -> Background:
        """Its background tasks. Closing the session ends them: see `Background.in_flight`."""

    async def steer(self, steer: Steer) -> None:
        """Offer a message to the running turn. Only a `Steered` event says that it was taken."""

    async def withdraw(self, steer_id: str) -> None:
        """Take an offer back. The turn may have taken it already."""


class Host(Protocol):
    """An agent as a gateway sees it, here or on another machine."""

    @property
    def name(self) -> str: ...

    @property
    def model_names(self) -> list[str]:
        """Those that a person may choose. The first is the default."""

    @property
    def budget(self) -> BudgetSettings: ...

    @property
    def linger_secs(self) -> float:
        """How long an idle session is worth keeping."""

    @property
    def outlives_gateway(self) -> bool:
        """Its turns go on through a restart, and can be rejoined."""

    def streams(self, model: str) -> bool: ...

    def open_session(self, fresh: bool = False) -> HostSession:
        """A `fresh` conversation has had no turn, and may be given a session made ahead."""

    def elsewhere(self, state: Mapping[str, str]) -> str | None:
        """The folder in which the conversation began, if the agent no longer works there."""

    async def workplace(self, state: Mapping[str, str]) -> Workplace: ...

    async def changes(
        self,
        state: Mapping[str, str],
        since: float,
        path: str = "",
        between: Comparison | None = None,
    ) -> Changes:
        """With a `path`, only those of that file or folder. `between` is for a race's attempt."""

    async def own_commands(self, state: Mapping[str, str]) -> list[OwnCommand]: ...

    async def terminal_sessions(self, most: int) -> list[TerminalSession]:
        """Those of its project on this machine, the newest first."""

    async def adopt(self, session: TerminalSession) -> Adopted: ...

    async def release(self, state: Mapping[str, str], removal: Removal = IF_UNUSED) -> list[str]:
        """Tidy up after a conversation. Returns the branches that hold its work."""
