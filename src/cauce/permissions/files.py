"""Looking at files that may be missing, odd or unreadable, none of which is an error here."""

import os
from collections.abc import Iterable
from pathlib import Path

MAX_READ_BYTES = 1024 * 1024


def resolved(path: Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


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
