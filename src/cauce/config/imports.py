"""The user's own functions, named in the config as `module:function`.

Python imports a module once. For a reload, those beside the config can be imported anew.
"""

import hashlib
import importlib
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, cast

from cauce.core.errors import ConfigError


class _Imported(NamedTuple):
    """A module that `load_function` has brought in, and what its file held then."""

    module: ModuleType
    digest: bytes
    is_beside_config: bool

    @property
    def has_changed(self) -> bool:
        return _digest(self.module) != self.digest


_imported: dict[str, _Imported] = {}
"""By name. It is one for the process, as `sys.modules` is."""


def load_function(reference: str) -> Callable[..., Any]:
    """`conform` has put the config's folder before a module that lies there."""
    place, _, name = reference.rpartition(":")
    folder, _, module = place.rpartition("/")
    if folder and folder not in sys.path:
        sys.path.append(folder)  # Last, so that no file there replaces a library.
    known = set(sys.modules)
    try:
        loaded = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"cannot import `{module}`: {type(error).__name__}: {error}") from None
    finally:
        _note_imports(sys.modules.keys() - known, module, folder)
    if folder and not Path(loaded.__file__ or "/").is_relative_to(folder):
        raise ConfigError(f"`{module}` is also the name of a library. Rename the file.")
    function = getattr(loaded, name, None)
    if not callable(function):
        raise ConfigError(f"`{module}` has no function `{name}`. Check the name.")
    return cast(Callable[..., Any], function)


def changed_libraries(references: Iterable[str]) -> list[str]:
    """Of the modules of these functions, the installed ones whose files have changed."""
    named = {reference.rpartition(":")[0] for reference in references}
    libraries = {name: each for name, each in _in_use().items() if not each.is_beside_config}
    return [name for name, each in libraries.items() if name in named and each.has_changed]


def forget_changed_modules() -> Callable[[], None]:
    """If one beside the config has changed, all of those are forgotten, as they use each other.

    Functions that were loaded before go on as they were. Returns what brings their modules back.
    """
    importlib.invalidate_caches()
    before = _own_modules()
    if any(each.has_changed for each in before.values()):
        _forget(before)

    def take_back() -> None:
        _forget({name: each for name, each in _own_modules().items() if each != before.get(name)})
        _imported.update(before)
        sys.modules.update({name: each.module for name, each in before.items()})

    return take_back


def _in_use() -> dict[str, _Imported]:
    return {name: each for name, each in _imported.items() if sys.modules.get(name) is each.module}


def _own_modules() -> dict[str, _Imported]:
    return {name: each for name, each in _in_use().items() if each.is_beside_config}


def _forget(modules: dict[str, _Imported]) -> None:
    for name, each in modules.items():
        del sys.modules[name], _imported[name]
        # Python takes bytecode for current if the source has the same size, in the same second.
        if cached := getattr(each.module.__spec__, "cached", None):
            with suppress(OSError):
                Path(cached).unlink()


def _note_imports(names: set[str], named: str, folder: str) -> None:
    for name in names:
        module = sys.modules[name]
        top = name.partition(".")[0]
        file = Path(getattr(module, "__file__", None) or "/")
        # Not whatever lies below the folder, which may hold a virtual environment.
        is_own = file == Path(folder, f"{top}.py") or file.is_relative_to(Path(folder, top))
        if is_own or name == named:
            _imported[name] = _Imported(module, _digest(module), is_own)


def _digest(module: ModuleType) -> bytes:
    try:
        return hashlib.sha256(Path(module.__file__ or "/").read_bytes()).digest()
    except (OSError, AttributeError):
        return b""
