"""Looking at files that may be missing, odd or unreadable, none of which is an error here."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

MAX_READ_BYTES = 1024 * 1024

_COMMENT = re.compile(r"(?m)^[ \t]*#.*")
_PROJECT_VARIABLE = re.compile(r"""\$\{?(?:CLAUDE_PROJECT_DIR|PWD)\}?["']?/""")
_WORD = re.compile(r"""[^\s\0"'`;&|()<>=!,]+""")
_QUOTED = re.compile(r""""([^"\n\0]+)"|'([^'\n\0]+)'""")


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


def named_in(commands: str, folder: Path) -> Iterator[Path]:
    """Each word of a script that runs in `folder`, taken as a path."""
    text = _PROJECT_VARIABLE.sub("", _COMMENT.sub("", commands))
    quoted = [double or single for double, single in _QUOTED.findall(text)]
    for word in {*_WORD.findall(text), *quoted}:
        yield resolved(folder / os.path.expanduser(word))  # noqa: PTH111
