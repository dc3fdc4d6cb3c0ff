"""The values that the output policy masks wherever they appear."""

import os
import re
from collections.abc import Iterator

import msgspec

from cauce.config.load import Config
from cauce.core.environment import Environment
from cauce.core.settings import VENDOR_KEYS, Settings

_ALWAYS = [*VENDOR_KEYS.values(), "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"]
_ALWAYS += ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"]
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|DSN", re.IGNORECASE)
# The name ends in it, as `DB_PASS` does and `MAX_TOKENS` and `BYPASS_CACHE` do not.
_SURELY_SECRET_NAME = re.compile(
    r"(?:(?:^|_)(?:KEY|PASS|PW|PIN)|_PWD|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)$",
    re.IGNORECASE,
)
_LONG_CHARS = 16
_SHORT_CHARS = 8
_SWITCHES = {"true", "false", "none", "null"}


def configured_secrets(config: Config) -> set[str]:
    models = [model for agent in config.agents for model in agent.models]
    parts = [config.settings, *config.all_channels, *(model.settings for model in models)]
    values = {config.environ.get(name, "") for name in [*_ALWAYS, *config.channel_secrets]}
    for settings in parts:
        values.update(_secrets_in(settings, config.environ))
    return values - {""}


def _secrets_in(settings: Settings, environ: Environment) -> Iterator[str]:
    for key, value in msgspec.structs.asdict(settings).items():
        if key == "pass_env":
            passed = {name: environ.get(name, "") for name in value}
            yield from (v for name, v in passed.items() if _is_passed_secret(name, v))
        elif key == "env":
            yield from (v for name, v in value.items() if _is_set_secret(name, v))
        elif key.endswith("_env"):
            names = [value] if isinstance(value, str) else value
            yield from (environ.get(name, "") for name in names or [])
        else:
            sections = value.values() if isinstance(value, dict) else [value]
            for each in sections:
                if isinstance(each, Settings):
                    yield from _secrets_in(each, environ)


def _is_passed_secret(name: str, value: str) -> bool:
    """`pass_env` also carries paths, and words such as `production`."""
    if _SECRET_NAME.search(name) or _SURELY_SECRET_NAME.search(name):
        return not _is_path_here(value)
    return len(value) >= _LONG_CHARS and not value.startswith("/")


def _is_set_secret(name: str, value: str) -> bool:
    if _SURELY_SECRET_NAME.search(name):
        return value.lower() not in _SWITCHES and not _is_path_here(value)
    return bool(_SECRET_NAME.search(name)) and len(value) >= _SHORT_CHARS


def _is_path_here(value: str) -> bool:
    """A password can begin with a slash too."""
    return value.startswith("/") and os.path.exists(value)  # noqa: PTH110
