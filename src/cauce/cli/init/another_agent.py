"""Adding an agent for the current folder to a config that exists."""

import shlex
from pathlib import Path
from typing import Any

from cauce.channels.registry import read_channel
from cauce.cli.init import env_file
from cauce.cli.init.agent import ask_for_model, choose
from cauce.cli.init.project import (
    Project,
    agent_for,
    ask_for_project,
    project_at,
    repository_at,
    suggested_working_dir,
)
from cauce.cli.init.questions import Answers
from cauce.config.adding import ConfigEdit
from cauce.config.conform import plain_key
from cauce.config.load import Config
from cauce.config.yaml_editing import CannotEdit
from cauce.config.yaml_writing import inline, item_lines
from cauce.core.errors import CauceError, ConfigError
from cauce.core.settings import WORKTREE
from cauce.providers.claude_code.settings import API_KEY, ClaudeCodeSettings
from cauce.providers.registry import default_registry

_HOW_A_MODEL_IS_REACHED = ("base_url", "api_key_env", "binary")


async def agent_for_this_folder(config: Config, given: Answers) -> str | None:
    """The name of the agent that the config has for it already."""
    working_dir = given.working_dir or await suggested_working_dir(Path.cwd())
    return await agent_for(await project_at(Path.cwd(), working_dir), config)


def say_nothing_is_added(path: Path, agent: str) -> None:
    print(f"{path} has the agent `{agent}` for this project already, so nothing was added.")
    print("For a separate config, run `cauce init --no-add`.")


async def add_agent(path: Path, config: Config, given: Answers) -> None:
    project = await ask_for_project(Path.cwd(), given.working_dir)
    if present := await agent_for(project, config):
        say_nothing_is_added(path, present)
        return
    place = await _place(project)
    env_file.export(config.env_file)
    model = await ask_for_model(given.model, default=config.agent().model.name)
    reached = _how_it_is_reached(model, config)
    resolved = _with_aliases_looked_up(model, config)
    model_settings, _ = default_registry().read_settings(resolved, reached, config.folder)
    choices = await choose(resolved, model_settings, project, given.check)

    heirs = _agents_that_inherit_the_key(config)
    if heirs:
        choices.settings.pop("api_key_env", None)  # It inherits the key as they do.
    name = project.agent_name(taken=[agent.name for agent in config.agents])
    entry = {"name": name, "model": model, "model_config": place | reached | choices.settings}
    missing = env_file.missing_from(config.env_file, choices.variables)
    try:
        edit = ConfigEdit(path, default_registry(), read_channel)
        edit.add_agent(entry)
        if missing:
            await env_file.save(config.env_file, missing)
        edit.save()
    except CannotEdit as reason:
        _print_lines_to_add(entry, config, env_file.missing_from(config.env_file, missing))
        raise CauceError(f"{path} was not changed: {reason}. Add the lines above.") from None

    print(f"Added the agent `{name}` to {path}.")
    if config.channels:
        kinds = ", ".join(dict.fromkeys(channel.type for channel in config.channels))
        print(f"Whoever may write on {kinds} can choose it with `/agent {name}`.")
    if heirs and model_settings.key_variable == API_KEY:
        print(f"{API_KEY} is now kept from {', '.join(heirs)}. To share it, set `api_key_env`.")
    print(f"Next: `cauce doctor --config {shlex.quote(str(path))}`, then send `/reload`.")


async def _place(project: Project) -> dict[str, Any]:
    """The keys that say where it works. The config is elsewhere, so the path is a full one."""
    folder = str(project.folder)
    if not folder.isprintable():
        raise ConfigError(f"a config cannot hold the name {folder!a}. Rename the folder.")
    if not project.in_worktrees:
        return {"working_dir": folder}
    if await repository_at(project.folder) is None:
        raise ConfigError(f"{folder} is not a git repository. Pass `--working-dir .` instead.")
    return {"working_dir": WORKTREE, "worktree": {"repo": folder}}


def _with_aliases_looked_up(model: str, config: Config) -> str:
    alone = {"agents": [{"name": "new", "model": model}], "aliases": config.settings.aliases}
    return Config(alone, default_registry(), None, {}).agent().model.resolved


def _how_it_is_reached(model: str, config: Config) -> dict[str, Any]:
    """The address, key and binary of an agent that has this model already, to be copied."""
    for agent in config.agents:
        if agent.model.name.casefold() == model.strip().casefold():
            written = {plain_key(key): value for key, value in agent.entry.model_config.items()}
            return {key: written[key] for key in _HOW_A_MODEL_IS_REACHED if written.get(key)}
    return {}


def _agents_that_inherit_the_key(config: Config) -> list[str]:
    """Claude Code is given the API key unasked, but only while no other agent names it."""
    if any(API_KEY in agent.key_variables for agent in config.agents):
        return []
    return [
        agent.name
        for agent in config.agents
        if isinstance(agent.settings, ClaudeCodeSettings) and not agent.settings.key_variable
    ]


def _print_lines_to_add(entry: dict[str, Any], config: Config, variables: list[str]) -> None:
    print("Under `agents`:", *item_lines(entry), sep="\n  ")
    for number, channel in enumerate(config.channels, 1):
        print(f"In channel {number}, {channel.type}:")
        print(f"  agents: {inline([*channel.agents, entry['name']])}")
    if variables:
        print(f"In {config.env_file}:", *(f"{name}=…" for name in variables), sep="\n  ")
