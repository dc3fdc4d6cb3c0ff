"""A plain `working_dir`, which all of an agent's conversations share."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from cauce.core.errors import StartError
from cauce.core.processes import Launcher
from cauce.workspace.git import Git


class Folder:
    def __init__(self, path: Path, env: Mapping[str, str], launcher: Launcher) -> None:
        self.path = path
        self._env = env
        self._launcher = launcher
        self._git: Git | None = None

    async def pinned(self) -> Self:
        """Find its repository, if it has one, before the agent can write there."""
        with suppress(StartError):
            await self.git()
        return self

    async def git(self) -> Git:
        """It is looked for again only once the folder has been made a repository itself."""
        if self._git is None or (
            self._git.work_tree != self.path and (self.path / ".git").is_dir()
        ):
            self._git = await Git.find(self.path, self._env, self._launcher)
        return self._git
