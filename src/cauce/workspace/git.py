"""The one way that cauce runs git for itself.

A repository's files and config can name programs for git to start: hooks, a file system monitor,
diff drivers and filters. None of them runs here on what an agent wrote. And git is told where its
folder is, so that nothing in the work tree can point it at another.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cauce.core.errors import StartError
from cauce.core.processes import Completed, Launcher
from cauce.core.shortening import error_text

GIT_SECONDS = 600.0
MAX_GIT_OUTPUT = 256 * 1024 * 1024

_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "log.showSignature=false"),
    *("submodule.recurse=false", "core.quotePath=false"),
)
# To tell whether a nested repository is dirty, git would run in it, with that one's config.
_DIFF_OPTIONS = ("--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", "--submodule=short")
_RUN_NO_FILTER = {"config", "for-each-ref", "init", "log", "merge-base", "rev-list", "rev-parse"}
_LFS = re.compile(r"git-lfs (?:filter-process|clean|smudge)(?: --skip)?(?: -- %f)?")
_EMPTY = "CAUCE_GIT_EMPTY"


class NoRepository(StartError):
    """Its message is git's own."""


@dataclass(frozen=True)
class Git:
    """One checkout of a repository, or a bare one."""

    git_dir: Path
    common_dir: Path
    """The git folder that all of the repository's worktrees share."""
    work_tree: Path | None
    cwd: Path
    env: Mapping[str, str]
    launcher: Launcher = field(compare=False)
    settings: tuple[str, ...] = ()
    """Each as `key=value`, over those of its config."""
    is_new: bool = False
    """No agent has been in it yet, so its config names no program."""

    @classmethod
    async def find(
        cls, folder: Path, env: Mapping[str, str], launcher: Launcher, bare_too: bool = False
    ) -> "Git":
        """The repository that holds `folder`. This is the only time that git searches for it."""
        options = [] if bare_too else ["-c", "safe.bareRepository=explicit"]
        facts = ("--is-inside-work-tree", "--show-cdup", "--git-common-dir", "--absolute-git-dir")
        done = await _start(launcher, [*options, "rev-parse", *facts], folder, env)
        if not done.ok:
            raise NoRepository(error_text(done.stderr))
        inside, up, *_ = lines = os.fsdecode(done.stdout).removesuffix("\n").split("\n")
        work_tree = (folder / up).resolve() if inside == "true" else None
        return cls(
            Path(lines[-1]), (folder / lines[-2]).resolve(), work_tree, folder, env, launcher
        )

    def worktree(self, path: Path) -> "Git":
        """By the repository's own record of it, whatever its `.git` file says by now."""
        git_dir = self.common_dir / "worktrees" / path.name
        return replace(self, git_dir=git_dir, work_tree=path, cwd=path)

    def writing_to(self, scratch: Path) -> "Git":
        """With its index and any new object in that folder, so that its own may be read-only."""
        objects = scratch / "objects"
        (objects / "info").mkdir(parents=True)
        (objects / "info/alternates").write_bytes(bytes(self.common_dir / "objects"))
        env = {"GIT_INDEX_FILE": str(scratch / "index"), "GIT_OBJECT_DIRECTORY": str(objects)}
        return replace(self, env={**self.env, **env}, launcher=self.launcher.sharing(scratch))

    def with_settings(self, *settings: str) -> "Git":
        return replace(self, settings=settings)

    async def is_ancestor(self, older: str, newer: str) -> bool:
        return (await self.run("merge-base", "--is-ancestor", older, newer)).ok

    async def commit(self, ref: str) -> str | None:
        done = await self.run("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        return done.stdout.decode().strip() if done.ok else None

    async def output(self, *args: str, max_output: int = MAX_GIT_OUTPUT) -> bytes:
        done = await self.run(*args, max_output=max_output)
        if not done.ok:
            said = error_text(done.stderr)
            raise StartError(f"`git {args[0]}` {failure(done, GIT_SECONDS)}: {said}")
        if done.dropped:
            raise StartError(f"`git {args[0]}` printed over the limit of {max_output >> 20} MiB.")
        return done.stdout

    async def run(self, command: str, *args: str, max_output: int = MAX_GIT_OUTPUT) -> Completed:
        options = [f"--git-dir={self.git_dir}"]
        if self.work_tree:
            options.append(f"--work-tree={self.work_tree}")
        for setting in self.settings:
            options += ["-c", setting]
        if command not in _RUN_NO_FILTER and not self.is_new:
            keys = await self._keys_to_blank()
            if command == "worktree":  # A checkout of a commit is wrong without its filters.
                keys = {key for key in keys if not key.startswith("filter.")}
            options += [f"--config-env={key}={_EMPTY}" for key in keys]
        if command == "diff":
            args = (*_DIFF_OPTIONS, *args)
        return await _start(
            self.launcher, [*options, command, *args], self.cwd, self.env, max_output
        )

    async def has_filters(self) -> bool:
        """Such as git-crypt's. With it turned off, a file cannot be compared with its commit."""
        return any(key.startswith("filter.") for key in await self._keys_to_blank())

    async def _keys_to_blank(self) -> set[str]:
        """git has no switch for filters, or for hooks in its config: each is turned off by name.

        Git LFS's own filter stays on, since it starts nothing that the repository holds.
        """
        listed = await self.run("config", "--null", "--get-regexp", r"^(filter|hook)\..*\.")
        keys: set[str] = set()
        for entry in filter(None, os.fsdecode(listed.stdout).split("\0")):
            key, _, value = entry.partition("\n")
            section, _, name = key.rpartition(".")
            if section.startswith("hook."):
                keys.add(f"{section}.enabled")
            elif name in ("clean", "smudge", "process") and not _LFS.fullmatch(value):
                keys |= {key, f"{section}.required"}
        return keys


async def _start(
    launcher: Launcher,
    args: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    max_output: int = MAX_GIT_OUTPUT,
) -> Completed:
    settings = [part for setting in _SETTINGS for part in ("-c", setting)]
    try:
        return await launcher.run(
            ["git", "-C", str(folder), *settings, *args],
            cwd=Path("/"),
            env={**env, _EMPTY: ""},
            timeout=GIT_SECONDS,
            max_output=max_output,
            tether=False,  # Killed midway, git would leave its lock files behind.
        )
    except OSError as error:
        raise StartError(
            f"This needs git ({error.strerror}). Install it and put it on PATH."
        ) from None


def failure(done: Completed, limit: float) -> str:
    return f"took over {limit:g} s" if done.timed_out else f"exited with status {done.returncode}"
