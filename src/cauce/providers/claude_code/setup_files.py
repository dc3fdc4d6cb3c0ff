"""Finding the files of the skills, commands and subagents in one `.claude` folder."""

import os
import stat
from collections import deque
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple

from cauce import nofollow
from cauce.providers.agent_cli.notes import MayRead

KINDS = ("skills", "commands", "agents")
MAX_FILE_MIB = 32
MAX_TOTAL_MIB = 256
MAX_ENTRIES = 20_000
MAX_DEPTH = 16
_MIB = 1024 * 1024


class SetupFile(NamedTuple):
    """A regular file that may be read."""

    name: PurePath
    """Its place in the `.claude` folder, such as `skills/review/SKILL.md`."""
    path: Path
    """Where it is, with no link on the way."""
    size: int
    changed_ns: int
    is_executable: bool


class _Entry(NamedTuple):
    """A name in a folder, which is still to be looked at."""

    name: PurePath
    folders: tuple[Path, ...]
    """The resolved folders that led to it. The last one holds it."""


class SetupFiles:
    """One search of a `.claude` folder. It fills `found`, and says in `notices` what it left out.

    It goes level by level, so that one skill's `node_modules` cannot crowd out another skill.
    """

    def __init__(self, folder: Path, repository: Path | None, may_read: MayRead) -> None:
        self.folder = folder
        self.found: list[SetupFile] = []
        self.notices: list[str] = []
        self._repository = repository
        self._may_read = may_read
        self._entries_left = MAX_ENTRIES
        self._bytes_left = MAX_TOTAL_MIB * _MIB
        top = Path(os.path.realpath(folder))
        kinds = [kind for kind in KINDS if os.path.lexists(top / kind)]
        self._waiting = deque(_Entry(PurePath(kind), (top,)) for kind in kinds)
        while self._waiting:
            entry = self._waiting.popleft()
            try:
                self._visit(entry)
            except OSError as error:
                self.leave_out(entry.name, error.strerror or "it cannot be read")

    def leave_out(self, name: PurePath, reason: str) -> None:
        self.notices.append(f"Left out {str(self.folder / name)!r}: {reason}.")

    def _visit(self, entry: _Entry) -> None:
        path = entry.folders[-1] / entry.name.name
        if path.is_symlink():
            path = Path(os.path.realpath(path))
        if self._leaves_repository(entry, path):
            self.leave_out(entry.name, "a link leads out of the repository")
            return
        if not self._may_read(path):
            self.leave_out(entry.name, "the agent may not read it")
            return
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):
            self._enter(entry, path)
        elif not stat.S_ISREG(status.st_mode) or str(entry.name) in KINDS:
            self.leave_out(entry.name, "it is of the wrong type")
        elif status.st_size > MAX_FILE_MIB * _MIB:
            self.leave_out(entry.name, f"it is over {MAX_FILE_MIB} MiB")
        elif status.st_size > self._bytes_left:
            self.leave_out(entry.name, f"the files are over {MAX_TOTAL_MIB} MiB together")
        else:
            self._bytes_left -= status.st_size
            is_executable = bool(status.st_mode & stat.S_IXUSR)
            file = SetupFile(entry.name, path, status.st_size, status.st_ctime_ns, is_executable)
            self.found.append(file)

    def _leaves_repository(self, entry: _Entry, path: Path) -> bool:
        """A person's own link can lead into the repository. From there on it is not trusted."""
        if self._repository is None or path.is_relative_to(self._repository):
            return False
        places = (self.folder, entry.folders[-1])
        return any(place.is_relative_to(self._repository) for place in places)

    def _enter(self, entry: _Entry, folder: Path) -> None:
        if folder in entry.folders:
            self.leave_out(entry.name, "it is a link to a folder that holds it")
            return
        if len(entry.folders) > MAX_DEPTH:
            self.leave_out(entry.name, f"it is over {MAX_DEPTH} folders deep")
            return
        names = _names_in(folder, self._entries_left + 1)
        if len(names) > self._entries_left:
            self.leave_out(entry.name, f"there are over {MAX_ENTRIES:,} files and folders")
            return
        self._entries_left -= len(names)
        for name in sorted(names):
            if name != ".git":
                self._waiting.append(_Entry(entry.name / name, (*entry.folders, folder)))


def _names_in(folder: Path, most: int) -> list[str]:
    with nofollow.opened_folder(folder) as through:
        listable = os.open(".", os.O_RDONLY, dir_fd=through)
    try:
        with os.scandir(listable) as entries:
            return [entry.name for entry in islice(entries, most)]
    finally:
        os.close(listable)
