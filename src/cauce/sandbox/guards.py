"""What an agent may not change in a plain folder, since something outside runs or trusts it.

A private clone needs none of this, as nothing outside uses its files.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from cauce.core.environment import Environment
from cauce.core.errors import ConfigError
from cauce.core.rules import Boundary
from cauce.permissions.files import resolved, with_home
from cauce.permissions.git_files import is_linked_worktree, submodules_in, used_by_git
from cauce.permissions.python_files import is_imported
from cauce.permissions.trusted import TRUSTED_NAMES
from cauce.sandbox.toolchains import command_folders

NESTED_LEVELS = 3
"""How deep a folder is searched for other repositories."""
_SCRIPTS = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb"}
_MOVE = 'Move the config out of it, or use working_dir: "{{worktree}}".'


def refuse_unsafe_folder(folder: Path, boundary: Boundary, environ: Environment) -> None:
    """Raises for a folder that read-only files cannot make safe, as a new file would do harm."""

    def refusal(problem: str, remedy: str = _MOVE) -> ConfigError:
        return ConfigError(f"the agent's folder, {folder}, {problem} {remedy}", ("sandbox",))

    if resolved(with_home("~", environ)).is_relative_to(folder):
        raise refusal("holds your home.", "Name a project's folder in `working_dir`.")
    if folder == boundary.state_dir:
        raise refusal("is cauce's state folder.", "Set another `state_dir`.")
    if code := next(_imported_from(folder, boundary), None):
        raise refusal(f"holds code that cauce imports ({code}), which would run outside.")
    starts_in = [place for place, _ in boundary.server_commands]
    scripts = [file for file in boundary.config_files if file.suffix in _SCRIPTS]
    if any(path.is_relative_to(folder) for path in (*starts_in, *scripts)):
        raise refusal("is where an MCP server starts or has its script, and that runs outside.")
    if is_linked_worktree(folder):
        remedy = 'Name it in `worktree.repo`, and use working_dir: "{{worktree}}".'
        raise refusal("is a linked worktree, whose repository a sandbox must not see.", remedy)
    trusted = [folder / name for name in TRUSTED_NAMES]
    for path in (*boundary.named_files, *trusted, *command_folders(environ)):
        for step in (path, *path.parents):
            if os.path.islink(step) and resolved(step.parent).is_relative_to(folder):  # noqa: PTH114
                remedy = "Put the real file there, or name the real path."
                raise refusal(f"holds {step}, a link that it could replace.", remedy)
    for commands in map(resolved, command_folders(environ)):
        if commands == folder or (commands.is_relative_to(folder) and not commands.is_dir()):
            raise refusal("could supply cauce's commands.", f"Take {commands} out of PATH.")


def read_only_in(folder: Path, boundary: Boundary, environ: Environment) -> list[Path]:
    """The folder's paths that must be read-only. Only what exists can be made so."""
    paths = [folder / name for name in TRUSTED_NAMES]
    paths += _nested_repositories(folder)
    paths += used_by_git(folder, environ)
    paths += [file for file in boundary.config_files if file.is_file()]
    paths += map(resolved, (Path(sys.prefix), Path(sys.base_prefix)))
    for commands in map(resolved, command_folders(environ)):
        is_venv = (commands.parent / "pyvenv.cfg").exists() and commands.parent != folder
        paths.append(commands.parent if is_venv else commands)
    inside = {path for path in paths if folder in path.parents}
    return sorted(path for path in inside if path.exists() and resolved(path) == path)


def trusted_names_in(folder: Path) -> set[str]:
    """The entries at its top that git, cauce, a shell or an agent CLI would act on."""
    return {name for name in TRUSTED_NAMES if os.path.lexists(folder / name)}


def _nested_repositories(folder: Path) -> Iterator[Path]:
    """Each one's `.git`. For a submodule that is not checked out, the place where it would be."""
    for submodule in submodules_in(folder):
        git = submodule / ".git"
        yield git if git.exists() else git.parent
    for above, folders, files in os.walk(folder):
        if ".git" in (*folders, *files):
            yield Path(above, ".git")
        is_deep = len(Path(above).relative_to(folder).parts) >= NESTED_LEVELS
        folders[:] = [] if is_deep else set(folders) - {".git", ".venv", "node_modules"}


def _imported_from(folder: Path, boundary: Boundary) -> Iterator[Path]:
    installed = [resolved(Path(prefix)) for prefix in (sys.prefix, sys.base_prefix)]
    for place in map(resolved, _places_of_code(boundary)):
        is_read_only = any(place.is_relative_to(each) and each != folder for each in installed)
        if place.is_relative_to(folder) and not is_read_only:
            yield place
    # The folder may itself be a package that is in use. The current one is passed over, since
    # `is_imported` counts it as such under `python -m cauce`.
    if folder != Path.cwd() and is_imported(folder / "any.py", boundary.modules):
        yield folder


def _places_of_code(boundary: Boundary) -> Iterator[Path]:
    for module in boundary.modules:
        yield from (module, module.with_suffix(".py"))
    yield from map(Path, sys.path)
    # A package that is installed for editing can be found by other means than that path.
    for name in ("cauce", *boundary.installed_modules):
        with suppress(ImportError, ValueError):
            if (spec := find_spec(name)) and spec.has_location and spec.origin:
                yield Path(spec.origin)
