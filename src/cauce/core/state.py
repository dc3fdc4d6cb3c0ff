"""What is kept about a conversation between its turns.

It is stored, and handed to sessions, as a mapping of text to text. Each key here gives one entry
its type. The names are part of the store's format, and an empty value counts as a missing one.
"""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Generic, Self, TypeVar

import msgspec

from cauce.core.background import Task
from cauce.core.grants import Grant
from cauce.core.work import Errand, TurnSnapshots

T = TypeVar("T")

State = Mapping[str, str]


@dataclass(frozen=True)
class TextKey:
    """An entry that is a plain text."""

    name: str

    def read(self, state: State) -> str:
        return state.get(self.name, "")

    def entry(self, value: str) -> dict[str, str]:
        """To be merged over the state."""
        return {self.name: value}


@dataclass(frozen=True)
class ListKey(Generic[T]):
    """An entry that is a list, kept as JSON."""

    name: str
    kind: type[list[T]]

    def is_in(self, state: State) -> bool:
        return bool(state.get(self.name))

    def read(self, state: State) -> list[T]:
        return msgspec.json.decode(state.get(self.name) or "[]", type=self.kind)

    def entry(self, values: list[T]) -> dict[str, str]:
        """To be merged over the state."""
        return {self.name: msgspec.json.encode(values).decode()}


MODEL = TextKey("model")
"""The one that a person chose."""
FALLBACK_MODEL = TextKey("fallback_model")
"""The one that last took a turn over. What that turn spends from then on is booked to it."""
WORKDIR = TextKey("workdir")
WORKTREE_REPOSITORY = TextKey("worktree_repo")
IN_CLONE = TextKey("worktree_is_clone")
"""Set once its worktree is a private clone."""
SANDBOX_HOME = TextKey("sandbox_home")
"""The name of its HOME in the sandbox."""
WORKER = TextKey("worker")
STOP_OWED = TextKey("stop_owed")
"""The id of a stopped turn whose worker may not have heard of it."""
OPEN_WITH = TextKey("open_with")
"""The command that opens the session in a terminal."""
AT_DESK = TextKey("at_desk")
"""Tells apart the `cauce open` that last worked on it. Empty if that was its own room."""
UNTOLD = TextKey("untold")
"""What cauce has to tell the model with the next message."""
LAST_TOLD = TextKey("last_told")
"""The last such note. If its turn is taken back, the model must be told again."""
LAST_TYPED = TextKey("last_typed")
"""The last message as it was typed, if it may name one of the agent's own commands."""
TAKEN_IN = ListKey("taken_in", list[str])
"""The words of the messages that have joined the last one's turn."""
MAY_HAVE_ACTED = TextKey("may_have_acted")
"""The id of a turn in which something may run that no event announces first."""
UPLOADS = ListKey("uploads", list[tuple[str, bool, str]])
"""The files of its last turn on a worker that sent any: each one's key, whether it arrived, and
what the room was told. A turn that is rejoined must not send them again."""
ABANDONED = TextKey("abandoned")
"""The last turn that was deleted after a crash, to be run again. A session may still hold it."""
WRITES_UNANNOUNCED = TextKey("writes_unannounced")
"""The id of a turn whose calls do not wait for cauce. Storing it takes the first snapshot."""
RACE = TextKey("race")
"""The id of its race, until an attempt is picked or all are discarded."""
SUMMARY = TextKey("summary")
SUMMARY_THROUGH = TextKey("summary_through")
"""The last turn that the summary covers."""
GRANTS = ListKey("grants", list[Grant])
LEARNT = ListKey("learnt", list[str])
"""The secret values that its tools have shown."""
SNAPSHOTS = ListKey("snapshots", list[TurnSnapshots])
"""Of its latest turns that used a tool."""
CONTINUING = ListKey("continuing", list[str])
"""Its latest turns that only go on with the one before, for the tasks which that one started."""
UNDONE = ListKey("undone", list[str])
"""The turns that were taken back. They stay in the store, and are no part of the history."""
CLOSED_THROUGH = TextKey("closed_through")
"""The last turn whose work was merged or discarded."""
BASE_BROUGHT_IN = TextKey("base_brought_in")
"""The latest commit of the base that its folder was given."""
PUSHED = TextKey("pushed")
"""The commit that `/pr` last pushed."""
ERRAND = ListKey("errand", list[Errand])
"""That of its latest turn without a message. Empty if that turn was a compaction."""
ERRAND_REPORT = TextKey("errand_report")
"""The id of the last errand that changed something for good, a space, and what it reported."""
TASKS = ListKey("background_tasks", list[Task])
"""Those of whose end nobody has been told. Any that its session does not know were lost."""
TASKS_UNTOLD = ListKey("background_tasks_untold", list[str])
"""What the model must be told with the next message, of tasks that got no follow-up."""

PORTABLE = {key.name for key in (MODEL, UNTOLD, SUMMARY, SUMMARY_THROUGH, CLOSED_THROUGH)}
PORTABLE |= {GRANTS.name, LEARNT.name, UNDONE.name, ERRAND.name}
"""The entries that still hold on another machine."""


@dataclass(frozen=True)
class WorktreeRecord:
    """What it takes to find a conversation's worktree again. Empty if it has none."""

    branch: str = ""
    base: str = ""
    """The commit that the branch began at."""
    repository: str = ""
    base_ref: str = ""
    """The full name that the base had when the conversation began. A commit, if it had none."""

    @classmethod
    def read(cls, state: State) -> Self:
        return cls(*(state.get(name, "") for name in _WORKTREE_NAMES))

    @property
    def receipt_commands(self) -> tuple[str, ...]:
        """The buttons that suit the folder. Only a local branch can be merged into."""
        if not self.branch:
            return ("diff", "undo")
        is_local = self.base_ref.startswith("refs/heads/") or not self.base_ref
        return ("diff", "merge" if is_local else "pr", "undo")

    def entries(self) -> dict[str, str]:
        return dict(zip(_WORKTREE_NAMES, astuple(self), strict=True))


_WORKTREE_NAMES = (
    "worktree_branch",
    "worktree_base",
    WORKTREE_REPOSITORY.name,
    "worktree_base_ref",
)
