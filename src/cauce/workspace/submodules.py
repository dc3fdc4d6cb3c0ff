"""A new worktree has no submodules, unless `setup` brings them."""

from pathlib import Path

from cauce.output.wording import listed
from cauce.permissions.git_files import submodules_in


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
