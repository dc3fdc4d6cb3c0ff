"""Opening a resolved path without following any link.

A path is judged once its links are resolved. A program of the agent's could put a link in its
place a moment later, so each folder on the way is opened by itself, and a link there is an error.
"""

import os
import stat
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

# Linux can pass through a folder that it may not list.
_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_FLAGS = {
    "rb": os.O_RDONLY,
    "wb": os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
    "xb": os.O_WRONLY | os.O_CREAT | os.O_EXCL,
}


class NotAFile(OSError):
    """It is a folder, a pipe or a device."""


@contextmanager
def opened_folder(path: Path, make: bool = False) -> Iterator[int]:
    """A descriptor to use as `dir_fd`. With `make`, the folders that are missing are made."""
    folder = os.open(path.anchor, _THROUGH)
    try:
        for name in path.parts[1:]:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            above, folder = folder, os.open(name, _THROUGH, dir_fd=folder)
            os.close(above)
        yield folder
    finally:
        os.close(folder)


def open_file(path: Path, mode: Literal["rb", "wb", "xb"] = "rb") -> BinaryIO:
    """A regular file. To write one, its folders are made."""
    with opened_folder(path.parent, make=mode != "rb") as folder:
        flags = _FLAGS[mode] | os.O_NOFOLLOW | os.O_NONBLOCK  # A named pipe would wait.
        fd = os.open(path.name or ".", flags, 0o666, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise NotAFile(f"{path} is not a regular file.")
    return os.fdopen(fd, mode)


def read_file(path: Path, limit: int) -> bytes | None:
    """None unless it is a regular file of at most `limit` bytes."""
    with suppress(NotAFile), open_file(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size <= limit:
            return file.read(size or limit)  # A file in /proc has no size.
    return None


def walk(top: Path) -> Generator[tuple[Path, list[str], list[str]], None, None]:
    """As `os.walk`: each folder, with the names of its folders and of its other entries."""
    with opened_folder(top) as start:
        for folder, folders, files, _ in os.fwalk(dir_fd=start):
            yield top / folder, folders, files
