"""Whether a rule's pattern, such as `git push:*` or `docs/**`, matches a command or a path."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from cauce.permissions.shell import Command


def matches_command(pattern: str, command: Command) -> bool:
    """Whether it matches the command as that is written. Only then may a rule allow it."""
    line = " ".join(word.text for word in command)
    pattern = re.sub(r":\*$", " *", pattern).replace("[", "[[]")
    return fnmatchcase(line, pattern) or fnmatchcase(line, pattern.removesuffix(" *"))


def may_match_command(pattern: str, command: Command) -> bool:
    """Whether the command could amount to the pattern. That is enough for a rule that asks."""
    if matches_command(pattern, command):
        return True
    return _mentions(pattern, command) or _expands_to(pattern, command)


def _mentions(pattern: str, command: Command) -> bool:
    """The pattern's words stand in the command in their order, though others come between."""
    line = " ".join(word.text for word in command)
    wanted = re.findall(r"[\w.-]+", pattern)
    for word in re.findall(r"[\w.-]+", re.sub(r"""['"\\]""", "", line)):
        if wanted and word == wanted[0]:
            del wanted[0]
    return not wanted


def _expands_to(pattern: str, command: Command) -> bool:
    """`git pu?h` is `git push` where there is a file named `push`."""
    program, *wanted = pattern.removesuffix(":*").replace("*", "").split() or [""]
    if not any(word.text.rpartition("/")[2] == program for word in command):
        return False
    for word in command:
        while wanted and word.could_be(wanted[0]):
            del wanted[0]
    return not wanted


def covers(pattern: str, path: Path, workdir: Path) -> bool:
    """As in Claude Code: `//` opens an absolute path, and a bare name matches at any depth."""
    if pattern.startswith("//"):
        name, pattern = path.as_posix(), pattern[1:]
    elif path.is_relative_to(workdir):
        name = path.relative_to(workdir).as_posix()
        pattern = re.sub(r"^\.?/", "", pattern) if "/" in pattern.rstrip("/") else f"**/{pattern}"
    else:
        return False
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", pattern.removesuffix("/**").rstrip("/"))
    wild = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    expression = "".join(wild.get(piece) or re.escape(piece) for piece in pieces)
    return bool(re.fullmatch(f"{expression}(?:/.*)?", name, re.DOTALL))


def is_whole_folder(pattern: str) -> bool:
    return pattern.removeprefix("./").removeprefix("/") in ("", "**", "**/*")
