"""What has changed in a conversation's folder, for `/diff`."""

import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from cauce.core.channel import MAX_FILE_BYTES
from cauce.core.errors import CauceError
from cauce.core.rules import Boundary
from cauce.core.session import Changes
from cauce.workspace.git import Git, copy_index
from cauce.workspace.submodules import checked_out_submodules

# git shortens a long name in its summary, and the line that it quotes after `@@`. What is left of
# a secret would pass the redactor, so names are given room and that line is dropped.
_SUMMARY = ("--stat=10000", "--stat-graph-width=20")
_HUNK_HEADER = re.compile(rb"(?m)^(@@ [-+\d, ]+ @@) .*")


def head_at(when: float) -> str:
    """A name for the commit that was checked out at that time."""
    return f"HEAD@{{{int(when)}}}"


def pathspec(path: str) -> str:
    """The pathspec for a path that a person typed. An empty path means the whole folder."""
    if Path(path).is_absolute() or ".." in Path(path).parts or "\0" in path:
        raise CauceError("Name a file or a folder inside the working directory.")
    return f":(literal){path}" if path else "."


def leaving_out(paths: Iterable[Path], folder: Path) -> list[str]:
    """Pathspecs for those of the paths that are below the folder that git runs in."""
    return [
        f":(exclude,literal){path.relative_to(folder)}" for path in paths if folder in path.parents
    ]


async def patch_of(git: Git, compared: list[str], pathspecs: list[str]) -> Changes:
    diff = ("diff", "--no-color", "--src-prefix=a/", "--dst-prefix=b/", *compared)
    summary = await git.output(*diff, "--no-renames", *_SUMMARY, "--", *pathspecs)
    patch = await git.output(*diff, "--", *pathspecs, max_output=MAX_FILE_BYTES)
    notes = ""
    # git takes a file for text if a NUL comes late in it. The redactor would take the whole patch
    # for a binary file, in which it masks nothing.
    if b"\0" in patch:
        notes, patch = " NUL bytes are left out of the lines\n", patch.replace(b"\0", b"")
    return Changes(notes + summary.decode(errors="replace").rstrip(), without_quoted_lines(patch))


def without_quoted_lines(patch: bytes) -> bytes:
    return _HUNK_HEADER.sub(rb"\1", patch)


async def changes_in(git: Git, base: str, boundary: Boundary, path: str = "") -> Changes:
    """Commits, edits and new files since `base`. The repository's own index is not touched."""
    shown = [pathspec(path), *leaving_out(boundary.protected, git.cwd)]
    with tempfile.TemporaryDirectory(prefix="cauce-") as temporary:
        scratch = Path(temporary).resolve()
        copy_index(git.git_dir / "index", scratch / "index")
        git = await git.writing_to(scratch).with_config_read()
        untracked = await git.names("ls-files", "-z", "--others", "--exclude-standard")
        await _add_new_files(git, untracked, scratch / "paths")
        nested = [
            *await checked_out_submodules(git),
            *(name for name in untracked if name.endswith("/")),
        ]
        notes = [
            f" {name} is a repository of its own: edits in it are left out"
            for name in nested
            if name.startswith(path) or path.startswith(name)
        ]
        if await git.has_filters():
            changed = await git.names(
                "diff", "--name-only", "--no-relative", "-z", base, "--", *shown
            )
            filtered = await git.needing_a_filter(changed)
            notes += [f" {name} may have changed, but needs a filter to tell" for name in filtered]
            shown += [f":(top,exclude,literal){name}" for name in filtered]
        changes = await patch_of(git, [base], shown)
    return Changes("\n".join([*notes, changes.summary]).rstrip(), changes.patch)


def joined(parts: list[Changes]) -> Changes:
    """The changes of an agent and of its delegates, as one patch."""
    patch, altered = b"", []
    for part in parts:
        lines_before = patch.count(b"\n")
        altered += [lines_before + line for line in part.altered]
        patch += part.patch
    return Changes("\n".join(part.summary for part in parts).strip("\n"), patch, tuple(altered))


async def _add_new_files(git: Git, untracked: list[str], listing: Path) -> None:
    """Add them by name, since `git add .` runs git in each submodule, with that one's config.

    git compares each file with each name, so a new folder is named in place of its files. In
    `untracked`, a name that ends in a slash is a nested repository.
    """
    by_folder = ("--exclude-standard", "--directory", "--no-empty-directory")
    listed = await git.names("ls-files", "-z", "--others", *by_folder)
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
