"""What has changed in a conversation's folder, for `/diff`."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from cauce.core.channel import MAX_FILE_BYTES
from cauce.core.rules import Boundary
from cauce.core.session import Changes
from cauce.runtime.git import Git

# git shortens a long name in its summary, and the line that it quotes after `@@`. What is left of
# a secret would pass the redactor, so names are given room and that line is dropped.
_SUMMARY = ("--stat=10000", "--stat-graph-width=20", "--no-renames")
_HUNK_HEADER = re.compile(rb"(?m)^(@@ [-+\d, ]+ @@) .*")


async def changes_in(git: Git, base: str, boundary: Boundary) -> Changes:
    """Commits, edits and new files since `base`. The repository's own index is not touched."""
    protected = [
        str(path.relative_to(git.cwd))
        for path in boundary.protected
        if path.is_relative_to(git.cwd)
    ]
    with tempfile.TemporaryDirectory(prefix="cauce-") as scratch:
        if (index := git.git_dir / "index").exists():
            shutil.copy2(index, scratch)
        git = git.with_index(Path(scratch, "index"))
        submodules, nested = await _repositories_in(git)
        await git.output("add", "--all", "--intent-to-add", *_all_but([*submodules, *nested]))
        diff = ("diff", "--no-color", base)
        paths = _all_but(protected)
        summary = await git.output(*diff, *_SUMMARY, *paths)
        patch = await git.output(*diff, *paths, max_output=MAX_FILE_BYTES)
    notes = [f" {name} is a repository of its own, and is left out\n" for name in nested]
    text = "".join(notes) + summary.decode(errors="replace")
    return Changes(text.rstrip(), _HUNK_HEADER.sub(rb"\1", patch))


def joined(parts: list[Changes]) -> Changes:
    """Those of an agent and its delegates, as one patch."""
    patch, altered = b"", []
    for part in parts:
        lines_before = patch.count(b"\n")
        altered += [lines_before + line for line in part.altered]
        patch += part.patch
    return Changes("\n".join(part.summary for part in parts).strip("\n"), patch, tuple(altered))


async def _repositories_in(git: Git) -> tuple[list[str], list[str]]:
    """Those in the index, and the others. `git add` would run git in them, with their config."""
    index = await git.output("ls-files", "-z", "--stage")
    others = await git.output("ls-files", "-z", "--others", "--exclude-standard")
    submodules = re.findall(rb"(?:^|\0)160000 [^\t]+\t([^\0]+)", index)
    nested = [name for name in others.split(b"\0") if name.endswith(b"/")]
    return list(map(os.fsdecode, submodules)), list(map(os.fsdecode, nested))


def _all_but(paths: list[str]) -> list[str]:
    return ["--", ".", *(f":(exclude,literal){path.rstrip('/')}" for path in paths)]
