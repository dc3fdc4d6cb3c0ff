"""The history that each private clone begins with.

Cloning just one branch takes longer the longer its history is, and copying the repository's own
objects would bring every branch and stash along. So that history is fetched once, kept up to date,
and copied as files. No agent sees the seed itself.
"""

import os
from dataclasses import replace
from pathlib import Path

from cauce.core.errors import StartError
from cauce.core.shortening import error_text
from cauce.workspace.git import GIT_SECONDS, Git
from cauce.workspace.lease import locked
from cauce.workspace.removal import remove_folder

BASE_REF = "refs/cauce/base"

_SHA256_DIGITS = 64
_NOBODY = {"user.name": "cauce", "user.email": "cauce@localhost"}
_SETTINGS = (
    "protocol.version=2",  # Earlier ones cannot ask for a commit by its id.
    *("gc.autoDetach=false", "maintenance.autoDetach=false"),  # Or it would repack under a copy.
)


class Seed:
    """A git folder with one commit's history and nothing else. `PrivateClones` owns it."""

    def __init__(self, source: Git, path: Path) -> None:
        self._source = source
        self._path = path
        own = replace(source, git_dir=path, common_dir=path, work_tree=None, cwd=path.parent)
        self._git = own.with_settings(*_SETTINGS)

    async def copy(self, commit: str, git_dir: Path) -> None:
        """Make `git_dir`, with that commit as `BASE_REF`, and with nothing checked out."""
        async with locked(self._path.with_suffix(".lock"), os.O_CREAT):
            await self._move_to(commit)
            done = await self._source.launcher.run(
                ["cp", "-R", str(self._path), str(git_dir)],
                cwd=Path("/"),
                env=self._source.env,
                timeout=GIT_SECONDS,
            )
        if not done.ok:
            raise StartError(f"cannot make a clone: {error_text(done.stderr)}")

    async def _move_to(self, commit: str) -> None:
        held = await self._git.commit(BASE_REF) if self._path.exists() else None
        if held == commit:
            return
        # If the commit does not follow from the last one, that one's objects must not be passed on.
        if not (held and await self._source.is_ancestor(held, commit)):
            await remove_folder(self._path)
            object_format = "sha256" if len(commit) == _SHA256_DIGITS else "sha1"
            await self._git.output("init", "-q", "--template=", f"--object-format={object_format}")
            await self._git.output("config", "core.bare", "false")
        for key, otherwise in _NOBODY.items():
            theirs = os.fsdecode((await self._source.run("config", "--get", key)).stdout).strip()
            await self._git.output("config", "--", key, theirs or otherwise)
        options = ("-q", "--no-tags", "--update-shallow", "--no-write-fetch-head")
        try:
            await self._git.output(
                "fetch", *options, str(self._source.common_dir), f"+{commit}:{BASE_REF}"
            )
        except BaseException:
            await remove_folder(self._path)
            raise
