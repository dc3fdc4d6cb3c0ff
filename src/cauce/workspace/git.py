"""The one way that cauce runs git for itself.

A repository's files and config can name programs for git to start: hooks, a file system monitor,
diff and merge drivers, and filters. None of them runs here on what an agent wrote. And git is told
where its folder is, so that nothing in the work tree can point it at another.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cauce import nofollow
from cauce.core.errors import CauceError, StartError
from cauce.core.processes import Completed, Launcher
from cauce.core.shortening import error_text

GIT_SECONDS = 600.0
MAX_GIT_OUTPUT = 256 * 1024 * 1024
FETCH_ONLY = (
    *("--no-tags", "--no-prune", "--no-recurse-submodules", "--no-write-fetch-head"),
    "--no-auto-gc",
)
UNDER_WAY = ("rebase-merge", "rebase-apply", "CHERRY_PICK_HEAD", "REVERT_HEAD")
"""What a git folder holds during a rebase or the like."""
DEFAULT_IDENTITY = {"user.name": "cauce", "user.email": "cauce@localhost"}
"""The author of a commit, where the user's config names none."""

_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "log.showSignature=false"),
    *("submodule.recurse=false", "core.quotePath=false", "core.splitIndex=false"),
)
# To tell whether a nested repository is dirty, git would run in it, with that one's config.
_DIFF_OPTIONS = ("--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", "--submodule=short")
_RUN_NO_FILTER = {
    *("config", "for-each-ref", "init", "log", "merge-base", "rev-list", "rev-parse", "remote"),
    *("check-attr", "check-ignore", "commit-tree", "pack-objects", "unpack-objects", "var"),
}
_LFS = re.compile(r"git-lfs (?:filter-process|clean|smudge)(?: --skip)?(?: -- %f)?")
_EMPTY, _FALSE = "CAUCE_GIT_EMPTY", "CAUCE_GIT_FALSE"


