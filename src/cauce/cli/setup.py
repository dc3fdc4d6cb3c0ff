"""The config, or what stands in for one."""

import os
import sys
from pathlib import Path

from msgspec.structs import replace

from cauce.app.setup import output_policy
from cauce.channels.registry import read_channel
from cauce.cli.exports import Exports
from cauce.cli.logs import Log
from cauce.config.load import Config, find_config
from cauce.core.errors import ConfigError
from cauce.core.wire import Json
from cauce.output.policy import OutputPolicy
from cauce.permissions.tool_rules import ALLOWED_BY_DEFAULT, ASKING_BY_DEFAULT
from cauce.providers.registry import default_registry

_MODELS_BY_KEY = {"sonnet": "ANTHROPIC_API_KEY", "openai-responses/gpt-5.5": "OPENAI_API_KEY"}


def tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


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
        model, why = (await available_models(all_of_them=False))[0]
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


async def available_models(all_of_them: bool = True) -> list[tuple[str, str]]:
    """The best first, each with the reason why it is available."""
    from cauce.providers.claude_code.installed import logged_in

    found = []
    if await logged_in(os.environ):
        found.append(("claude-code", "a logged-in claude is on PATH"))
    keys = _MODELS_BY_KEY.items()
    found += [(model, f"{name} is set") for model, name in keys if os.environ.get(name, "").strip()]
    without_key = []
    if all_of_them:
        from cauce.providers.agent_cli.installed import found_on_path
        from cauce.providers.ollama import installed_models

        for cli, version in await found_on_path(os.environ):
            why = f"{cli.binary} is on PATH, in {cli.about(version)}"
            if any(os.environ.get(vendor.key_variable, "").strip() for vendor in cli.vendors):
                found.append((cli.model, why))
            else:
                without_key.append((cli.model, f"{why}. It needs an API key"))
        installed = await installed_models(os.environ)
        found += [(f"ollama/{name}", "Ollama has it") for name in installed]
    found.append(("local", "a small embedded model with no tools, which needs no account"))
    return found + without_key
