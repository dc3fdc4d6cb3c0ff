"""The values that the output policy masks wherever they appear."""

import os
import re
from collections.abc import Iterator

import msgspec

from cauce.config.load import Config
from cauce.core.settings import VENDOR_KEYS, Settings

_ALWAYS = [*VENDOR_KEYS.values(), "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"]
_ALWAYS += ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"]
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|DSN", re.IGNORECASE)
_LONG_CHARS = 16


def configured_secrets(config: Config) -> set[str]:
    models = [m for a in config.agents for m in (a.model, *a.fallback, *a.alternatives)]
    parts = [config.settings, *config.all_channels, *(model.settings for model in models)]
    values = {os.environ.get(name, "") for name in _ALWAYS}
    return values.union(*map(_secrets_in, parts)) - {""}


def _secrets_in(settings: Settings) -> Iterator[str]:
    for key, value in msgspec.structs.asdict(settings).items():
        if key == "pass_env":
            # These also carry paths, and words such as `production`.
            passed = {name: os.environ.get(name, "") for name in value}
            yield from (
                v
                for n, v in passed.items()
                if (_SECRET_NAME.search(n) or len(v) >= _LONG_CHARS) and not v.startswith("/")
            )
        elif key == "env":
            yield from (v for n, v in value.items() if _SECRET_NAME.search(n) and len(v) >= 8)
        elif key.endswith("_env"):
            yield from (
                os.environ.get(name, "")
                for name in ([value] if isinstance(value, str) else value or [])
            )
        else:
            for each in value.values() if isinstance(value, dict) else [value]:
                yield from _secrets_in(each) if isinstance(each, Settings) else ()
