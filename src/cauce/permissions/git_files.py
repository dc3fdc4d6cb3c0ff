"""The files outside `.git` that git runs, or reads its settings from."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from cauce.core.environment import Environment
from cauce.permissions.files import is_among, resolved, small_text, with_home
from cauce.permissions.scripts import is_run_by

_HEAD = re.compile(r"ref:|[0-9a-fA-F]{40}")
_SUBMODULE = re.compile(r"(?m)^\s*path\s*=\s*(.+?)\s*$")
# A `key = value` line of a config, perhaps after its `[section]`.
_SETTING = re.compile(r"(?m)^(?:[ \t]*\[[^\]\n]*\])?[ \t]*([\w-]+)[ \t]*=[ \t]*(.*)")
# Any other key's value is read as a command, since git has many that are.
_NO_COMMANDS = {
    *("name", "email", "url", "remote", "merge", "fetch", "defaultbranch"),
    *("excludesfile", "ignorerevsfile", "template"),
}


def is_in_git_folder(path: Path, top: Path) -> bool:
    """Whatever its name, a folder with a `HEAD` can be a repository. Looks no higher than `top`."""
    if path.name == "HEAD" or (sys.platform == "darwin" and path.name.upper() == "HEAD"):
        return True
    folders = [folder for folder in path.parents if folder.is_relative_to(top)]
    return any(_HEAD.match(small_text(folder / "HEAD")) for folder in folders)


def run_by_git(path: Path, environ: Environment) -> bool:
    """Whether it is a hook or a config, or is run by one, for a repository that holds it."""
    checkouts = [folder for folder in path.parents if (folder / ".git").exists()]
    return any(_run_in(checkout, path, environ) for checkout in checkouts or [path.parent])


def used_by_git(checkout: Path, environ: Environment) -> list[Path]:
    """Its configs, its folders of hooks, and what the hooks are links to."""
    configs, hook_folders, _ = _set_up_in(checkout, environ)
    return [*configs, *hook_folders, *map(resolved, _hooks_in(hook_folders))]


def global_ignore_file(environ: Environment) -> Path:
    for config, key, value in _settings(_user_configs(environ), environ):
        if key == "excludesfile":
            return _place(value, config.parent, environ)
    return with_home(f"{_user_folder(environ)}/ignore", environ)


def submodules_in(checkout: Path) -> list[Path]:
    return [checkout / name for name in _SUBMODULE.findall(small_text(checkout / ".gitmodules"))]


def is_linked_worktree(checkout: Path) -> bool:
    own, shared = _git_folders(checkout)
    return shared != own


def _run_in(checkout: Path, path: Path, environ: Environment) -> bool:
    configs, hook_folders, commands = _set_up_in(checkout, environ)
    # A hook is often a link to a script in the repository, or calls one.
    hooks = _hooks_in(hook_folders)
    if is_among(path, [*configs, *map(resolved, hooks)]) or is_among(path.parent, hook_folders):
        return True
    return is_run_by(path, "\n".join([*commands, *map(small_text, hooks)]), checkout, environ)


def _hooks_in(folders: list[Path]) -> list[Path]:
    return [hook for each in folders for hook in each.glob("*") if hook.suffix != ".sample"]


def _set_up_in(checkout: Path, environ: Environment) -> tuple[list[Path], list[Path], list[str]]:
    """Its config files, its folders of hooks, and the values that may be commands."""
    own, shared = _git_folders(checkout)
    configs = [
        *_user_configs(environ),
        resolved(shared / "config"),
        resolved(own / "config.worktree"),
    ]
    hook_folders, commands = [resolved(shared / "hooks")], []
    for config, key, value in _settings(configs, environ):
        if key == "hookspath":
            hook_folders.append(_place(value, checkout, environ))
        elif key == "path":
            configs.append(_place(value, config.parent, environ))
        elif key not in _NO_COMMANDS:
            commands.append(value.replace('"', ""))
    return configs, hook_folders, commands


def _git_folders(checkout: Path) -> tuple[Path, Path]:
    """The checkout's own, and the one that it shares with other worktrees."""
    own = checkout / ".git"
    if pointer := small_text(own).removeprefix("gitdir:").strip():
        own = checkout / pointer
    return own, own / small_text(own / "commondir").strip()


def _user_folder(environ: Environment) -> str:
    return f"{environ.get('XDG_CONFIG_HOME') or '~/.config'}/git"


def _user_configs(environ: Environment) -> list[Path]:
    names = ["/etc/gitconfig", "~/.gitconfig", f"{_user_folder(environ)}/config"]
    return [resolved(with_home(name, environ)) for name in names]


def _settings(configs: list[Path], environ: Environment) -> Iterator[tuple[Path, str, str]]:
    """Each file, key and value, with those of included files whatever their condition."""
    waiting, seen = list(configs), set()
    while waiting:
        config = waiting.pop()
        if resolved(config) in seen:
            continue
        seen.add(resolved(config))
        for key, value in _SETTING.findall(small_text(config).replace("\0", "")):
            if key.lower() == "path":
                waiting.append(_place(value, config.parent, environ))
            yield config, key.lower(), value


def _place(value: str, folder: Path, environ: Environment) -> Path:
    written = re.split(r"\s[#;]", value)[0].strip().strip('"')
    return resolved(folder / with_home(written, environ))
