"""A plain `working_dir`, which all of an agent's conversations share."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from cauce import nofollow
from cauce.core.errors import CauceError, StartError
from cauce.core.processes import Sandbox
from cauce.core.session import Changes
from cauce.core.state import SNAPSHOTS, WORKDIR, State
from cauce.output.fences import code_span
from cauce.permissions.files import resolved, with_home
from cauce.sandbox.guards import trusted_names_in
from cauce.sandbox.launcher import SandboxLauncher
from cauce.workspace.changes import changes_in, head_at, pathspec
from cauce.workspace.git import Git, NoRepository
from cauce.workspace.locks import locked
from cauce.workspace.snapshots import Snapshots, TooLarge, store_of
from cauce.workspace.spec import WorkspaceSpec
from cauce.workspace.workspace import Checkout, Untracked, Workspace, is_same_or_gone

_NEVER_RECORDED = b"node_modules/\n.venv/\n__pycache__/\n"
"""In a folder that is no repository, and so may have no `.gitignore`."""


class Folder(Workspace):
    """A `Workspace` that is one folder, whether or not it is in a repository."""

    def __init__(self, path: Path, spec: WorkspaceSpec) -> None:
        self.path = path
        self._spec = spec
        self._launcher = spec.launcher
        self._git: Git | None = None
        self._users_git: Git | None = None
        """Its repository, if that is the user's and no agent has made it."""

    async def pinned(self) -> Self:
        """Find its repository, if it has one, before the agent can write there."""
        with suppress(StartError):
            self._users_git = replace(await self._repository(), launcher=self._spec.launcher)
        return self

    async def acquire(self, state: State, sandbox: Sandbox | None = None) -> Checkout:
        return Checkout(self.path)

    async def changes(self, state: State, since: float, path: str = "") -> Changes:
        pathspec(path)  # Raises if it leads outside.
        try:
            git = await self._repository()
            return await changes_in(git, head_at(since), self._spec.boundary, path)
        except CauceError as error:
            if not (recorded := SNAPSHOTS.read(state)):
                raise Untracked(f"git cannot tell: {error}") from None
        snapshots = await self.snapshots(Checkout(self.path))
        return await snapshots.patch(recorded[0].before.tree, (await snapshots.take()).tree, path)

    async def snapshots(self, checkout: Checkout) -> Snapshots:
        boundary, store = self._spec.boundary, store_of(self.path, self._spec.snapshot_stores)
        hidden = [*boundary.protected, self._spec.state_dir.resolve()]
        git = None
        with suppress(NoRepository):
            git = await self._repository()
        if git and git.work_tree != self.path and (await git.run("check-ignore", "-q", ".")).ok:
            git = None  # The repository around it would see none of its files.
        if git and self._users_git and git.git_dir == self._users_git.git_dir:
            return Snapshots(git, store, self._users_git, hidden)
        stand_in = await self._stand_in(store)
        return Snapshots(git or stand_in, store, stand_in, hidden)

    async def branch_name(self, state: State) -> str:
        try:
            return await (await self._repository()).text("symbolic-ref", "--short", "HEAD")
        except CauceError:
            return ""

    def holds(self, state: State) -> bool:
        return is_same_or_gone(WORKDIR.read(state), self.path)

    async def _repository(self) -> Git:
        """It is looked for again only once the folder has been made a repository itself."""
        if self._git is None or (
            self._git.work_tree != self.path and (self.path / ".git").is_dir()
        ):
            self._git = await Git.find(self.path, self._spec.env, self._launcher)
        return self._git

    async def _stand_in(self, store: Path) -> Git:
        """The store of its snapshots, as the repository of a folder that has none."""
        if resolved(with_home("~", self._spec.user_env)).is_relative_to(self.path):
            raise TooLarge("it holds your home, and is no git repository.")
        launcher = self._launcher.sharing(store)
        git = Git(store, store, self.path, self.path, self._spec.env, launcher)
        if not (store / "HEAD").exists():
            with nofollow.open_file(store / "info/exclude", "wb") as excluded:
                excluded.write(_NEVER_RECORDED)
            async with locked(store):
                await replace(git, work_tree=None).output("init", "-q", "--bare", "--template=")
        return git


class SandboxedFolder(Folder):
    """A `Folder` that the agent works in from a sandbox. cauce's git opens it from one too."""

    def __init__(self, path: Path, spec: WorkspaceSpec, sandbox: SandboxLauncher) -> None:
        super().__init__(path, spec)
        self._folder_only = self._launcher = sandbox.sharing(path)
        # It may be part of a repository, which git must then see, though the agent does not.
        if checkouts := [folder for folder in path.parents if (folder / ".git").exists()]:
            self._launcher = self._folder_only.showing(checkouts[0])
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
