"""`{{worktree}}`: a git worktree with a branch of its own, for a conversation or an agent.

Work is never removed. Where there is doubt that a worktree is untouched, it stays.
"""

import asyncio
import fcntl
import hashlib
import logging
import os
import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from cauce.core.errors import ConfigError, StartError
from cauce.core.processes import Launcher
from cauce.core.settings import WorktreeSettings
from cauce.core.shortening import MAX_ERROR_CHARS, error_text
from cauce.workspace.git import Git, NoRepository, failure
from cauce.workspace.untouched import fingerprint, is_untouched, seal_of

log = logging.getLogger(__name__)

SETUP_SECONDS = 900.0

# Included only in cauce's worktrees, which git knows by their folders' names. The usual way,
# `extensions.worktreeConfig`, would change the format of the user's repository.
_INCLUDE_KEY = "includeIf.gitdir:./worktrees/cauce-*.path"
_INCLUDED_FILE = "cauce.gitconfig"
_INCLUDED = "[push]\ndefault = current\nautoSetupRemote = true\n[core]\nlogAllRefUpdates = true\n"


@dataclass(frozen=True)
class Worktree:
    path: Path
    branch: str
    state: dict[str, str]
    """What `acquire` and `release` need to find it again."""
    git: Git


class Worktrees:
    def __init__(
        self,
        settings: WorktreeSettings,
        *,
        agent: str,
        root: Path,
        config_dir: Path,
        env: Mapping[str, str],
        launcher: Launcher,
    ) -> None:
        self._settings = settings
        self._agent = agent
        self.prefix = _slug(agent)
        self.root = root.resolve()
        self._checkout = (config_dir / (settings.repo or "")).resolve()
        self._env = dict(env)
        self._launcher = launcher
        self._found: Git | None = None
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @property
    def repository(self) -> Path:
        """Known once `check` has passed."""
        return self._git.common_dir

    @property
    def _git(self) -> Git:
        assert self._found
        return self._found

    async def check(self) -> None:
        """Refuse now what the first conversation would stumble on. Changes nothing."""
        await self._base()

    async def acquire(self, state: Mapping[str, str]) -> Worktree:
        """The worktree that `state` names, made and set up if need be."""
        repository = await self._repository()
        if self._settings.shared:
            # The hash parts agents whose names differ only in what `_slug` drops.
            owner = os.fsencode(f"{self._agent}\0{repository}\0{self.root}")
            name = f"{self.prefix}-{hashlib.sha256(owner).hexdigest()[:10]}-shared"
        else:
            name = _name(state, repository) or f"{self.prefix}-{secrets.token_hex(5)}"
        path, branch = self._place(name)
        known = _name(state, repository) == name
        base = state.get("worktree_base", "") if known else ""
        try:
            async with self._only_one(name):
                if not (path.is_dir() and seal_of(repository, path).exists()):
                    base = await self._make(repository, path, branch) or base
        except OSError as error:
            raise StartError(
                f"cannot make a worktree: {error}. Check the folder's permissions and free space."
            ) from None
        found = {"worktree_branch": branch, "worktree_base": base, "worktree_repo": str(repository)}
        return Worktree(path, branch, found, self._git.worktree(path))

    async def is_behind(self, state: Mapping[str, str]) -> bool:
        """Whether one made now would start from another commit."""
        return not self._settings.shared and state.get("worktree_base") != await self._base()

    async def release(self, state: Mapping[str, str]) -> bool:
        """Remove the worktree and its branch if they are untouched. Says whether they are gone."""
        try:
            repository = await self._repository()
            name = _name(state, repository)
            if name is None or self._settings.shared:
                return False
            path, branch = self._place(name)
            async with self._only_one(name):
                if not await is_untouched(
                    self._git, repository, path, branch, state.get("worktree_base")
                ):
                    return False
                await self._remove(repository, path, branch)
        except (ConfigError, StartError, OSError) as error:
            log.warning("kept the worktree of %s: %s", state.get("worktree_branch"), error)
            return False
        return True

    def _place(self, name: str) -> tuple[Path, str]:
        return self.root / f"cauce-{name}", f"cauce/{name}"

    @asynccontextmanager
    async def _only_one(self, name: str) -> AsyncIterator[None]:
        async with self._locks.setdefault(name, asyncio.Lock()), AsyncExitStack() as stack:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._settings.shared:
                # Another cauce process may want the same one.
                await stack.enter_async_context(_locked(self.root / f"{name}.lock", os.O_CREAT))
            yield

    async def _make(self, repository: Path, path: Path, branch: str) -> str | None:
        """Returns the commit that the branch starts from, if the branch is new."""
        if path.exists():
            if not seal_of(repository, path).parent.is_dir():
                raise StartError(
                    f"{path} is no longer a worktree of {self._checkout}. "
                    "Save what you need from it, then delete it."
                )
            await self._set_up(repository, path)
            return None
        base = None if await self._git.commit(f"refs/heads/{branch}") else await self._base()
        try:
            async with _locked(repository):
                await self._configure(repository)
                if seal_of(repository, path).parent.exists():
                    await self._git.output("worktree", "remove", "--force", str(path))
                if base:
                    await self._git.output("branch", "--no-track", branch, base)
                await self._git.output("worktree", "add", "--quiet", str(path), branch)
            await self._set_up(repository, path)
        except BaseException:
            # Nobody has been given this folder, and no state would lead back to a new branch.
            try:
                await self._remove(repository, path, branch if base else None)
            except StartError as error:
                log.warning("could not remove the unfinished worktree %s: %s", path, error)
            raise
        return base

    async def _configure(self, repository: Path) -> None:
        if not (repository / _INCLUDED_FILE).exists():
            (repository / _INCLUDED_FILE).write_text(_INCLUDED)
        if not (await self._git.run("config", "--local", "--get", _INCLUDE_KEY)).ok:
            await self._git.output("config", "--local", _INCLUDE_KEY, _INCLUDED_FILE)

    async def _set_up(self, repository: Path, path: Path) -> None:
        if command := self._settings.setup:
            done = await self._launcher.run(
                ["/bin/sh", "-c", command],
                cwd=path,
                env=self._env,
                timeout=SETUP_SECONDS,
                max_output=MAX_ERROR_CHARS,
                merge_stderr=True,
            )
            if not done.ok:
                raise StartError(
                    f"`worktree.setup` {failure(done, SETUP_SECONDS)}. Correct it; it runs again "
                    f"with the next message. Its output ended:\n{error_text(done.stdout)}"
                )
        seal_of(repository, path).write_text(await fingerprint(self._git.worktree(path)))

    async def _remove(self, repository: Path, path: Path, branch: str | None) -> None:
        async with _locked(repository):
            if seal_of(repository, path).parent.exists():
                await self._git.output("worktree", "remove", "--force", str(path))
            if branch and await self._git.commit(f"refs/heads/{branch}"):
                await self._git.output("branch", "-D", branch)

    async def _repository(self) -> Path:
        """The git folder that all of the repository's worktrees share."""
        if self._found is None:
            remedy = "Run `git init` there, or name a repository in `worktree.repo`."
            key = ("worktree", "repo") if self._settings.repo else ("working_dir",)
            if not self._checkout.is_dir():
                raise ConfigError(f"{self._checkout} is not a folder. Name a repository.", key)
            try:
                self._found = await Git.find(
                    self._checkout, self._env, self._launcher, bare_too=True
                )
            except NoRepository as error:
                raise ConfigError(
                    f"{self._checkout} is not a git repository that cauce can use. {remedy} "
                    f"git said: {error}",
                    key,
                ) from None
        return self._found.common_dir

    async def _base(self) -> str:
        await self._repository()
        base = self._settings.base
        if commit := await self._git.commit(base):
            return commit
        if base == "HEAD":
            raise ConfigError(
                f"{self._checkout} has no commit to start a worktree from. Make a first commit.",
                ("working_dir",),
            )
        raise ConfigError(
            f"`{base}` is no branch, tag or commit of {self._checkout}. Fetch it, or name another.",
            ("worktree", "base"),
        )


def _name(state: Mapping[str, str], repository: Path) -> str | None:
    """The conversation's own worktree in this repository, if it has one."""
    match = re.fullmatch(r"cauce/([a-z0-9-]+-[0-9a-f]{10})", state.get("worktree_branch", ""))
    return match[1] if match and state.get("worktree_repo") == str(repository) else None


def _slug(agent: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", agent.lower()))[:32].rstrip("-") or "agent"


@asynccontextmanager
async def _locked(path: Path, flags: int = 0) -> AsyncIterator[None]:
    """A lock across processes. git fails, and does not wait, when it meets one of its own."""
    fd = os.open(path, os.O_RDONLY | flags, 0o600)
    try:
        while True:
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(0.02)
        yield
    finally:
        os.close(fd)
