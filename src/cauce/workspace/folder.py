"""A plain `working_dir`, which all of an agent's conversations share."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from cauce.core.errors import CauceError, StartError
from cauce.core.processes import Launcher, Sandbox
from cauce.core.rules import Boundary
from cauce.core.session import Changes
from cauce.core.state import WORKDIR, State
from cauce.output.fences import code_span
from cauce.sandbox.guards import trusted_names_in
from cauce.sandbox.launcher import SandboxLauncher
from cauce.workspace.changes import changes_in, head_at
from cauce.workspace.git import Git
from cauce.workspace.workspace import Checkout, Untracked, Workspace, is_same_or_gone


class Folder(Workspace):
    """A `Workspace` that is one folder, whether or not it is in a repository."""

    def __init__(self, path: Path, env: Mapping[str, str], launcher: Launcher) -> None:
        self.path = path
        self._env = env
        self._launcher = launcher
        self._git: Git | None = None

    async def pinned(self) -> Self:
        """Find its repository, if it has one, before the agent can write there."""
        with suppress(StartError):
            await self._repository()
        return self

    async def acquire(self, state: State, sandbox: Sandbox | None = None) -> Checkout:
        return Checkout(self.path)

    async def changes(self, state: State, since: float, boundary: Boundary) -> Changes:
        try:
            return await changes_in(await self._repository(), head_at(since), boundary)
        except CauceError as error:
            raise Untracked(f"git cannot tell: {error}") from None

    def holds(self, state: State) -> bool:
        return is_same_or_gone(WORKDIR.read(state), self.path)

    async def _repository(self) -> Git:
        """It is looked for again only once the folder has been made a repository itself."""
        if self._git is None or (
            self._git.work_tree != self.path and (self.path / ".git").is_dir()
        ):
            self._git = await Git.find(self.path, self._env, self._launcher)
        return self._git


class SandboxedFolder(Folder):
    """A `Folder` that the agent works in from a sandbox. cauce's git opens it from one too."""

    def __init__(self, path: Path, env: Mapping[str, str], sandbox: SandboxLauncher) -> None:
        self._folder_only = launcher = sandbox.sharing(path)
        # It may be part of a repository, which git must then see, though the agent does not.
        if checkouts := [folder for folder in path.parents if (folder / ".git").exists()]:
            launcher = launcher.showing(checkouts[0])
        super().__init__(path, env, launcher)
        self._trusted = trusted_names_in(path)

    async def after_turn(self, checkout: Checkout) -> str:
        """A name that is not there yet cannot be made read-only, so a new one is pointed out."""
        known, self._trusted = self._trusted, trusted_names_in(self.path)
        if not (new := sorted(self._trusted - known)):
            return ""
        return (
            f"⚠ New in the folder: {', '.join(map(code_span, new))}. Programs outside the sandbox "
            "act on that, so read it before you run git, cauce or an agent CLI there."
        )

    async def _repository(self) -> Git:
        git = await super()._repository()
        if git.git_dir.is_relative_to(self.path):
            return replace(git, launcher=self._folder_only)  # Its config may be the agent's own.
        return git
