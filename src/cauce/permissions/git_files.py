"""The files outside `.git` that git runs, or reads its settings from."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cauce.permissions.files import is_among, named_in, resolved, small_text

_HEAD = re.compile(r"ref:|[0-9a-fA-F]{40}")
_SETTING = re.compile(r"(?m)^(?:[ \t]*\[[^\]\n]*\])?[ \t]*([\w-]+)[ \t]*=[ \t]*(.*)")
_NO_FILES = {"name", "email", "url", "remote", "merge", "fetch", "defaultbranch"}


def is_in_git_folder(path: Path, top: Path) -> bool:
    """Whatever its name, a folder with a `HEAD` can be a repository. Looks no higher than `top`."""
    folders = [folder for folder in path.parents if folder.is_relative_to(top)]
    if path.name.casefold() == "head":
        return True
    return any(_HEAD.match(small_text(folder / "HEAD")) for folder in folders)


def run_by_git(path: Path) -> bool:
    """Whether it is a hook or a config, or is named in one, for a repository that holds it."""
    checkouts = [folder for folder in path.parents if (folder / ".git").exists()]
    for checkout in checkouts or [path.parent]:
        own, shared = _git_folders(checkout)
        configs = [*_user_configs(), shared / "config", own / "config.worktree"]
        named: list[Path] = []
        hook_folders = [resolved(shared / "hooks")]
        for config, key, value in _settings(configs):
            if key == "hookspath":
                hook_folders.append(_place(value, checkout))
            elif key == "path":
                named.append(_place(value, config.parent))
            elif key not in _NO_FILES:
                named += named_in(value, checkout)
        for folder in hook_folders:
            named += _hooks_in(folder, checkout)
        if is_among(path, [*map(resolved, configs), *named]) or is_among(path.parent, hook_folders):
            return True
    return False


def _git_folders(checkout: Path) -> tuple[Path, Path]:
    """The checkout's own, and the one that it shares with other worktrees."""
    own = checkout / ".git"
    if pointer := small_text(own).removeprefix("gitdir:").strip():
        own = checkout / pointer
    return own, own / small_text(own / "commondir").strip()


def _user_configs() -> list[Path]:
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    return [Path("/etc/gitconfig"), resolved(Path("~/.gitconfig")), resolved(folder / "git/config")]


def _settings(configs: list[Path]) -> Iterator[tuple[Path, str, str]]:
    """Each file, key and value, with those of included files whatever their condition."""
    waiting, seen = list(configs), set()
    while waiting:
        config = waiting.pop()
        if resolved(config) in seen:
            continue
        seen.add(resolved(config))
        for key, value in _SETTING.findall(small_text(config).replace("\0", "")):
            if key.lower() == "path":
                waiting.append(_place(value, config.parent))
            yield config, key.lower(), value


def _place(value: str, folder: Path) -> Path:
    written = re.split(r"\s[#;]", value)[0].strip().strip('"')
    return resolved(Path(written) if written.startswith("~") else folder / written)


def _hooks_in(folder: Path, checkout: Path) -> Iterator[Path]:
    """A hook is often a link to a script in the repository, or calls one."""
    for hook in folder.glob("*"):
        if hook.suffix != ".sample":
            yield resolved(hook)
            yield from named_in(small_text(hook), checkout)
