"""Records a folder's files as git trees, and puts them back.

The folder's repository is only read. A copy of its index and all new objects go to a store in
cauce's state folder. If the folder is in no repository, that store serves as one.

Each snapshot starts from the repository's own index, so it holds what `git add -A` would stage.
"""

import asyncio
import hashlib
import os
import stat
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cauce.core.errors import CauceError
from cauce.core.session import Changes
from cauce.core.work import Snapshot
from cauce.workspace.changes import leaving_out, patch_of, pathspec
from cauce.workspace.git import Git, copy_index, join_names
from cauce.workspace.locks import locked
from cauce.workspace.restore import restore_files
from cauce.workspace.seed import leaving_out_shared
from cauce.workspace.status import Status, read_status

MAX_FILES = 20_000
MAX_BYTES = 256 << 20
"""Both are for the files that differ from the index."""
MAX_FILE_BYTES = 50 << 20
"""A larger one is left out."""
SNAPSHOT_SECONDS = 60.0

_STATUS = (
    *("status", "--porcelain=v2", "--branch", "-z", "--no-renames", "--no-ahead-behind"),
    *("--untracked-files=all", "--ignored=matching", "--ignore-submodules=dirty"),
)
_SETTINGS = ("core.safecrlf=false", "diff.relative=false")
# Past 200 new and 200 deleted files, git no longer compares each of the one with each of the other.
_FIND_RENAMES = ("--find-renames", "--no-rename-empty", "-l200")


class TooLarge(CauceError):
    """A folder is past the limits of a snapshot."""


class FileChange(NamedTuple):
    """How one file differs between two trees."""

    path: str
    """From the top of the work tree."""
    status: str
    """git's letter: `A`dded, `D`eleted, `M`odified, `R`enamed, or changed in `T`ype."""
    lines: tuple[int, int] | None
    """Added and removed. None for a binary file."""
    renamed_from: str = ""


@dataclass(frozen=True)
class Unrecorded:
    """The paths of a folder that are in no snapshot."""

    left_out: list[str] = field(default_factory=list)
    """Nested repositories, and files that are too large or unreadable."""
    ignored: list[str] = field(default_factory=list)

    def since(self, earlier: "Unrecorded") -> "Unrecorded":
        """What has become ignored, and what has been left out of just one of the two."""
        return Unrecorded(
            sorted(set(self.left_out) ^ set(earlier.left_out)),
            sorted(set(self.ignored) - set(earlier.ignored)),
        )


def store_of(folder: Path, stores: Path) -> Path:
    return stores / hashlib.sha256(bytes(folder)).hexdigest()[:16]


