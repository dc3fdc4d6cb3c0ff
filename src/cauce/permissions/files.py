"""Looking at files that may be missing, odd or unreadable, none of which is an error here."""

import os
import pwd
from collections.abc import Iterable
from pathlib import Path

from cauce.core.environment import Environment

MAX_READ_BYTES = 1024 * 1024


def resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))


def with_home(written: str | Path, environ: Environment) -> Path:
    """A leading `~` or `~user` is replaced, as a shell with that environment would do."""
    first, _, rest = str(written).partition("/")
    if not first.startswith("~"):
        return Path(written)
    try:
        if first == "~":
            home = environ.get("HOME") or pwd.getpwuid(os.getuid()).pw_dir
        else:
            home = pwd.getpwnam(first[1:]).pw_dir
    except (KeyError, ValueError):
        return Path(written)
    return Path(home, rest.lstrip("/"))


def is_among(path: Path, others: Iterable[Path]) -> bool:
    folded = str(path).casefold()
    return any(str(other).casefold() == folded for other in others)


def small_text(path: Path) -> str:
    """The start of a regular file. Empty if there is none."""
    try:
        if not path.is_file():
            return ""
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(MAX_READ_BYTES)
    except (OSError, ValueError):
        return ""
