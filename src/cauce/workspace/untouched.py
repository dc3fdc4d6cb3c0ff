"""Whether anything has happened in a worktree since it was set up. In doubt, something has."""

import asyncio
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from cauce.workspace.git import Git


async def is_untouched(git: Git, path: Path, branch: str, base: str) -> bool:
    if await git.branch_tip(branch) not in (None, base):
        return False
    if await git.commit("refs/stash"):
        stashes = await git.output("log", "--walk-reflogs", "--format=%gs", "refs/stash", "--")
        if f" {branch}:".encode() in stashes:
            return False
    seal = seal_of(git.common_dir, path)
    if path.exists():
        return seal.exists() and seal.read_text() == await fingerprint(git.worktree(path))
    if not seal.parent.exists():
        return True
    # The folder is gone, but its reflog may be all that leads to a detached commit.
    visited = await git.output("rev-list", "--walk-reflogs", f"worktrees/{path.name}/HEAD", "--")
    return set(visited.decode().split()) <= {base}


async def fingerprint(git: Git) -> str:
    """Changes with any commit or checkout, the index, and each file that differs from it."""
    head = await git.output("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
    moves = await git.output("log", "--walk-reflogs", "--format=%H %gs", "HEAD", "--")
    # A reset that goes nowhere is logged too, and is no work.
    visited = {each for each in moves.splitlines() if b" checkout: " in each}
    visited |= {each.split()[0] for each in moves.splitlines()} | {head.split()[0]}
    index = await git.output("ls-files", "-z", "-v", "--stage")
    # With no exclude option, `--others` lists ignored files as well.
    files = await git.output("ls-files", "-z", "--others", "--modified")
    submodules = re.findall(rb"(?:^|\0). 160000 [^\t]+\t([^\0]+)", index)
    names = map(os.fsdecode, filter(None, [*files.split(b"\0"), *submodules]))
    stamped = await asyncio.to_thread(stamps, (git.cwd / name for name in names))
    return hashlib.sha256(b"\n".join([head, *sorted(visited), index, stamped])).hexdigest()


def seal_of(repository: Path, path: Path) -> Path:
    """Holds the fingerprint taken after `setup`. It sits in git's record of the worktree."""
    return repository / "worktrees" / path.name / "cauce-fingerprint"


def stamps(paths: Iterable[Path]) -> bytes:
    """A digest of their names, sizes and times."""
    digest = hashlib.sha256()
    for top in paths:
        # git lists a nested repository as one folder.
        inside = sorted(top.rglob("*")) if top.is_dir() and not top.is_symlink() else [top]
        for path in inside:
            digest.update(os.fsencode(path))
            if os.path.lexists(path):
                stat = path.lstat()
                digest.update(f" {stat.st_mode} {stat.st_size} {stat.st_mtime_ns}\0".encode())
    return digest.digest()
