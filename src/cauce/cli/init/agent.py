"""Deciding on an agent: its model, who pays for that, its check, and whether it has a sandbox."""

import os
import shutil
import sys
from dataclasses import dataclass, field
from getpass import getpass
from typing import Any

from cauce.cli.init.check_proposal import proposed_check
from cauce.cli.init.project import Project, repository_at
from cauce.cli.init.questions import ask, ask_secret, typed
from cauce.cli.models import available_models, is_set
from cauce.core.errors import ConfigError
from cauce.core.rules import Boundary
from cauce.core.settings import ModelSettings, SandboxSettings
from cauce.providers.acp.any_agent import AnyAcpSettings
from cauce.providers.acp.provider import AcpSettings
from cauce.providers.agent_cli.settings import CliSettings
from cauce.providers.claude_code.installed import logged_in
from cauce.providers.claude_code.settings import (
    API_KEY,
    CREDENTIALS,
    OAUTH_TOKEN,
    ClaudeCodeSettings,
)
from cauce.sandbox.setup import SandboxUnavailable, build_walls
from cauce.workspace.seed import refuse_partial_clone


@dataclass
class Choices:
    """What was decided for an agent, but for its name, its model and its folder."""

    settings: dict[str, Any] = field(default_factory=dict)
    """Keys of its `model_config`."""
    variables: list[str] = field(default_factory=list)
    """Those that it needs in the `.env`."""


async def ask_for_model(given: str | None, default: str | None = None) -> str:
    if given:
        return given
    found = await available_models()
    has_login = "claude-code" in dict(found)
    if not has_login and is_set(API_KEY) and shutil.which("claude"):
        found.insert(0, ("claude-code", f"claude is on PATH, and {API_KEY} is set"))
    print("Models found:", *(f"\n  {name}: {why}" for name, why in found), sep="")
    return ask("Model", "--model", default or found[0][0])


async def choose(
    name: str, model: ModelSettings, project: Project, given_check: str | None
) -> Choices:
    choices = Choices()
    if isinstance(model, AnyAcpSettings):
        raise ConfigError("`acp` needs a `command`. Begin with another model, and edit the file.")
    if key_variable := _key_variable(name, model):
        ask_secret(key_variable, "The model's API key")
        choices.variables.append(key_variable)
    check = _check(project, given_check)
    sandboxed = await _sandbox_works(project)
    if isinstance(model, ClaudeCodeSettings) and not model.key_variable:
        credential = await _claude_credential(model, sandboxed)
        if credential:
            choices.variables.append(credential)
        else:
            sandboxed = False
        if credential == API_KEY:
            choices.settings["api_key_env"] = API_KEY
    if isinstance(model, AcpSettings) and not sandboxed:
        raise ConfigError(
            "this agent cannot be made to ask about all that it does, so it needs the sandbox. "
            "Choose another model, or see `accept_no_sandbox` in the manual."
        )
    if sandboxed:
        choices.settings["sandbox"] = True
    else:
        choices.settings["allowed_tools"] = ["read_file", "send_file"]
        choices.settings["ask_tools"] = ["write_file", "bash"]
    if check:
        choices.settings["check"] = check
    return choices


def _key_variable(name: str, model: ModelSettings) -> str | None:
    """Of a CLI's several vendors: the one in the model's name, or whose key is set, or chosen."""
    if model.key_variable or not isinstance(model, CliSettings):
        return model.key_variable
    _, _, model_id = name.partition("/")  # As `openai/gpt-5.5`, of `opencode/openai/gpt-5.5`.
    for vendor in model.vendors:
        if model_id.startswith(f"{vendor.name}/"):
            return vendor.key_variable
    variables = [vendor.key_variable for vendor in model.vendors]
    chosen = next(filter(is_set, variables), "")
    while chosen not in variables:
        question = f"Which key it uses ({', '.join(variables)})"
        chosen = ask(question, "its key in the environment", variables[0]).upper()
    return chosen


def _check(project: Project, given: str | None) -> str:
    """Empty for none."""
    if given is None and (proposed := proposed_check(project.folder)):
        given = ask("The command that checks its work, or `none`", "--check", proposed)
    if not given or given.strip().lower() in ("", "none"):
        return ""
    print(f"The check is `{given}`.")
    if project.in_worktrees:
        print("A new worktree has only what is committed. Install the rest in `worktree.setup`.")
    return given


async def _sandbox_works(project: Project) -> bool:
    plain = None if project.in_worktrees else project.folder
    try:
        await build_walls(SandboxSettings(), Boundary(), os.environ, plain)
        if project.in_worktrees and (git := await repository_at(project.folder)):
            await refuse_partial_clone(git, "HEAD")
    except SandboxUnavailable as error:
        print(f"No sandbox, so each command will ask you first. {error.cure}")
    except ConfigError as error:
        print(f"No sandbox, so each command will ask you first: {error.problem}")
    else:
        print("The sandbox works here.")
        return True
    return False


async def _claude_credential(model: ClaudeCodeSettings, sandboxed: bool) -> str | None:
    """The variable whose value pays for Claude Code. Its login cannot be used in a sandbox."""
    if not sandboxed:
        if is_set(API_KEY) and not await logged_in(os.environ, model.binary):
            return API_KEY
        return None
    for name in CREDENTIALS:
        if is_set(name):
            return name
    print("Claude Code needs a token there. Run `claude setup-token` in another terminal.")
    if sys.stdin.isatty() and (token := typed(getpass, "The token, or Enter for no sandbox: ")):
        os.environ[OAUTH_TOKEN] = token
        return OAUTH_TOKEN
    print(f"No sandbox without {OAUTH_TOKEN}, so each command will ask you first.")
    return None
