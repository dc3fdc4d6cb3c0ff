"""The Python files that cauce imports, now or at its next start."""

import ast
import sys
import sysconfig
from collections.abc import Iterable
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path

from cauce.permissions.files import resolved, small_text

_IMPORTABLE = {".py", ".pyc", ".so", ".pth"}
_METADATA = (".dist-info", ".egg-info")


def is_imported(path: Path, modules: Iterable[Path]) -> bool:
    """`modules` are the owner's own: each is a folder on the import path, and a name in it."""
    if _is_installed(path):
        return True
    if any(is_importable_by(path, module) for module in modules):
        return True
    if path.suffix.lower() not in _IMPORTABLE:
        return False
    folders = {resolved(Path(folder)) for folder in sys.path}
    if getattr(sys.modules["__main__"], "__package__", None) == "cauce":
        folders.add(Path.cwd())  # `python -m` looks there first, until cauce has begun.
    return any(_is_in_use(path, folder) for folder in folders if folder in path.parents)


def _is_installed(path: Path) -> bool:
    """cauce's own environment is often a `.venv` in the repository."""
    places = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib", "scripts")]
    places.append(f"{sys.prefix}/pyvenv.cfg")
    return any(path.is_relative_to(resolved(Path(place))) for place in places)


def _is_in_use(path: Path, folder: Path) -> bool:
    """Part of a package that is loaded, or in a place to stand in for an installed one."""
    name = path.relative_to(folder).parts[0].partition(".")[0]
    if name in sys.modules or name in sys.stdlib_module_names:
        return True
    elsewhere = [each for each in sys.path if resolved(Path(each)) != folder]
    found = PathFinder.find_spec(name, elsewhere) if name.isidentifier() else None
    return bool(found and found.origin)


def is_importable_by(path: Path, module: Path) -> bool:
    """Whether running `module`, with its folder on the import path, may import the file."""
    if module.parent not in path.parents:
        return False
    top, *below = path.relative_to(module.parent).parts
    if top.lower().endswith(_METADATA):
        return True  # It can declare a plugin.
    if path.suffix.lower() not in _IMPORTABLE:
        return False
    # Any module or package at the top counts: libraries import optional ones if they are there.
    if not below or top == "__pycache__" or below[0].startswith("__init__."):
        return True
    return top in _names_imported_by(module)


def _names_imported_by(module: Path) -> set[str]:
    """Its own name, and each top-level name that it imports, directly or by its neighbours."""
    names: set[str] = set()
    waiting = [module.name]
    while waiting:
        if (name := waiting.pop()) not in names:
            names.add(name)
            files = [module.parent / f"{name}.py", *(module.parent / name).rglob("*.py")]
            for file in filter(Path.is_file, files):
                waiting += _imports(file, file.stat().st_mtime_ns)
    return names


@lru_cache(maxsize=4096)
def _imports(file: Path, changed_at: int) -> frozenset[str]:
    """`changed_at` is there for the cache."""
    try:
        tree = ast.parse(small_text(file))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return frozenset()
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return frozenset(name.partition(".")[0] for name in names)
