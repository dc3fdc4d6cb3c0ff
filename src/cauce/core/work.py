"""A conversation's work: the recorded states of its folder, and what a person may ask of it.

These types are stored as JSON, so their field names are part of the store's format.
"""

from typing import Literal

import msgspec

ErrandKind = Literal["check", "undo", "merge", "pr", "discard", "ask", "race"]
"""`ask` does nothing itself: it is the turn in which a background task can ask about a host.

`race` is whatever `Turn.race_step` says.
"""


class Snapshot(msgspec.Struct, frozen=True):
    """A folder at one moment, by the ids of git's objects."""

    tree: str
    """Its files, new ones included."""
    head: str = ""
    """The commit that was checked out, if there was one."""
    branch: str = ""

    def has_head_of(self, other: "Snapshot") -> bool:
        """Whether the same commit was checked out in both, on the same branch."""
        return (self.head, self.branch) == (other.head, other.branch)


class Comparison(msgspec.Struct, frozen=True):
    """Two trees of a conversation's folder. Without a `new` one, it is the folder as it is now."""

    old: str
    new: str = ""


class TurnSnapshots(msgspec.Struct, frozen=True):
    """The folder before a turn's first tool, and at its end, unless it was cut off."""

    turn: str
    before: Snapshot
    after: Snapshot | None = None
    left_out: list[str] = []
    """The paths that only one of the two snapshots could hold. A folder's ends in a slash."""

    @property
    def has_changes(self) -> bool:
        """In doubt, it has."""
        return self.after is None or self.after.tree != self.before.tree


class Seen(msgspec.Struct, frozen=True):
    """The work that a receipt was about. Its buttons act on no other."""

    turn: str
    tree: str


class Errand(msgspec.Struct, frozen=True, omit_defaults=True):
    """What cauce itself does in place of a model's turn, because a person gave that command."""

    kind: ErrandKind
    title: str = ""
    """For a commit or a pull request."""
    tree: str = ""
    """If it came by a button: what the folder must still hold."""
