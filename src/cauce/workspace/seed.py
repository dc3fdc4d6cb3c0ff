"""The history that each private clone begins with.

Cloning just one branch takes longer the longer its history is, and copying the repository's own
objects would bring every branch and stash along. So that history is fetched once, kept up to date,
and copied as files. No agent sees the seed itself.
"""

import os
from dataclasses import replace
from pathlib import Path

from cauce.core.errors import ConfigError, StartError
from cauce.core.shortening import error_text
from cauce.permissions.files import small_text
from cauce.workspace.git import DEFAULT_IDENTITY, GIT_SECONDS, Git
from cauce.workspace.locks import locked
from cauce.workspace.removal import remove_folder

BASE_REF = "refs/cauce/base"

_SHA256_DIGITS = 64
_SETTINGS = (
    "protocol.version=2",  # Earlier ones cannot ask for a commit by its id.
    *("gc.autoDetach=false", "maintenance.autoDetach=false"),  # Or it would repack under a copy.
)


async def leaving_out_shared(clone: Git, repository: Git) -> list[str]:
    """The revision that excludes the history which the clone was made from, for `send_objects`.

    There is none if the repository has lost that history, as when it was made anew.
    """
    cloned_at = await clone.commit(BASE_REF)
    if cloned_at and await repository.commit(cloned_at):
        return [f"^{cloned_at}"]
    return []


class Seed:
    """A git folder with one commit's history and nothing else. `PrivateClones` owns it."""

    def __init__(self, source: Git, path: Path) -> None:
        self._source = source
        self._path = path
        self._git = self._git_at(path)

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
        (git_dir / "info").mkdir(exist_ok=True)
        (git_dir / "info/exclude").write_text(
            small_text(self._source.common_dir / "info/exclude"), "utf-8"
        )

    async def add(self, commit: str, git_dir: Path) -> None:
        """One more commit, to a copy that no agent has been given yet."""
        await self._fetch(self._git_at(git_dir), commit)

    def _git_at(self, path: Path) -> Git:
        git = replace(self._source, git_dir=path, common_dir=path, work_tree=None, cwd=path.parent)
        return git.with_settings(*_SETTINGS)

    async def _fetch(self, git: Git, commit: str) -> None:
        options = ("-q", "--no-tags", "--update-shallow", "--no-write-fetch-head")
        await git.output("fetch", *options, str(self._source.common_dir), f"+{commit}:{BASE_REF}")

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
        for key, default in DEFAULT_IDENTITY.items():
            await self._git.output("config", "--", key, await self._source.setting(key) or default)
        try:
            await self._fetch(self._git, commit)
        except BaseException:
            await remove_folder(self._path)
            raise


async def refuse_partial_clone(source: Git, commit: str) -> None:
    """A partial clone would have to download the history, and cauce fetches nothing."""
    if not (await source.run("config", "--get-regexp", r"^remote\..*\.promisor$")).ok:
        return
    missing = ("--objects", "--quiet", "--missing=print")
    if await source.output("rev-list", *missing, commit, "--"):
        raise ConfigError(
            f"{source.cwd} is a partial clone, and the sandbox needs the whole history. "
            "Run `git fetch --refetch --no-filter` there, or name a full clone.",
            ("sandbox",),
        )
