"""Reading what the config points at: prompt files and the variables that hold secrets."""

import os
from pathlib import Path

from cauce.core.errors import ConfigError
from cauce.core.settings import ModelSettings

MAX_FILE_BYTES = 1024 * 1024


def read_text(path: Path) -> str:
    """A UTF-8 file of at most 1 MiB, with or without a BOM, with any line ending."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{path} is over the limit of 1 MiB. Shorten it.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8. Save the file as UTF-8.") from None


def system_prompt(settings: ModelSettings) -> str | None:
    """`system_prompt`, then the text of `system_prompt_file`."""
    pieces = [settings.system_prompt or ""]
    if settings.system_prompt_file:
        try:
            pieces.append(read_text(Path(settings.system_prompt_file)))
        except ConfigError as error:
            raise error.under("system_prompt_file") from None
    return "\n\n".join(filter(None, map(str.strip, pieces))) or None


def secret(variable: str, key: str) -> str:
    """The value of the variable that the config's `key` names."""
    if value := os.environ.get(variable, "").strip():
        return value
    # What looks like no variable's name may be the secret itself, pasted in the wrong place.
    shown = variable if variable.isupper() or len(variable) < 20 else "that it names"
    raise ConfigError(
        f"the variable {shown} is not set. Export it, or add it to the `.env` beside the config.",
        (key,),
    )
