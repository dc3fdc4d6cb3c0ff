"""What has changed in a conversation's folder, for `/diff`."""

import os
import re
import tempfile
from pathlib import Path

from cauce import nofollow
from cauce.core.channel import MAX_FILE_BYTES
from cauce.core.errors import CauceError
from cauce.core.rules import Boundary
from cauce.core.session import Changes
from cauce.workspace.git import MAX_GIT_OUTPUT, Git

# git shortens a long name in its summary, and the line that it quotes after `@@`. What is left of
# a secret would pass the redactor, so names are given room and that line is dropped.
_SUMMARY = ("--stat=10000", "--stat-graph-width=20", "--no-renames")
_HUNK_HEADER = re.compile(rb"(?m)^(@@ [-+\d, ]+ @@) .*")
# The files that no filter stores, and those of Git LFS.
_UNFILTERED = (":(attr:!filter).", ":(attr:-filter).", ":(attr:filter=lfs).")
_SUBMODULE = re.compile(rb"(?:^|\0)160000 [^\t]+\t([^\0]+)")


def head_at(when: float) -> str:
    """A name for the commit that was checked out at that time."""
    return f"HEAD@{{{int(when)}}}"


async def changes_in(git: Git, base: str, boundary: Boundary) -> Changes:
    """Commits, edits and new files since `base`. The repository's own index is not touched."""
    protected = [
        f":(exclude,literal){path.relative_to(git.cwd)}"
        for path in boundary.protected
        if path.is_relative_to(git.cwd)
    ]
    diff, shown = ("diff", "--no-color", base), ["--", ".", *protected]
    with tempfile.TemporaryDirectory(prefix="cauce-") as temporary:
        scratch = Path(temporary).resolve()
        _copy_index(git.git_dir / "index", scratch / "index")
        git = git.writing_to(scratch)
        untracked = await _names(git, "ls-files", "-z", "--others", "--exclude-standard")
        await _add_new_files(git, untracked, scratch / "paths")
        nested = [*await _submodules(git), *(name for name in untracked if name.endswith("/"))]
        notes = [f" {name} is a repository of its own: edits in it are left out" for name in nested]
        if await git.has_filters():
            changed = await _names(git, *diff, "--name-only", "-z", *shown)
            shown = ["--", *_UNFILTERED, *protected]
            unfiltered = set(await _names(git, *diff, "--name-only", "-z", *shown))
            filtered = [name for name in changed if name not in unfiltered]
            notes += [f" {name} may have changed, but needs a filter to tell" for name in filtered]
        summary = await git.output(*diff, *_SUMMARY, *shown)
        patch = await git.output(*diff, *shown, max_output=MAX_FILE_BYTES)
    text = "\n".join([*notes, summary.decode(errors="replace")])
    return Changes(text.rstrip(), _HUNK_HEADER.sub(rb"\1", patch))


def joined(parts: list[Changes]) -> Changes:
    """Those of an agent and its delegates, as one patch."""
    patch, altered = b"", []
    for part in parts:
        lines_before = patch.count(b"\n")
        altered += [lines_before + line for line in part.altered]
        patch += part.patch
    return Changes("\n".join(part.summary for part in parts).strip("\n"), patch, tuple(altered))


def _copy_index(index: Path, copy: Path) -> None:
    """With its time, by which git tells the files that may have changed since."""
    try:
        data, written = nofollow.read_file(index, MAX_GIT_OUTPUT), index.lstat().st_mtime_ns
    except FileNotFoundError:
        return
    except OSError as error:
        raise CauceError(f"cannot read {index}: {error.strerror}.") from None
    if data is None:
        raise CauceError(f"{index} is not a file of at most {MAX_GIT_OUTPUT >> 20} MiB.")
    copy.write_bytes(data)
    os.utime(copy, ns=(written, written))


async def _submodules(git: Git) -> list[str]:
    """Those that are checked out."""
    names = map(os.fsdecode, _SUBMODULE.findall(await git.output("ls-files", "-z", "--stage")))
    return [f"{name}/" for name in names if (git.cwd / name / ".git").exists()]


async def _add_new_files(git: Git, untracked: list[str], listing: Path) -> None:
    """By name, since `git add .` runs git in each submodule, with that one's config.

    git holds each file against each name, so a new folder is named in place of its files. In
    `untracked`, a name that ends in a slash is a nested repository.
    """
    by_folder = ("--exclude-standard", "--directory", "--no-empty-directory")
    listed = await _names(git, "ls-files", "-z", "--others", *by_folder)
    nested = {name for name in untracked if name.endswith("/")}
    folders = tuple(name for name in listed if name.endswith("/") and name not in nested)
    files = [name for name in untracked if not name.startswith(folders) and name not in nested]
    if folders or files:
        paths = [f":(literal){name}" for name in (*folders, *files)]
        paths += [f":(exclude,literal){name[:-1]}" for name in nested if name.startswith(folders)]
        with listing.open("xb") as file:
            file.write(os.fsencode("\0".join(paths)))
        from_file = (f"--pathspec-from-file={listing}", "--pathspec-file-nul")
        await git.output("add", "--intent-to-add", *from_file)


async def _names(git: Git, *args: str) -> list[str]:
    return [os.fsdecode(name) for name in (await git.output(*args)).split(b"\0") if name]
