"""The same call, in the words of a model API or of Claude Code."""

import pytest

from tests.support.script import Call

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
