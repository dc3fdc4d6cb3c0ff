"""Takes back what happened in a folder between two snapshots."""

import os
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from cauce.core.errors import CauceError
from cauce.core.work import Snapshot, TurnSnapshots
from cauce.output.wording import listed
from cauce.workspace.git import join_names, split_names
from cauce.workspace.snapshots import FileChange, Snapshots


class ChangedSince(CauceError):
    """Taking a turn back would overwrite what someone did after it."""


@dataclass
class Undone:
    """What was taken back."""

    files: list[str] = field(default_factory=list)
    commits: bool = False
    ref: str = ""
    """Holds the folder as it was just before."""
    filtered: list[str] = field(default_factory=list)
    """Files that were left as they are, since only a filter could write them."""
    later: list[str] = field(default_factory=list)
    """Those of the files that someone had changed after the turn."""


async def undo_in_own_folder(snapshots: Snapshots, turn: TurnSnapshots, branch: str) -> Undone:
    """Later changes stay unless they overlap the turn's. If they do, all of them go too."""
    before, after = turn.before, turn.after
    if before == after:
        return Undone()
    if before.branch != branch:  # That branch may be one of the user's.
        return await undo_in_shared_folder(snapshots, turn)
    now = await snapshots.take()
    changes = await snapshots.changes(before.tree, now.tree)
    if after and now.head == after.head:
        own, overlap = await _changes_of_turn(snapshots, before, after, now)
        if not overlap:
            changes = own
    moved = not now.has_head_of(before)
    undone = await _restore(snapshots, turn, now, changes, moved)
    if after:
        since = {change.path for change in await snapshots.changes(after.tree, now.tree)}
        undone.later = [path for path in undone.files if path in since]
    git = snapshots.git
    if moved:
        await git.move_head(before.head, branch)
    if undone.ref:
        await git.run("rebase", "--quit")  # It fails if none is under way.
        await git.output("reset", "-q")
    return undone


async def undo_in_shared_folder(snapshots: Snapshots, turn: TurnSnapshots) -> Undone:
    """Raises `ChangedSince` rather than touch anything that is not the turn's."""
    before, after, now = turn.before, turn.after, await snapshots.take()
    if after is None:
        if await snapshots.changes(before.tree, now.tree):
            raise ChangedSince("That turn was cut off, so its changes cannot be told from yours.")
        return Undone()
    changes, overlap = await _changes_of_turn(snapshots, before, after, now)
    if overlap:
        raise ChangedSince(f"Changed since that turn: {listed(overlap)}.")
    moved = bool(before.head) and not after.has_head_of(before) and not now.has_head_of(before)
    if moved and not now.has_head_of(after):
        raise ChangedSince("That turn made commits, and there has been a commit or checkout since.")
    staged = {change.path for change in changes} - set(await snapshots.unlike_index(now.tree))
    if moved:
        staged |= {change.path for change in await snapshots.changes(before.head, after.head)}
    undone = await _restore(snapshots, turn, now, changes, moved)
    if moved:
        await _move_head_back(snapshots, before, after)
    if staged and before.head:
        git = snapshots.git.at_top().with_env(GIT_LITERAL_PATHSPECS="1")
        from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
        # In a sandbox the index is read-only, and so the turn has staged nothing.
        await git.run("reset", "-q", *from_input, stdin=join_names(sorted(staged)))
    return undone


async def put_back(snapshots: Snapshots, before: Snapshot, changes: list[FileChange]) -> list[str]:
    """Reverse the changes, and return the paths that were written or deleted.

    A change of `.gitignore`, or `git add -f`, makes files seem new or deleted that were never
    touched. Those stay.
    """
    rules = [each for each in changes if PurePosixPath(each.path).name == ".gitignore"]
    only_seems_deleted = {
        each.path for each in changes if each.status == "D" and _is_file(snapshots, each.path)
    }
    first = [each.path for each in rules if each.path not in only_seems_deleted]
    await snapshots.restore(before.tree, first)
    only_seems_new: list[str] = []
    if added := [each.path for each in changes if each.status == "A"]:
        git = snapshots.git.at_top()
        names = join_names([f"./{path}" for path in added])
        found = await git.run("check-ignore", "--no-index", "-z", "--stdin", stdin=names)
        only_seems_new = [name.removeprefix("./") for name in split_names(found.stdout)]
    done = {*first, *only_seems_deleted, *only_seems_new}
    rest = [each.path for each in changes if each.path not in done]
    await snapshots.restore(before.tree, rest)
    return [*first, *rest]


async def _restore(
    snapshots: Snapshots, turn: TurnSnapshots, now: Snapshot, changes: list[FileChange], moved: bool
) -> Undone:
    left_out = {PurePosixPath(path) for path in turn.left_out}
    changes = [each for each in changes if not _is_among(each.path, left_out)]
    if not (changes or moved):
        return Undone()
    ref = await snapshots.keep(now, "undone")
    filtered = await snapshots.git.needing_a_filter([change.path for change in changes])
    plain = [change for change in changes if change.path not in filtered]
    return Undone(await put_back(snapshots, turn.before, plain), moved, ref, filtered)


async def _changes_of_turn(
    snapshots: Snapshots, before: Snapshot, after: Snapshot, now: Snapshot
) -> tuple[list[FileChange], list[str]]:
    """The turn's changes that still stand, and the paths of later ones that overlap them."""
    standing = {each.path for each in await snapshots.changes(before.tree, now.tree)}
    changes = [c for c in await snapshots.changes(before.tree, after.tree) if c.path in standing]
    paths = {PurePosixPath(change.path) for change in changes}
    folders = {folder for path in paths for folder in path.parents}
    later = [change.path for change in await snapshots.changes(after.tree, now.tree)]
    overlap = [path for path in later if PurePosixPath(path) in folders or _is_among(path, paths)]
    return changes, overlap


def _is_among(path: str, places: set[PurePosixPath]) -> bool:
    """Whether it is one of them, or lies in one."""
    return not places.isdisjoint([PurePosixPath(path), *PurePosixPath(path).parents])


async def _move_head_back(snapshots: Snapshots, before: Snapshot, after: Snapshot) -> None:
    """The branch that the turn began on goes back too, if it has no commits but the turn's."""
    git, ref = snapshots.git, f"refs/heads/{before.branch}"
    tip = await git.commit(ref) if before.branch else None
    if tip and (tip == before.head or await git.is_ancestor(tip, after.head)):
        await git.output("update-ref", ref, before.head, tip)
        await git.output("symbolic-ref", "HEAD", ref)
    else:
        await git.move_head(before.head, branch="")


def _is_file(snapshots: Snapshots, path: str) -> bool:
    found = snapshots.top / path
    return os.path.lexists(found) and (found.is_symlink() or not found.is_dir())
