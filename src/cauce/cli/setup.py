"""The config, or what stands in for one."""

import os
from pathlib import Path

from msgspec.structs import replace

from cauce.app.setup import output_policy
from cauce.channels.registry import read_channel
from cauce.cli.exports import Exports
from cauce.cli.logs import Log
from cauce.cli.models import best_model
from cauce.cli.streams import tell
from cauce.config.load import Config, find_config
from cauce.core.errors import ConfigError
from cauce.core.wire import Json
from cauce.output.policy import OutputPolicy
from cauce.permissions.tool_rules import ALLOWED_BY_DEFAULT, ASKING_BY_DEFAULT
from cauce.providers.registry import default_registry


def required_path(given: Path | None) -> Path:
    if (path := find_config(given)) is None:
        raise ConfigError("no config was found. Run `cauce init`, or pass --config FILE.")
    return path


def required_config(given: Path | None, channels: bool = True) -> Config:
    return Exports(channels).read(required_path(given))


def any_config(given: Path | None) -> Config:
    """For a command that needs no model."""
    return Exports().read(path) if (path := find_config(given)) else _default_config("local")


def local_policy(config: Config, redact: bool) -> OutputPolicy:
    """For `chat` and `run`, where redaction can be turned off."""
    policy = output_policy(config, redact and config.settings.output.redact)
    Log("brief", policy.redact)
    return policy


async def config_or_default(
    given: Path | None, model: str | None, exports: Exports | None = None
) -> Config:
    if path := find_config(given):
        return (exports or Exports()).read(path)
    if model is None:
        model, why = await best_model()
        tell(f"Using {model} ({why}). To change it, pass --model or write a cauce.yaml.")
    return _default_config(model)


def with_send_file(default: Config) -> Config:
    """The stand-in for a config, with `send_file` allowed beside the default tools."""
    model = default.agent().model
    if model.resolved.partition("/")[0] == "local":  # It has no tools, and would warn of rules.
        return default
    # Written rules take the place of all defaults, among them Claude Code's subagents.
    implied = replace(model.settings, working_dir=".").implied_tools
    rules = {
        "allowed_tools": [*ALLOWED_BY_DEFAULT, *implied, "send_file"],
        "ask_tools": [*ASKING_BY_DEFAULT],
    }
    return _default_config(model.name, rules)


def _default_config(model: str, settings: Json | None = None) -> Config:
    agents = [{"name": "cauce", "model": model, "model_config": settings or {}}]
    return Config({"agents": agents}, default_registry(), read_channel, os.environ)
