"""Writes chosen files of a tree into a work tree, and touches no other."""

import asyncio
import os
import stat
from contextlib import suppress
from pathlib import Path

from cauce import nofollow
from cauce.workspace.git import Git, join_names

_OTHERS = stat.S_IRWXG | stat.S_IRWXO


async def restore_files(git: Git, index: Path, now: str, tree: str, paths: set[str]) -> None:
    """`now` is the tree that the files have at present. `index` is a file that may be replaced.

    git is given an index and a tree of these paths alone, and checks out the one over the other.
    """
    assert git.work_tree
    top = git.work_tree
    git = git.at_top().with_env(GIT_INDEX_FILE=str(index))
    fields = await git.names("diff", "--raw", "-z", "--no-renames", "--no-abbrev", now, tree, "--")
    present, wanted = [], []
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        if path in paths:
            old_mode, new_mode, old_id, new_id, _ = facts.removeprefix(":").split()
            present.append(f"{old_mode} {old_id}\t{path}")
            wanted.append(f"{new_mode} {new_id}\t{path}")
    await _fill(git, index, wanted)
    target = await git.text("write-tree")
    await _fill(git, index, present)
    private = await asyncio.to_thread(_private_among, [top / path for path in paths])
    await git.output("read-tree", "--reset", "-u", "--no-sparse-checkout", target)
    await asyncio.to_thread(_make_private, private)


async def _fill(git: Git, index: Path, entries: list[str]) -> None:
    """An entry whose mode is 0 stands for no file."""
    index.unlink(missing_ok=True)
    await git.output("update-index", "-z", "--index-info", stdin=join_names(entries))


def _private_among(files: list[Path]) -> list[Path]:
    """git writes a file anew, and so would open these to other users."""
    private = []
    for path in files:
        with suppress(OSError):
            if not path.lstat().st_mode & _OTHERS:
                private.append(path)
    return private


def _make_private(files: list[Path]) -> None:
    for path in files:
        with suppress(OSError), nofollow.open_file(path) as file:
            os.fchmod(file.fileno(), os.fstat(file.fileno()).st_mode & ~_OTHERS)
