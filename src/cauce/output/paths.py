"""Paths as a tool line shows them: relative to the working folder, and short.

A path outside the folder must never look like one inside it. In doubt, a path stays as it is.
"""

import re

_NAME_CHARS = 70
_LEAST_START_CHARS = 12
_SHELL_WORD = re.compile(r"""(?:\\.|'[^']*'?|"(?:\\.|[^"\\])*"?|[^\s;&|<>()'"\\])+""", re.DOTALL)
_OPTION_OR_VARIABLE = re.compile(r"[\w-]+=")
_CHANGES_FOLDER = ("cd", "pushd", "popd")


def relative(path: str, folder: str) -> str:
    """`path` as seen from `folder`, if it is in there."""
    folder = folder.rstrip("/")
    if not folder or not (path == folder or path.startswith(f"{folder}/")):
        return path
    rest = path[len(folder) :].lstrip("/")
    if not rest:
        return "."
    if rest.startswith(("~", "$", "-")):  # It would read as a home, a variable or an option.
        return f"./{rest}"
    return rest


def relative_in_command(command: str, folder: str) -> str:
    """With each word that is a path in `folder` made relative, and no opening `cd` into it.

    After a `cd` to anywhere else, a relative path would name another file, so the rest is kept.
    """
    if not folder.rstrip("/"):
        return command
    pieces, done, follows_cd = [], 0, False
    for found in _SHELL_WORD.finditer(command):
        word = _relative_word(found[0], folder)
        pieces += [command[done : found.start()], word]
        done = found.end()
        if follows_cd and word.strip("'\"") != ".":
            break
        follows_cd = word in _CHANGES_FOLDER
    shown = "".join([*pieces, command[done:]])
    return re.sub(r"""\A\s*cd\s+(?:\.|'\.'|"\.")\s*&&\s*(?=\S)""", "", shown)


def shortened(path: str, limit: int) -> str:
    """Without its middle. Its start tells where it is, and its end names the file."""
    name = path.rstrip("/").rpartition("/")[2]
    end_chars = max(min(len(name) + 1, _NAME_CHARS), limit - _LEAST_START_CHARS - 1)
    if len(path) <= _LEAST_START_CHARS + 1 + end_chars:
        return path
    return f"{path[:_LEAST_START_CHARS]}…{path[-end_chars:]}"


def _relative_word(word: str, folder: str) -> str:
    """One word of a shell's, which may be quoted, or be the value of an option."""
    found = _OPTION_OR_VARIABLE.match(word)
    lead = found[0] if found else ""
    value = word[len(lead) :]
    for quote in "'\"":
        if value.count(quote) == 2 and value.startswith(quote) and value.endswith(quote):
            return f"{lead}{quote}{relative(value[1:-1], folder)}{quote}"
    return lead + relative(value, folder)
