"""The person's and the repository's CLAUDE.md or AGENTS.md, as texts for the system prompt.

A CLI loads them only along with the hooks and allow rules that stand beside them.
"""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from cauce.config.files import read_text
from cauce.core.errors import ConfigError, StartError
from cauce.core.processes import Sandbox
from cauce.core.rules import Boundary

MAX_IMPORTS = 50
_IMPORT = re.compile(r"^@((?:~/)?[\w./-]{1,200}\.md)\s*$", re.MULTILINE)

MayRead = Callable[[Path], bool]
"""Says whether a path, whose links are resolved, may be read."""


def readable_within(sandbox: Sandbox | None, boundary: Boundary) -> MayRead:
    """Allows what the sandbox shows, if there is one, and the boundary does not protect."""

    def may_read(file: Path) -> bool:
        is_in_sight = sandbox is None or sandbox.can_read(file)
        return is_in_sight and not boundary.protects(file)

    return may_read


def project_folders(workdir: Path) -> list[Path]:
    """The working folder, then its parents up to the top of its repository, if it is in one."""
    folders = [workdir, *workdir.parents]
    top = next((at for at, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    return folders[: top + 1]


def project_notes(workdir: Path, names: Sequence[str], may_read: MayRead) -> list[str]:
    """From the top of the repository down. Raises `StartError` if one cannot be read."""
    folders = project_folders(workdir)

    def may_read_in_repository(file: Path) -> bool:
        # A link or an import in an untrusted repository could point at any file.
        return file.is_relative_to(folders[-1]) and may_read(file)

    notes = []
    for folder in reversed(folders):
        for name in names:
            notes += _with_imports(folder / name, may_read_in_repository, home=None)
    return notes


def personal_notes(config_dir: Path, home: Path, may_read: MayRead) -> list[str]:
    """Its links and imports may lead anywhere. Raises `StartError` if one cannot be read."""
    return _with_imports(config_dir / "CLAUDE.md", may_read, home)


def _with_imports(path: Path, may_read: MayRead, home: Path | None) -> list[str]:
    file = Path(os.path.realpath(path))
    if (note := _note(file, may_read)) is None:
        return []
    notes = [note]
    for name in list(dict.fromkeys(_IMPORT.findall(note)))[:MAX_IMPORTS]:
        imported = file.parent / name
        if home and name.startswith("~/"):
            imported = home / name.removeprefix("~/")
        elif not _is_file(imported):
            imported = path.parent / name  # Beside the link, where the file is one.
        if note := _note(Path(os.path.realpath(imported)), may_read):
            notes.append(note)
    return notes


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # Such as a name that is too long.
        return False


def _note(file: Path, may_read: MayRead) -> str | None:
    if not _is_file(file) or not may_read(file):
        return None
    try:
        return f"# Instructions from {file}\n\n{read_text(file, follow_links=False)}"
    except ConfigError as error:
        raise StartError(error.problem) from None
