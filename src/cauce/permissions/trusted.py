"""The files that cauce, git or an agent CLI later runs or trusts.

Writing one is as good as running a command, so it always asks. Names are compared without their
letter case, which some file systems ignore.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cauce.core.environment import Environment
from cauce.core.rules import Boundary, is_within
from cauce.permissions.files import is_among, resolved, small_text, with_home
from cauce.permissions.git_files import is_in_git_folder, run_by_git
from cauce.permissions.python_files import is_imported
from cauce.permissions.scripts import is_run_by

GIT = "git reads its settings from this file or runs it, so it can start any program."
CONFIG = "It is part of cauce's config, which says what the agent may do."
CODE = "cauce imports this file, so it runs with all of cauce's rights."
SERVER = "An MCP server that cauce starts may run this file."
STATE = "It is in cauce's state folder."
AGENT_CLI = "An agent CLI takes its settings from this file, or runs it in a hook or a server."
SHELL = "A shell runs this file when it starts, or finds it as a command."

_BY_NAME = {
    GIT: {
        *(".git", ".gitconfig", ".gitattributes", ".gitmodules", ".lfsconfig", ".ssh"),
        *(".githooks", ".husky", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml"),
    },
    CONFIG: {"cauce.yaml", "cauce.yml"},
    AGENT_CLI: {
        *(".claude", ".claude.json", ".mcp.json", ".codex", ".gemini", ".opencode"),
        *("opencode.json", "opencode.jsonc"),
    },
    SHELL: {
        *(".bashrc", ".bash_profile", ".bash_login", ".bash_aliases", ".profile"),
        *(".zshenv", ".zprofile", ".zshrc", ".zlogin"),
    },
}
TRUSTED_NAMES = frozenset().union(*_BY_NAME.values())
_CLI_FILES = (".claude/settings.json", ".claude/settings.local.json", ".mcp.json")


def why_trusted(path: Path, workdir: Path, boundary: Boundary, environ: Environment) -> str | None:
    """A sentence for the prompt, or None for an ordinary file."""
    # The working directory may itself lie below one of these names.
    top = workdir if path.is_relative_to(workdir) else Path(path.anchor)
    names = {part.casefold() for part in path.relative_to(top).parts}
    for reason, known in _BY_NAME.items():
        links = [workdir / name for name in known if (workdir / name).is_symlink()]
        if names & known or is_within(path, map(resolved, links)):
            return reason
    if is_in_git_folder(path, top) or run_by_git(path, environ):
        return GIT
    if is_among(path, boundary.config_files) or _is_env_of_a_config(path):
        return CONFIG
    if is_imported(path, boundary.modules):
        return CODE
    for folder, command in boundary.server_commands:
        if is_run_by(path, command, folder, environ):
            return SERVER
    if _is_in_state(path, workdir, boundary.state_dir):
        return STATE
    if _is_used_by_cli(path, workdir, environ) or is_within(path, _cli_homes(environ)):
        return AGENT_CLI
    if is_among(path.parent, _command_folders(environ)):
        return SHELL
    return None


def _is_env_of_a_config(path: Path) -> bool:
    configs = [path.with_name(name) for name in _BY_NAME[CONFIG]] if path.name else []
    return path.name.casefold() == ".env" and any(config.exists() for config in configs)


def _is_in_state(path: Path, workdir: Path, state_dir: Path | None) -> bool:
    """The agent's own worktree lies in the state folder too, and does not count."""
    if state_dir is None:
        return False
    if is_within(workdir.parent, [state_dir]) and path.is_relative_to(workdir):
        return False
    return is_within(path, [state_dir])


def _is_used_by_cli(path: Path, workdir: Path, environ: Environment) -> bool:
    """Claude Code's settings for a project, and what their hooks and servers run."""
    repository = next((each for each in workdir.parents if (each / ".git").exists()), workdir)
    for folder in {workdir, repository}:
        files = [resolved(folder / name) for name in _CLI_FILES]
        commands: list[str] = []
        for file in files:
            with suppress(ValueError, RecursionError):
                commands += _strings(json.loads(small_text(file)))
        if is_among(path, files) or is_run_by(path, "\n".join(commands), folder, environ):
            return True
    return False


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)
    elif isinstance(value, dict):
        # A permission rule names files too, and runs none.
        yield from _strings([each for key, each in value.items() if key != "permissions"])


def _cli_homes(environ: Environment) -> list[Path]:
    home = environ.get("CLAUDE_CONFIG_DIR")
    return [resolved(with_home(home, environ))] if home else []


def _command_folders(environ: Environment) -> list[Path]:
    folders = map(Path, os.get_exec_path(environ))
    return [resolved(folder) for folder in folders if folder.is_absolute()]
