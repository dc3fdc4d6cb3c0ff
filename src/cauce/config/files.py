"""Reading what the config points at: prompt files, and the `.env`."""

import io
from pathlib import Path

from dotenv.parser import parse_stream

from cauce import nofollow
from cauce.core.errors import ConfigError
from cauce.core.settings import ModelSettings

MAX_FILE_BYTES = 1024 * 1024


def read_text(path: Path, follow_links: bool = True) -> str:
    """A UTF-8 file of at most 1 MiB, with or without a BOM, with any line ending."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{path} is over the limit of 1 MiB. Shorten it.")
        file = path.open("rb") if follow_links else nofollow.open_file(path)
        with io.TextIOWrapper(file, encoding="utf-8-sig") as text:
            return text.read()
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


def read_env(path: Path) -> dict[str, str]:
    """The variables of a `.env` file. Values are taken literally."""
    variables = {}
    for binding in parse_stream(io.StringIO(read_text(path))):
        written = binding.original.string
        is_malformed = binding.key and (binding.value is None or "=" in binding.key)
        if binding.error or "\0" in written or is_malformed:
            blank_before = written.removesuffix(written.lstrip())  # The parser counts it in.
            line = binding.original.line + blank_before.count("\n")
            raise ConfigError(f"{path}:{line}: expected NAME=value, with any quote closed.")
        if binding.key and binding.value is not None:
            variables[binding.key] = binding.value
    return variables
