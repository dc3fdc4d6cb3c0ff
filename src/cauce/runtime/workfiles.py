"""What a conversation's folder gains from a person, and what has changed in it."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from cauce.core.channel import MAX_FILE_BYTES
from cauce.core.errors import CauceError
from cauce.core.rules import Boundary
from cauce.core.session import Changes, File
from cauce.process import run_command

_GIT_SECS = 120.0


def save_files(workdir: Path, files: list[File]) -> None:
    """Nothing is overwritten, no link is followed, and git is told to pass the folder over."""
    for file in files:
        path = workdir / file.path
        try:
            if path.parent.resolve() != workdir / "attachments":
                raise CauceError("`attachments` in the working directory is a link. Remove it.")
            if not path.parent.exists():
                path.parent.mkdir()
                (path.parent / ".gitignore").write_text("*\n")
            with path.open("xb") as target:
                target.write(file.data)
        except OSError as error:
            raise CauceError(f"cannot save {file.path}: {error.strerror}.") from None


async def changes_in(
    workdir: Path, base: str, boundary: Boundary, env: Mapping[str, str]
) -> Changes:
    """Commits, edits and new files since `base`. The repository's own index is not touched."""

    async def git(*args: str, **more: str) -> bytes:
        try:
            done = await run_command(
                ["git", *args],
                cwd=workdir,
                env={**env, **more},
                timeout=_GIT_SECS,
                max_output=MAX_FILE_BYTES,
            )
        except OSError as error:
            raise CauceError(f"cannot run git in {workdir}: {error.strerror}.") from None
        if not done.ok:
            raise CauceError(f"git cannot tell: {done.stderr.decode(errors='replace').strip()}")
        if done.dropped:
            raise CauceError(f"The changes are over the limit of {MAX_FILE_BYTES >> 20} MiB.")
        return done.stdout

    index = workdir / os.fsdecode((await git("rev-parse", "--git-path", "index")).strip())
    hidden = [
        path.relative_to(workdir) for path in boundary.protected if path.is_relative_to(workdir)
    ]
    paths = ["--", ".", *(f":(exclude,literal){path}" for path in hidden)]
    with tempfile.TemporaryDirectory(prefix="cauce-") as scratch:
        if index.exists():
            shutil.copy2(index, f"{scratch}/index")
        own = {"GIT_INDEX_FILE": f"{scratch}/index"}
        await git("add", "--all", "--intent-to-add", ".", **own)
        diff = ("diff", "--no-color", "--no-ext-diff", "--no-textconv", base)
        summary = await git(*diff, "--stat=72", *paths, **own)
        return Changes(summary.decode(errors="replace").rstrip(), await git(*diff, *paths, **own))
