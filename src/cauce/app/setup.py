"""Reading a config, and the output policy that follows from it."""

import logging
import os
from pathlib import Path

from cauce.channels.registry import read_channel
from cauce.config.imports import load_function
from cauce.config.load import Config
from cauce.config.secrets import configured_secrets
from cauce.config.yaml_file import YamlFile
from cauce.delivery.hook import guarded
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import LEAST_SECRET_CHARS, Scanner
from cauce.providers.registry import default_registry

log = logging.getLogger(__name__)


def read_config(path: Path, channels: bool = True) -> Config:
    """It takes a copy of the process's variables, and changes none."""
    channel_reader = read_channel if channels else None
    return Config(YamlFile(path), default_registry(), channel_reader, os.environ)


def config_scanner(config: Config) -> Scanner:
    with config.blame("output", "patterns"):
        return Scanner(configured_secrets(config), config.settings.output.patterns)


def output_policy(config: Config, redact: bool = True) -> OutputPolicy:
    settings = config.settings.output
    for name in settings.secrets_env:
        if len(config.environ.get(name, "").strip()) < LEAST_SECRET_CHARS:
            log.warning("%s of `secrets_env` is not set, or too short to be masked", name)
    scanner = config_scanner(config)
    hook = None
    if settings.on_message_sending:
        with config.blame("output", "on_message_sending"):
            hook = guarded(load_function(settings.on_message_sending))
    return OutputPolicy(scanner if redact else None, hook)
