"""The same call, in the words of a model API or of Claude Code."""

import pytest

from tests.support.script import Call
from tests.support.waiting import until

both_kinds = pytest.mark.parametrize("name", ["openai/m", "claude-code"])


def shell(name, command):
    return Call("Bash" if name == "claude-code" else "bash", {"command": command})


def write(name, path, content="x"):
    if name == "claude-code":
        return Call("Write", {"file_path": str(path), "content": content})
    return Call("write_file", {"path": str(path), "content": content})


def read(name, path):
    if name == "claude-code":
        return Call("Read", {"file_path": str(path)})
    return Call("read_file", {"path": str(path)})


def own(name, tool, **arguments):
    """A tool that cauce itself runs."""
    return Call(f"mcp__cauce__{tool}" if name == "claude-code" else tool, arguments)


class Gate:
    """A command that runs until the test lets it end. It works in any folder, and a sandbox."""

    command = "touch begun; until [ -e opened ]; do sleep 0.02; done; rm begun opened"

    def __init__(self, top):
        self._top = top

    async def reached(self):
        self._folder = (await until(lambda: next(self._top.glob("**/begun"), None))).parent

    def open(self):
        (self._folder / "opened").touch()
