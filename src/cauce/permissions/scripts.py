"""The files that a hook or a server's command runs: its scripts, and what those load in turn.

This reads scripts without running them, so it finds what is named in plain words and no more.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cauce.core.environment import Environment
from cauce.permissions.files import is_among, resolved, small_text, with_home
from cauce.permissions.python_files import is_importable_by

MAX_SCRIPTS = 200

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts")
_SCRIPTS = {*_JAVASCRIPT, ".sh", ".bash", ".zsh", ".rb", ".pl", ".php"}
# Programs that run none of the files that they are given.
_ONLY_READ = {"echo", "printf", "grep", "test", "[", "[[", "ruff", "black", "isort", "flake8"}
# Programs that run what a file in the current folder says.
_MANIFESTS = {
    "make": ("Makefile", "GNUmakefile"),
    "just": ("justfile", ".justfile"),
    **dict.fromkeys(("npm", "npx", "pnpm", "yarn", "bun"), ("package.json", ".npmrc")),
    **dict.fromkeys(("uv", "poetry"), ("pyproject.toml", "uv.toml")),
}

_COMMENT = re.compile(r"(?m)^[ \t]*#.*")
_FOLDER_PREFIX = re.compile(r"""(?:\$\{?\w+\}?|\$\([^()\n]*\))["']?/""")
_BETWEEN_COMMANDS = re.compile(r"[\n;&|()`!]|\b(?:then|do|else|if)\s")
_WORD = re.compile(r""""([^"\0]+)"|'([^'\0]+)'|([^\s\0"'<>=]+)""")
_RELATIVE_IMPORT = re.compile(r"""["'](\.{1,2}/[^"'\0\n]+)["']""")


def is_run_by(path: Path, commands: str, folder: Path, environ: Environment) -> bool:
    """Whether shell `commands` that start in `folder` may run the file."""
    waiting = list(_named(commands, folder, environ))
    seen: set[Path] = set()
    while waiting and len(seen) < MAX_SCRIPTS:
        script = waiting.pop()
        if is_among(path, [script]):
            return True
        if script in seen or not os.path.isfile(script):  # noqa: PTH113
            continue
        seen.add(script)
        if script.suffix == ".py":
            if is_importable_by(path, script.with_suffix("")):
                return True
        elif path.suffix in _SCRIPTS and script.suffix in _SCRIPTS and path.parent == script.parent:
            return True  # Scripts load their neighbours in more ways than can be read here.
        else:
            waiting += _loaded_by(script, folder, environ)
    return any(is_importable_by(path, folder / name) for name in _python_modules(commands))


def named_by(commands: str, folder: Path, environ: Environment) -> set[Path]:
    """What the commands themselves name, and the manifests that their programs read."""
    return set(_named(commands, folder, environ))


def _loaded_by(script: Path, folder: Path, environ: Environment) -> Iterator[Path]:
    text = small_text(script)
    if script.suffix in _JAVASCRIPT:
        endings = ["", *_JAVASCRIPT, "/index.js", "/index.ts"]
        for name in _RELATIVE_IMPORT.findall(text):
            yield from (resolved(script.parent / f"{name}{ending}") for ending in endings)
    elif script.suffix in _SCRIPTS or text.startswith("#!"):
        for start in {folder, script.parent}:
            yield from _named(text, start, environ)


def _named(commands: str, folder: Path, environ: Environment) -> Iterator[Path]:
    """Each word, taken as a path. `echo README.md` names none."""
    for command in _BETWEEN_COMMANDS.split(_FOLDER_PREFIX.sub("", _COMMENT.sub("", commands))):
        words = ["".join(forms) for forms in _WORD.findall(command)]
        if words and words[0] in _ONLY_READ:
            continue
        for word in words:
            for name in {word, *word.split(), *_MANIFESTS.get(word, ())}:
                yield resolved(folder / with_home(name, environ))


def _python_modules(commands: str) -> list[str]:
    """With `-m`, Python imports from the current folder."""
    return re.findall(r"\bpython[\d.]*\s+(?:-[^m\s]\s+)*-m\s+(\w+)", commands)
