"""The `check` that `cauce init` proposes, from the files at the top of a project."""

import re
from pathlib import Path

from cauce.permissions.files import small_text

_BY_MANIFEST = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "pom.xml": "mvn -q test",
    "mix.exs": "mix test",
}
_NODE_BY_LOCK = {
    "pnpm-lock.yaml": "pnpm test",
    "yarn.lock": "yarn test",
    "bun.lock": "bun run test",
}
_PYTHON_BY_LOCK = {"uv.lock": "uv run pytest -q", "poetry.lock": "poetry run pytest -q"}
_PYTEST_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "requirements.txt")
# `npm init` writes a script that only says that there is no test.
_NODE_TEST = re.compile(r'"test"\s*:\s*"(?!echo \\"Error: no test)')


def proposed_check(project: Path) -> str:
    """Empty if nothing there looks like tests. The project's own entry point comes first."""
    if re.search(r"(?m)^test\s*:(?!=)", small_text(project / "Makefile")):
        return "make test"
    if _NODE_TEST.search(small_text(project / "package.json")):
        return _first_there(_NODE_BY_LOCK, project) or "npm test"
    if _has_python_tests(project):
        return _first_there(_PYTHON_BY_LOCK, project) or "python3 -m pytest -q"
    return _first_there(_BY_MANIFEST, project)


def _has_python_tests(project: Path) -> bool:
    if any("pytest" in small_text(project / name) for name in _PYTEST_SETTINGS):
        return True
    patterns = ("conftest.py", "test_*.py", "test*/test_*.py", "test*/*/test_*.py")
    return any(any(project.glob(pattern)) for pattern in patterns)


def _first_there(commands: dict[str, str], project: Path) -> str:
    return next((command for name, command in commands.items() if (project / name).exists()), "")
