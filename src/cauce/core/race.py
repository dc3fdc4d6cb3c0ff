"""A race: several attempts at one task, of which a person keeps one.

These types are stored as JSON, so their field names are part of the store's format.
"""

from typing import Literal

import msgspec

from cauce.core.events import FinishReason, Usage
from cauce.core.race_steps import CheckResult, Measures, TestChange
from cauce.core.removal import Removal

MAX_ATTEMPTS = 5
ORIGINAL = 0
"""In place of an attempt's number: the tests as they were when the race began."""

Ending = FinishReason | Literal["interrupted"]
"""It is `interrupted` if cauce ended first."""


_ID_PREFIX = "race-"


def new_race_id(token: str) -> str:
    return f"{_ID_PREFIX}{token}"


def is_race_id(text: str) -> bool:
    """A job and a receipt name a race where they would name a turn."""
    return text.startswith(_ID_PREFIX)


class Attempt(msgspec.Struct):
    """What is known of one attempt. Its turn and its state are in a conversation of its own."""

    number: int
    """From 1, in the order named."""
    agent: str
    conversation: str
    before: str = ""
    """The tree that its folder began with. Empty until it has one."""
    unrecorded: list[str] = []
    """The paths that its folder began with, and that are not in that tree."""
    turn: str = ""
    """Empty until it is given the task."""
    ending: Ending | None = None
    error: str = ""
    spent: Usage = msgspec.field(default_factory=Usage)
    seconds: float | None = None
    plan_approved: bool = False
    measures: Measures | None = None
    against: dict[int, CheckResult] = {}
    """Its code against the tests of each other attempt, and against the `ORIGINAL` ones."""
    is_disturbed: bool = False
    """Its folder may hold other tests than its own."""
    open_prompts: dict[int, bytes] = {}
    """As the outbox stores them, by their place in a reply, so that a restart can close them."""

    @property
    def has_finished(self) -> bool:
        return self.ending == "stop" and self.measures is not None

    @property
    def has_changes(self) -> bool:
        return self.measures is not None and self.measures.files > 0

    @property
    def can_be_picked(self) -> bool:
        """One that was cut short has work to go on with."""
        return self.has_finished or self.has_changes

    @property
    def check(self) -> CheckResult:
        return (self.measures and self.measures.check) or "not run"

    @property
    def warnings(self) -> list[str]:
        return self.measures.warnings if self.measures else []

    @property
    def tests(self) -> TestChange:
        return self.measures.tests if self.measures else TestChange.NONE


class Leftover(msgspec.Struct, frozen=True):
    """A folder, with its HOME and its session, that a closed race has yet to remove."""

    agent: str
    state: dict[str, str]
    removal: Removal


class Race(msgspec.Struct):
    """A race's record. It is open from `/race` until an attempt is picked or all are discarded."""

    id: str
    conversation: str
    agent: str
    """That of the conversation, when the race began."""
    message: str
    """The id of the message that began it."""
    title: str
    """The start of the task, masked."""
    attempts: list[Attempt]
    start: str = ""
    """The commit that has the conversation's work as it was copied."""
    notices: list[str] = []
    has_ended: bool = False
    """None of its attempts runs."""
    discard_asked_by: str = ""
    """The id of a message that asked, while it ran, to discard it."""
    closed_by: str = ""
    """The id of the message that picked or discarded."""
    picked: int | None = None
    report: str = ""
    """What that did, so that a restart can say it without doing it again."""
    leftovers: list[Leftover] = []

    @property
    def is_open(self) -> bool:
        return not self.closed_by

    def numbered(self, typed: str) -> Attempt | None:
        number = typed.strip().lstrip("#").rstrip(".")
        return next((each for each in self.attempts if str(each.number) == number), None)