class GitFailed(StartError):
    """Its message ends in what git said."""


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
    programs: frozenset[str] | None = None
    """The keys of its config that name a program. If None, each command looks them up."""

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
        """A linked worktree, found by the repository's record and not by its own `.git` file."""
        git_dir = self.common_dir / "worktrees" / path.name
        return replace(self, git_dir=git_dir, work_tree=path, cwd=path)

    def writing_to(self, scratch: Path) -> "Git":
        """With its index and any new object in that folder, so that its own may be read-only."""
        objects = scratch / "objects"
        if self.common_dir != scratch:
            with nofollow.open_file(objects / "info/alternates", "wb") as alternates:
                alternates.write(bytes(self.common_dir / "objects"))
        git = self.with_env(
            GIT_INDEX_FILE=str(scratch / "index"), GIT_OBJECT_DIRECTORY=str(objects)
        )
        return replace(git, launcher=self.launcher.sharing(scratch))

    def at_top(self) -> "Git":
        """Run from the top of the work tree, where the paths that git prints begin."""
        return replace(self, cwd=self.work_tree or self.cwd)

    def with_env(self, **variables: str) -> "Git":
        return replace(self, env={**self.env, **variables})

    def as_new(self) -> "Git":
        """Skip reading the config, for a repository that no agent has been in yet."""
        return replace(self, programs=frozenset())

    async def with_config_read(self) -> "Git":
        """Read the config once, for several commands in a row."""
        return replace(self, programs=await self._program_keys())

    def with_settings(self, *settings: str) -> "Git":
        return replace(self, settings=settings)

    async def setting(self, key: str) -> str:
        """A value of its config. Empty if it is not set."""
        return os.fsdecode((await self.run("config", "--get", key)).stdout).strip()

    async def merge_base(self, one: str, other: str) -> str:
        """The last commit that the two share. Empty if there is none."""
        return (await self.run("merge-base", one, other)).stdout.decode().strip()

    async def is_ancestor(self, older: str, newer: str) -> bool:
        return (await self.run("merge-base", "--is-ancestor", older, newer)).ok

    async def commit(self, ref: str) -> str | None:
        done = await self.run("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        return done.stdout.decode().strip() if done.ok else None

    async def branch_tip(self, branch: str) -> str | None:
        return await self.commit(f"refs/heads/{branch}")

    async def move_head(self, commit: str, branch: str) -> None:
        """Put HEAD and `branch` at the commit, or detach HEAD there. No file or index changes."""
        if branch:
            await self.output("update-ref", f"refs/heads/{branch}", commit)
            await self.output("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        else:
            await self.output("update-ref", "--no-deref", "HEAD", commit)

    async def commit_tree(self, tree: str, parents: Sequence[str], message: str) -> str:
        """A new commit, on no branch. It is the user's, if git knows who that is."""
        git = self
        if not (await self.run("var", "GIT_COMMITTER_IDENT")).ok:
            git = self.with_settings(*(f"{key}={value}" for key, value in DEFAULT_IDENTITY.items()))
        options = [f"-p{parent}" for parent in dict.fromkeys(parents) if parent]
        return await git.text("commit-tree", *options, tree, stdin=f"{message}\n".encode())

    async def send_objects(self, to: "Git", revisions: Sequence[str], checked: bool) -> None:
        """Copy objects as a pack. Neither side opens the other, so either may be in a sandbox."""
        await to.unpack(await self.pack(revisions), checked)

    async def pack(self, revisions: Sequence[str], most_bytes: int = MAX_GIT_OUTPUT) -> bytes:
        wanted = "".join(f"{revision}\n" for revision in revisions).encode()
        options = ("-q", "--revs", "--stdout")
        return await self.output("pack-objects", *options, stdin=wanted, max_output=most_bytes)

    async def unpack(self, pack: bytes, checked: bool) -> None:
        options = ["--strict"] if checked else []
        await self.output("unpack-objects", "-q", *options, stdin=pack)

    async def text(self, *args: str, stdin: bytes = b"") -> str:
        return os.fsdecode(await self.output(*args, stdin=stdin)).strip()

    async def names(self, *args: str, stdin: bytes = b"") -> list[str]:
        """What a command prints under `-z`."""
        return split_names(await self.output(*args, stdin=stdin))

    async def output(
        self, *args: str, max_output: int = MAX_GIT_OUTPUT, stdin: bytes = b""
    ) -> bytes:
        done = await self.run(*args, max_output=max_output, stdin=stdin)
        if not done.ok:
            said = error_text(done.stderr)
            raise GitFailed(f"`git {args[0]}` {failure(done, GIT_SECONDS)}: {said}")
        if done.dropped:
            raise StartError(f"`git {args[0]}` printed over the limit of {max_output >> 20} MiB.")
        return done.stdout

    async def run(
        self, command: str, *args: str, max_output: int = MAX_GIT_OUTPUT, stdin: bytes = b""
    ) -> Completed:
        options = [f"--git-dir={self.git_dir}"]
        if self.work_tree:
            options.append(f"--work-tree={self.work_tree}")
        for setting in self.settings:
            options += ["-c", setting]
        if command not in _RUN_NO_FILTER:
            keys = await self._program_keys()
            if command == "worktree":  # A checkout of a commit is wrong without its filters.
                keys = frozenset(key for key in keys if not key.startswith("filter."))
            for key in keys:
                # An empty merge driver would succeed, and drop one side's change.
                value = _FALSE if key.startswith("merge.") else _EMPTY
                options.append(f"--config-env={key}={value}")
        if command == "diff":
            args = (*_DIFF_OPTIONS, *args)
        return await _start(
            self.launcher, [*options, command, *args], self.cwd, self.env, max_output, stdin
        )

    async def has_filters(self) -> bool:
        """Whether a filter such as git-crypt's is off here, so that its files seem changed."""
        return any(key.startswith("filter.") for key in await self._program_keys())

    async def needing_a_filter(self, paths: Sequence[str]) -> list[str]:
        """Those that git stores through a filter which is turned off here."""
        keys = await self._program_keys()
        if not paths or not any(key.startswith("filter.") for key in keys):
            return []
        options = ("-z", "--stdin", "filter")
        found = await self.at_top().names("check-attr", *options, stdin=join_names(paths))
        filters = dict(zip(found[::3], found[2::3], strict=True))
        return [path for path, name in filters.items() if f"filter.{name}.required" in keys]

    async def _program_keys(self) -> frozenset[str]:
        """git has no switch for filters, drivers or its config's hooks. Each is turned off by name.

        Git LFS's own filter stays on, since it starts nothing that the repository holds.
        """
        if self.programs is not None:
            return self.programs
        listed = await self.run("config", "--null", "--get-regexp", r"^(filter|hook|merge)\..*\.")
        keys: set[str] = set()
        for entry in filter(None, os.fsdecode(listed.stdout).split("\0")):
            key, _, value = entry.partition("\n")
            section, _, name = key.rpartition(".")
            if section.startswith("hook."):
                keys.add(f"{section}.enabled")
            elif section.startswith("merge.") and name == "driver":
                keys.add(key)
            elif name in ("clean", "smudge", "process") and not _LFS.fullmatch(value):
                keys |= {key, f"{section}.required"}
        return frozenset(keys)


def split_names(output: bytes) -> list[str]:
    return [os.fsdecode(name) for name in output.split(b"\0") if name]


def join_names(names: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)


def copy_index(index: Path, copy: Path) -> None:
    """Copy it with its time, by which git tells the files that may have changed since."""
    copy.unlink(missing_ok=True)
    try:
        data, written = nofollow.read_file(index, MAX_GIT_OUTPUT), index.lstat().st_mtime_ns
    except FileNotFoundError:
        return
    except OSError as error:
        raise CauceError(f"cannot read {index}: {error.strerror}.") from None
    if data is None:
        raise CauceError(f"{index} is not a file of at most {MAX_GIT_OUTPUT >> 20} MiB.")
    with nofollow.open_file(copy, "xb") as file:
        file.write(data)
    os.utime(copy, ns=(written, written), follow_symlinks=False)


async def _start(
    launcher: Launcher,
    args: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    max_output: int = MAX_GIT_OUTPUT,
    stdin: bytes = b"",
) -> Completed:
    settings = [part for setting in _SETTINGS for part in ("-c", setting)]
    try:
        return await launcher.run(
            ["git", "-C", str(folder), *settings, *args],
            cwd=Path("/"),
            env={**env, _EMPTY: "", _FALSE: "false"},
            stdin=stdin,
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
