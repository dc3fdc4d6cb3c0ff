"""What a race asks of a session besides the task, and what the session finds.

Each step is an errand, so it is carried out where the folder is. What one machine must give to
another travels as a pack of git's objects.
"""

from enum import IntEnum
from typing import Literal

import msgspec

from cauce.core.work import Snapshot, TurnSnapshots

MAX_PACK_BYTES = 32 << 20

CheckResult = Literal["passed", "failed", "not run", "none"]
"""`none` if the agent has no check."""


class _Message(msgspec.Struct, frozen=True, tag=True):
    """The name of each subclass is its tag on the wire."""


class Site(_Message, frozen=True):
    """Where an agent works. It is the answer to a `Survey`."""

    is_sandboxed: bool
    repository: str = ""
    """Empty unless each conversation gets a worktree of its own."""
    commits: list[str] = []
    """The conversation's base, then some of its ancestors; or those asked for that it has."""
    base_ref: str = ""
    notice: str = ""
    """What the room must be told of the base."""


class Start(_Message, frozen=True):
    """The state from which every attempt begins. It is the answer to a `Pack`."""

    base: str
    base_ref: str
    head: str
    commit: str
    """Has the folder's files, on top of `head` if some were not committed."""
    objects: bytes
    brought_in: str = ""
    earlier: list[TurnSnapshots] = []
    """The turns that `/undo` can still take back."""
    earlier_objects: bytes = b""
    attachments: dict[str, bytes] = {}
    """The files that people have sent, which git ignores."""
    ignored: list[str] = []
    """The other paths that git ignores. They stay behind."""


class TestChange(IntEnum):
    """The most that an attempt did to the tests. The higher, the more it may have weakened."""

    NONE = 0
    NEW_FILES = 1
    LINES_ADDED = 2
    ALTERED = 3


class Measures(_Message, frozen=True):
    """What an attempt has changed. It is stored, so its fields are part of the store's format."""

    tree: str
    files: int = 0
    added: int = 0
    removed: int = 0
    outside_tests: int = 0
    """The lines that it changed there. A file with none to count stands for one."""
    tests: TestChange = TestChange.NONE
    check: CheckResult | None = None
    """None if the check has yet to be tried on this tree."""
    check_timed_out: bool = False
    head: str = ""
    branch: str = ""
    warnings: list[str] = []
    """Lines for the table. They name new files that its check saw, and no commit will hold."""
    has_other_commits: bool = False
    """Its clone has commits or a stash of its own, whatever its files are now."""

    @property
    def snapshot(self) -> Snapshot:
        """The folder as the attempt left it."""
        return Snapshot(self.tree, self.head, self.branch)


class Measured(_Message, frozen=True):
    """The answer to a `Measure`."""

    measures: Measures
    objects: bytes = b""
    """What another attempt needs in order to run these tests. Empty if it is too much."""


class Begun(_Message, frozen=True):
    """The answer to a `Begin`: the attempt's folder once it is set up."""

    snapshot: Snapshot
    unrecorded: list[str] = []
    """The paths there that no snapshot holds, caches aside."""


class Checked(_Message, frozen=True):
    """The answer to a `Check` or a `Restore`. The folder is as it should be."""

    result: CheckResult


class Survey(_Message, frozen=True):
    """Of the conversation: where it works. Nothing is made."""


class Enter(_Message, frozen=True):
    """A `Survey` of an attempt, which also stores the names that its clone and HOME will have."""

    commits: list[str]
    race: str
    lane: int
    """The attempts of one race that have different lanes go to different workers."""


class Pack(_Message, frozen=True):
    """Of the conversation: its state, for repositories that have the commit `known`."""

    site: Site
    known: str


class Begin(_Message, frozen=True):
    """Make the attempt's clone."""

    start: Start


class Measure(_Message, frozen=True):
    """Compare the folder with the tree `before`. `shared` is a commit that every attempt has."""

    before: str
    shared: str
    unrecorded: list[str] = []
    """As `Begun` gave them."""


class Check(_Message, frozen=True):
    """Run the check on the code of `own`, with the tests of the tree `tests`."""

    own: Snapshot
    tests: str
    objects: bytes = b""


class Restore(_Message, frozen=True):
    """Put the folder back to `own`, after a `Check` that was cut off. With none, only answer."""

    own: Snapshot | None = None


OpeningStep = Survey | Enter | Pack | Begin
"""These are carried out before the session has a folder."""
RaceStep = OpeningStep | Measure | Check | Restore
Finding = Site | Start | Begun | Measured | Checked
