"""Which files decide what a check does: its scripts, and the settings of test runners. No git."""

import json
import re
import tomllib
from pathlib import Path, PurePosixPath
from typing import Any

from cauce.core.environment import Environment
from cauce.permissions.scripts import named_by

_OF_ANY_RUNNER = r"conftest\.py"  # Any of them may start pytest, and nothing else has this name.
_OF_PYTEST = r"\.?pytest\.(?:ini|toml)|pyproject\.toml|setup\.cfg|tox\.(?:ini|toml)"
_OF_NODE = r"package\.json|(?:jest|vitest)\.config\.\w+|\.mocharc\.\w+"
# The files that tell a test runner what to run, by a word of the command.
_RUNNER_FILES = {
    **dict.fromkeys(("pytest", "tox"), _OF_PYTEST),
    **dict.fromkeys(("npm", "npx", "pnpm", "yarn"), _OF_NODE),
    "cargo": r"Cargo\.toml|build\.rs",
    "mvn": r"pom\.xml",
}
_MAY_START_ANY_RUNNER = {"make", "just", "sh", "bash"}
# A program that compiles or lints the sources that it is given, with its arguments.
_COMPILER = re.compile(
    r"(?<![^\s;&|])(?:mypy|pyright|pylint|py_compile|compileall|gcc|g\+\+|cc|clang|clang\+\+"
    r"|rustc|javac|tsc|eslint|shellcheck)\s[^;&|\n]*"
)
_SOURCE = re.compile(r"\S+\.(?:py|c|cc|cpp|rs|java|[jt]sx?|sh)(?!\S)")
# The entries of a manifest that describe the package, and say nothing of its tests.
_OF_THE_PACKAGE = {
    "pyproject.toml": ("project", "dependency-groups", "tool.poetry"),
    "package.json": ("version", "description", "dependencies", "devDependencies"),
    "Cargo.toml": ("package.version", "dependencies", "dev-dependencies"),
}


def run_by_check(
    paths: list[str], command: str, folder: Path, top: Path, environ: Environment
) -> list[str]:
    """The `paths` that decide what `command` does. It runs in `folder`; they begin at `top`."""
    named = named_by(_without_compiled_sources(command), folder, environ)
    named |= {folder / f"{module}.py" for module in re.findall(r"-m\s+(\w+)", command)}
    settings = _runner_files(command)
    return [
        path
        for path in paths
        if top / path in named or settings.fullmatch(PurePosixPath(path).name)
    ]


def _without_compiled_sources(command: str) -> str:
    """`mypy cart.py` names a file that it does not run."""
    return _COMPILER.sub(lambda compiling: _SOURCE.sub("", compiling[0]), command)


def _runner_files(command: str) -> re.Pattern[str]:
    """The names of the settings of every runner, unless the command shows which it starts."""
    words = set(re.findall(r"\w+", command))
    runners = words & _RUNNER_FILES.keys()
    if not runners or words & _MAY_START_ANY_RUNNER:
        runners = set(_RUNNER_FILES)
    return re.compile("|".join([_OF_ANY_RUNNER, *(_RUNNER_FILES[runner] for runner in runners)]))


def is_manifest(path: str) -> bool:
    return PurePosixPath(path).name in _OF_THE_PACKAGE


def only_the_package_differs(manifest: str, old: bytes, new: bytes) -> bool:
    """As when a dependency is added. False if either version cannot be read."""
    name = PurePosixPath(manifest).name
    try:
        return bool(_without_the_package(name, old) == _without_the_package(name, new))
    except (ValueError, RecursionError):
        return False


def _without_the_package(name: str, data: bytes) -> Any:
    text = data.decode("utf-8-sig")
    entries = json.loads(text) if name.endswith(".json") else tomllib.loads(text)
    for dotted_key in _OF_THE_PACKAGE[name]:
        table_name, _, key = dotted_key.rpartition(".")
        table = entries
        if table_name and isinstance(entries, dict):
            table = entries.get(table_name)
        if isinstance(table, dict):
            table.pop(key, None)
    return entries
