"""Reading a config, and the output policy that follows from it."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cauce.channels.registry import read_channel
from cauce.config.imports import load_function
from cauce.config.load import Config
from cauce.config.secrets import configured_secrets
from cauce.config.yaml_file import YamlFile
from cauce.core.environment import Environment
from cauce.delivery.hook import guarded
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import LEAST_SECRET_CHARS, Scanner
from cauce.providers.registry import default_registry

log = logging.getLogger(__name__)


def read_config(path: Path, channels: bool = True, environ: Environment | None = None) -> Config:
    """It takes a copy of `environ`, or else of the process's variables, and changes none."""
    channel_reader = read_channel if channels else None
    variables = os.environ if environ is None else environ
    return Config(YamlFile(path), default_registry(), channel_reader, variables)


def config_scanner(config: Config) -> Scanner:
    with config.blame("output", "patterns"):
        return Scanner(configured_secrets(config), config.settings.output.patterns)


def unmaskable_secrets(config: Config) -> list[str]:
    """A warning for each."""
    return [
        f"{name} of `secrets_env` is not set, or too short to be masked"
        for name in config.settings.output.secrets_env
        if len(config.environ.get(name, "").strip()) < LEAST_SECRET_CHARS
    ]


def hook_function(config: Config) -> Callable[..., Any] | None:
    reference = config.settings.output.on_message_sending
    with config.blame("output", "on_message_sending"):
        return load_function(reference) if reference else None


def output_policy(config: Config, redact: bool = True) -> OutputPolicy:
    for warning in unmaskable_secrets(config):
        log.warning("%s", warning)
    scanner, hook = config_scanner(config), hook_function(config)
    return OutputPolicy(scanner if redact else None, guarded(hook) if hook else None)