class Snapshots:
    """Takes and restores one folder's snapshots. A session owns it; several may share a store."""

    def __init__(self, git: Git, store: Path, repository: Git, hidden: Sequence[Path] = ()) -> None:
        """`git` opens the folder. Commits go to `repository`. What is `hidden` is left out."""
        assert git.work_tree
        self.git = git
        self.top = git.work_tree
        self.unrecorded = Unrecorded()
        """What the latest snapshot lacks."""
        self.store = store
        self._repository = repository
        self._hidden = leaving_out(hidden, git.cwd)
        self._index_stamp: object = ()
        self._latest: tuple[object, Snapshot] | None = None
        """The status and the stamps from which the latest snapshot was made, and that snapshot."""

    async def take(self) -> Snapshot:
        try:
            async with asyncio.timeout(SNAPSHOT_SECONDS), self._opened() as git:
                return await self._take(git)
        except TimeoutError:
            raise TooLarge(f"it took over {SNAPSHOT_SECONDS:g} s.") from None

    async def changes(self, old: str, new: str, find_renames: bool = False) -> list[FileChange]:
        """A rename is a deletion and an addition, unless `find_renames` is set, as for a reader."""
        if old == new:
            return []
        options = ["--raw", "--numstat", "-z"]
        options += _FIND_RENAMES if find_renames else ["--no-renames"]
        async with self._opened() as git:
            fields = await git.names("diff", *options, old, new, "--", ".", *self._hidden)
        return _read_changes(deque(fields))

    async def file_in(self, tree: str, path: str) -> bytes:
        async with self._opened() as git:
            return await git.output("cat-file", "blob", f"{tree}:{path}")

    async def patch(self, old: str, new: str, path: str = "") -> Changes:
        async with self._opened() as git:
            return await patch_of(git, [old, new], [pathspec(path), *self._hidden])

    async def restore(self, tree: str, paths: Sequence[str], now: str = "") -> None:
        """Make these files what they are in `tree`. One that it lacks is deleted.

        `now` is a tree that has them as they are. With it, ignored ones are restored too.
        """
        if not paths:
            return
        now = now or (await self.take()).tree
        async with self._opened() as git:
            await restore_files(git, self.store / "next-index", now, tree, set(paths))

    async def pack(self, revisions: Sequence[str], most_bytes: int) -> bytes:
        async with self._opened() as git:
            return await git.pack(revisions, most_bytes)

    async def unpack(self, pack: bytes) -> None:
        """Add the objects to the store, and not to any repository."""
        async with self._opened() as git:
            await git.unpack(pack, checked=True)

    async def unlike_index(self, tree: str) -> list[str]:
        """The paths at which the repository's own index differs from `tree`."""
        async with self._opened() as git:
            options = ("--cached", "--name-only", "-z", "--no-renames")
            return await git.names("diff", *options, tree, "--", ".")

    async def commit(self, snapshot: Snapshot, parents: Sequence[str], message: str) -> str:
        """Make it a commit in the repository, which checks each object that it takes."""
        if self._repository.common_dir != self.store:
            revisions = [snapshot.tree]
            if snapshot.head and await self._repository.commit(snapshot.head):
                revisions.append(f"^{snapshot.head}^{{tree}}")
            elif snapshot.head:
                revisions += [snapshot.head, *await leaving_out_shared(self.git, self._repository)]
            async with self._opened() as git:
                await git.send_objects(self._repository, revisions, checked=True)
        return await self._repository.commit_tree(snapshot.tree, [snapshot.head, *parents], message)

    async def keep(self, snapshot: Snapshot, kind: str, parents: Sequence[str] = ()) -> str:
        """Put it under a new ref, and return that."""
        commit = await self.commit(snapshot, parents, f"The work that was {kind}")
        ref = f"refs/cauce/{kind}/{commit[:12]}"
        await self._repository.output("update-ref", ref, commit)
        return ref

    @property
    def kept_in(self) -> Path | None:
        """The git folder that `keep` writes to, unless that is the user's own repository."""
        return self.store if self._repository.common_dir == self.store else None

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[Git]:
        try:
            self.store.mkdir(mode=0o700, parents=True, exist_ok=True)
            async with locked(self.store):
                for stale in self.store.glob("*-index.lock"):  # A stop or a kill may leave one.
                    stale.unlink(missing_ok=True)
                git = await self.git.writing_to(self.store).with_config_read()
                yield git.with_settings(*_SETTINGS).with_env(GIT_INDEX_FILE=str(self._index))
        except OSError as error:
            raise CauceError(f"cannot use {self.store}: {error.strerror}.") from None

    @property
    def _index(self) -> Path:
        """A copy of the repository's, which `git status` may bring up to date."""
        return self.store / "copied-index"

    def _with_next_index(self, git: Git) -> Git:
        """git with a fresh copy of the index, which a command may change."""
        copy_index(self._index, self.store / "next-index")
        return git.with_env(GIT_INDEX_FILE=str(self.store / "next-index"))

    async def _take(self, git: Git) -> Snapshot:
        own_index = self.git.git_dir / "index"
        if (stamp := _stamp(own_index)) != self._index_stamp or not self._index.exists():
            copy_index(own_index, self._index)
            self._index_stamp = stamp
        output = await git.output(*_STATUS, "--", ".", *self._hidden)
        status = read_status(output)
        if len(status.changed) > MAX_FILES:
            raise TooLarge(f"over {MAX_FILES:,} files are new or changed.")
        stamps = await asyncio.to_thread(lambda: [_stamp(self.top / p) for p in status.changed])
        look = (output, stamps)
        if self._latest is None or self._latest[0] != look:
            tree = await self._write_tree(git, status, stamps)
            self._latest = (look, Snapshot(tree, status.head, status.branch))
        return self._latest[1]

    async def _write_tree(self, git: Git, status: Status, stamps: list["_Stamp"]) -> str:
        files = dict(zip(status.changed, stamps, strict=True))
        taken = {path: stamp.size for path, stamp in files.items() if stamp.can_be_taken}
        if sum(taken.values()) > MAX_BYTES:
            raise TooLarge(f"over {MAX_BYTES >> 20} MiB of files are new or changed.")
        left_out = [*status.repositories, *(path for path in files if path not in taken)]
        self.unrecorded = Unrecorded(left_out, status.ignored)
        git = self._with_next_index(git).at_top()
        if status.deleted:
            deleted = join_names(status.deleted)
            await git.output("update-index", "--force-remove", "-z", "--stdin", stdin=deleted)
        if taken:
            options = ("--add", "--remove", "--replace", "-z", "--stdin")
            await git.output("update-index", *options, stdin=join_names(list(taken)))
        tree = await git.text("write-tree")
        if self.git.git_dir == self.store and (self.store / "next-index").exists():
            # Nobody else keeps an index here, and without one each file would be read each time.
            (self.store / "next-index").replace(self.store / "index")
        return tree


def _read_changes(fields: deque[str]) -> list[FileChange]:
    """First come a status and a path for each file, and then its counts. A rename has two paths."""
    changes = []
    while fields and fields[0].startswith(":"):
        status = fields.popleft().split()[-1][0]
        renamed_from = fields.popleft() if status == "R" else ""
        changes.append(FileChange(fields.popleft(), status, None, renamed_from))
    for at, change in enumerate(changes):
        added, removed, _ = fields.popleft().split("\t", 2)
        if added != "-":
            changes[at] = change._replace(lines=(int(added), int(removed)))
        if change.renamed_from:  # Its paths follow again.
            fields.popleft()
            fields.popleft()
    return changes


class _Stamp(NamedTuple):
    """What tells, without reading a file, that it has changed."""

    mode: int = 0
    size: int = 0
    inode: int = 0
    changed_at: int = 0
    is_readable: bool = True

    @property
    def can_be_taken(self) -> bool:
        return self.is_readable and self.size <= MAX_FILE_BYTES


def _stamp(path: Path) -> _Stamp:
    try:
        found = path.lstat()
    except OSError:
        return _Stamp()
    is_readable = not stat.S_ISREG(found.st_mode) or os.access(path, os.R_OK)
    return _Stamp(found.st_mode, found.st_size, found.st_ino, found.st_ctime_ns, is_readable)
