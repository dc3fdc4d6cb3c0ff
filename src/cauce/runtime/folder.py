"""A plain `working_dir`, which all of an agent's conversations share."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from cauce.core.errors import StartError
from cauce.runtime.git import Git


class Folder:
    def __init__(self, path: Path, env: Mapping[str, str]) -> None:
        self.path = path
        self._env = env
        self._git: Git | None = None

    async def pinned(self) -> Self:
        """Find its repository, if it has one, before the agent can write there."""
        with suppress(StartError):
            await self.git()
        return self

    async def git(self) -> Git:
        self._git = self._git or await Git.find(self.path, self._env)
        return self._git
