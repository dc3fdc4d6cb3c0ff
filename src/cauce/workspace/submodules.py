"""A folder's submodules. A new worktree has them empty, unless `setup` fills them."""

import os
import re
from pathlib import Path

from cauce.output.wording import listed
from cauce.permissions.git_files import submodules_in
from cauce.workspace.git import Git

_SUBMODULE = re.compile(rb"(?:^|\0)160000 [^\t]+\t([^\0]+)")


async def checked_out_submodules(git: Git) -> list[str]:
    names = map(os.fsdecode, _SUBMODULE.findall(await git.output("ls-files", "-z", "--stage")))
    return [f"{name}/" for name in names if (git.cwd / name / ".git").exists()]


def empty_submodules_notice(folder: Path) -> str:
    """Empty if there is none."""
    empty = [
        str(path.relative_to(folder))
        for path in submodules_in(folder)
        if path.is_relative_to(folder) and path.is_dir() and not any(path.iterdir())
    ]
    if not empty:
        return ""
    return (
        f"⚠ These submodules are empty here: {listed(empty)}. "
        "`git submodule update --init` in `worktree.setup` fills them."
    )
