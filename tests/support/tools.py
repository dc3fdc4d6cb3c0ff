"""The same call, in the words of a model API or of an agent CLI."""

import pytest

from cauce.providers.agent_cli.known import CODEX, GEMINI_CLI
from tests.support.script import Call
from tests.support.waiting import until

both_kinds = pytest.mark.parametrize("name", ["openai/m", "claude-code"])

_PREFIXES = {
    "claude-code": "mcp__cauce__",
    "gemini-cli": "mcp_cauce_",
    "opencode": "cauce_",
}


def shell(name, command):
    match name.partition("/")[0]:
        case "claude-code":
            return Call("Bash", {"command": command})
        case "codex":
            return Call("exec_command", {"cmd": command})
        case "gemini-cli":
            return Call("run_shell_command", {"command": command})
    return Call("bash", {"command": command})


def write(name, path, content="x"):
    match name.partition("/")[0]:
        case "claude-code":
            return Call("Write", {"file_path": str(path), "content": content})
        case "codex":
            return patch(f"*** Add File: {path}\n+{content}")
        case "gemini-cli":
            return Call("write_file", {"file_path": str(path), "content": content})
        case "opencode":
            return Call("write", {"filePath": str(path), "content": content})
    return Call("write_file", {"path": str(path), "content": content})


def patch(changes):
    """As Codex's model writes one."""
    return Call("apply_patch", f"*** Begin Patch\n{changes}\n*** End Patch", is_free_form=True)


def read(name, path):
    if name == "claude-code":
        return Call("Read", {"file_path": str(path)})
    return Call("read_file", {"path": str(path)})


def own(name, tool, **arguments):
    """A tool that cauce itself runs."""
    if name.startswith(CODEX.model):
        return Call(tool, arguments, namespace="mcp__cauce")
    if name.startswith(GEMINI_CLI.model):
        tool = dict(GEMINI_CLI.renamed).get(tool, tool)
    return Call(_PREFIXES.get(name.partition("/")[0], "") + tool, arguments)


class Gate:
    """A command that runs until the test lets it end. It works in any folder, and a sandbox."""

    command = "touch begun; until [ -e opened ]; do sleep 0.02; done; rm begun opened"

    def __init__(self, top):
        self._top = top

    async def reached(self):
        self._folder = (await until(lambda: next(self._top.glob("**/begun"), None))).parent

    def open(self):
        (self._folder / "opened").touch()
