"""The user's toolchains, found from PATH, for the sandbox to see read-only.

A folder on PATH is seldom enough: its programs need the installation around them. But what lies
around it may as well be the user's home or a project, so only a known layout is taken whole.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from cauce.core.environment import Environment
from cauce.permissions.files import resolved, small_text, with_home

SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")))

# What marks a folder as the top of an installation.
_MARKS = (
    *("pyvenv.cfg", "conda-meta", "lib/python3*/os.py", "lib/python3*/site-packages"),
    "shims",  # pyenv, rbenv, asdf, mise
    *("include/node", "lib/node_modules"),  # nvm, fnm, npm's own prefix
    *("pkg/tool", "lib/jvm.cfg", "lib/rustlib", "lib/ruby", "Cellar"),
)
_PARTS = ("bin", "lib", "lib64", "pyvenv.cfg")
# What a program keeps elsewhere: the variable that names the place, and the usual place.
_DATA = {
    "rustup": ("RUSTUP_HOME", "~/.rustup"),
    "uv": ("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python"),
}
DATA_VARIABLES = [variable for variable, _ in _DATA.values()]
_MAX_LINKS = 8


class Toolchains:
    """Finds what programs need in order to run. It is a value."""

    def __init__(self, environ: Environment, private: Iterable[Path], folder: Path | None) -> None:
        """No folder that holds one of the `private` paths is taken whole.

        `folder` is the agent's. What it holds says nothing about what else may be seen.
        """
        self._environ = environ
        self._private = [*private, resolved(with_home("~/.local/share", environ))]
        self._folder = folder

    def on_path(self) -> Iterator[Path]:
        for folder in command_folders(self._environ):
            is_usable = may_be_mounted(folder, self._folder) and folder.is_dir()
            if is_usable and not self._is_private(folder):
                yield from self._installation(folder) or [folder]
                yield from self._for_programs_in(folder)

    def for_program(self, program: Path) -> Iterator[Path]:
        """What each link on the way to it lies in, and what it lies in itself."""
        for _ in range(_MAX_LINKS):
            if not may_be_mounted(program, self._folder):
                return
            yield from self._installation(program.parent) or [program]
            if not program.is_symlink():
                return
            program = Path(os.path.normpath(program.parent / program.readlink()))

    def _for_programs_in(self, folder: Path) -> Iterator[Path]:
        names = os.listdir(folder) if os.access(folder, os.R_OK) else []  # noqa: PTH208
        for name in names:
            if (folder / name).is_symlink():
                yield from self.for_program(folder / name)
            if name in _DATA:
                variable, usual = _DATA[name]
                yield with_home(self._environ.get(variable) or usual, self._environ)

    def _installation(self, folder: Path) -> list[Path]:
        """What is needed around a folder of programs. Empty if its layout is not a known one."""
        for above in reversed((folder, *folder.parents)):
            if above.name == "node_modules":
                return [above]
        top = folder.parent
        if not any(next(top.glob(mark), None) for mark in _MARKS):
            return []
        found = [folder, *(top / part for part in _PARTS)] if self._is_private(top) else [top]
        # A virtual environment runs on the installation that it was made from.
        for line in small_text(top / "pyvenv.cfg").splitlines():
            key, _, value = line.partition("=")
            base = Path(value.strip())
            if key.strip() == "home" and base != folder and may_be_mounted(base, self._folder):
                found += self._installation(base)
        return found

    def _is_private(self, folder: Path) -> bool:
        return any(path.is_relative_to(resolved(folder)) for path in self._private)


def may_be_mounted(path: Path, folder: Path | None) -> bool:
    """False for the system and for the agent's folder, which are seen anyway.

    A path that only passes through that folder could leave it by a link of the agent's.
    """
    if not path.is_absolute() or any(map(path.is_relative_to, SYSTEM)):
        return False
    if folder is None:
        return True
    return not any(resolved(step).is_relative_to(folder) for step in (path, *path.parents))


def command_folders(environ: Environment) -> list[Path]:
    folders = (Path(os.path.normpath(each)) for each in os.get_exec_path(environ))
    return [folder for folder in dict.fromkeys(folders) if folder.is_absolute()]
