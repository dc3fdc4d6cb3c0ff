"""The config, or what stands in for one."""

import logging
import os
import sys
from pathlib import Path

from cauce.channels.registry import read_channel
from cauce.cli.logs import Log
from cauce.config.imports import load_function
from cauce.config.load import Config, find_config, load_config
from cauce.config.secrets import configured_secrets
from cauce.core.errors import ConfigError
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import LEAST_SECRET_CHARS, Scanner
from cauce.providers.registry import default_registry
from cauce.runtime.hook import guarded

log = logging.getLogger(__name__)

_MODELS_BY_KEY = {"sonnet": "ANTHROPIC_API_KEY", "openai-responses/gpt-5.5": "OPENAI_API_KEY"}


def tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def read_config(path: Path, channels: bool = True) -> Config:
    return load_config(path, default_registry(), read_channel if channels else None)


def required_config(given: Path | None, channels: bool = True) -> Config:
    if (path := find_config(given)) is None:
        raise ConfigError("no config was found. Run `cauce init`, or pass --config FILE.")
    return read_config(path, channels)


def any_config(given: Path | None) -> Config:
    """For a command that needs no model."""
    return read_config(path) if (path := find_config(given)) else _default_config("local")


def config_scanner(config: Config) -> Scanner:
    with config.blame("output", "patterns"):
        return Scanner(configured_secrets(config), config.settings.output.patterns)


def output_policy(config: Config, redact: bool = True) -> OutputPolicy:
    settings = config.settings.output
    for name in settings.secrets_env:
        if len(os.environ.get(name, "").strip()) < LEAST_SECRET_CHARS:
            log.warning("%s of `secrets_env` is not set, or too short to be masked", name)
    scanner = config_scanner(config)
    with config.blame("output", "on_message_sending"):
        hook = settings.on_message_sending and guarded(load_function(settings.on_message_sending))
    return OutputPolicy(scanner if redact else None, hook or None)


def local_policy(config: Config, redact: bool) -> OutputPolicy:
    """For `chat` and `run`, where redaction can be turned off."""
    policy = output_policy(config, redact and config.settings.output.redact)
    Log("brief", policy.redact)
    return policy


async def config_or_default(given: Path | None, model: str | None) -> Config:
    if path := find_config(given):
        return read_config(path)
    if model is None:
        model, why = (await available_models(all_of_them=False))[0]
        tell(f"Using {model} ({why}). To change it, pass --model or write a cauce.yaml.")
    return _default_config(model)


def _default_config(model: str) -> Config:
    agents = [{"name": "cauce", "model": model}]
    return Config({"agents": agents}, default_registry(), read_channel)


async def available_models(all_of_them: bool = True) -> list[tuple[str, str]]:
    """The best first, each with the reason why it is available."""
    from cauce.providers.claude_code.installed import logged_in

    found = [("claude-code", "a logged-in claude is on PATH")] * await logged_in()
    keys = _MODELS_BY_KEY.items()
    found += [(model, f"{name} is set") for model, name in keys if os.environ.get(name, "").strip()]
    if all_of_them:
        from cauce.providers.ollama import installed_models

        found += [(f"ollama/{name}", "Ollama has it") for name in await installed_models()]
    return [*found, ("local", "a small embedded model with no tools, which needs no account")]
