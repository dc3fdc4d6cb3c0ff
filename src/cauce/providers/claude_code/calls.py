"""The CLI's tool calls, as actions to judge and as requests to show. Only this knows their keys.

Paths are resolved and files are read here, so it is called off the event loop.
"""

import re
from pathlib import Path
from urllib.parse import urlsplit

from cauce.core import wire
from cauce.core.events import ApprovalRequest
from cauce.core.messages import ToolCall
from cauce.core.requests import (
    ask_to_change,
    ask_to_replace,
    ask_to_run,
    ask_to_start,
    ask_to_use,
    edited,
)
from cauce.core.rules import Ruling
from cauce.core.wire import Json
from cauce.permissions.actions import (
    Action,
    Fetch,
    ReadPath,
    RunCommand,
    StartSubagent,
    UseTool,
    WritePath,
)
from cauce.permissions.files import with_home
from cauce.permissions.judge import Judge
from cauce.providers.agent_cli.reviews import present_text


def action_of(call: ToolCall, judge: Judge) -> Action:
    """Raises `OSError`, `ValueError` or `RuntimeError` for a path or a URL that leads nowhere."""

    def path_in(key: str) -> Path:
        return judge.resolve(wire.text(call.arguments, key).strip())

    match call.name:
        case "Bash":
            return RunCommand(wire.text(call.arguments, "command"))
        case "Read":
            return ReadPath("Read", path_in("file_path"), call.name)
        case "Grep":
            return ReadPath("Grep", path_in("path"), call.name)
        case "Glob":
            top = _top_of_glob(path_in("path"), wire.text(call.arguments, "pattern"), judge)
            return ReadPath("Glob", top, call.name)
        case "Write":
            return WritePath("Write", path_in("file_path"))
        case "Edit":
            return WritePath("Edit", path_in("file_path"))
        case "NotebookEdit":
            return WritePath("NotebookEdit", path_in("notebook_path"))
        case "WebFetch":
            url = wire.text(call.arguments, "url").replace("\\", "/")  # As a browser reads it.
            return Fetch(str(urlsplit(url).hostname))
        case "Agent":
            return StartSubagent(wire.text(call.arguments, "subagent_type") or "general-purpose")
    return UseTool(call.name)


def starts_task(call: ToolCall) -> bool:
    """Where background tasks are on, a subagent is one unless the call says otherwise."""
    if call.name not in ("Bash", "Agent"):
        return False
    return bool(call.arguments.get("run_in_background", call.name == "Agent"))


def request_for(call: ToolCall, action: Action, ruling: Ruling, judge: Judge) -> ApprovalRequest:
    """What a person is shown. It has the call's id."""
    workdir = judge.workdir
    match action:
        case RunCommand(line) if starts_task(call):
            return ask_to_start(call.id, call.name, line, ruling)
        case RunCommand(line):
            return ask_to_run(call.id, call.name, line, ruling)
        case WritePath("Write", path):
            before, after = present_text(path, judge), wire.text(call.arguments, "content")
            return ask_to_change(call.id, call.name, path, workdir, before, after, ruling)
        case WritePath("Edit", path):
            return _edit_request(call, path, judge, ruling)
        case ReadPath(path=path) | WritePath(path=path):
            arguments: Json = call.arguments | {"reaches": str(path)}
            return ask_to_use(call.id, call.name, arguments, ruling)
    return ask_to_use(call.id, call.name, call.arguments, ruling)


def _top_of_glob(folder: Path, pattern: str, judge: Judge) -> Path:
    """The folder that holds all that the pattern can match."""
    fixed, *wild = re.split(r"[*?\[{]", pattern, maxsplit=1)
    if ".." in "".join(wild):
        return Path("/")
    return judge.resolve(folder / with_home(fixed, judge.environ))


def _edit_request(call: ToolCall, path: Path, judge: Judge, ruling: Ruling) -> ApprovalRequest:
    old, new = wire.text(call.arguments, "old_string"), wire.text(call.arguments, "new_string")
    every = bool(call.arguments.get("replace_all"))
    before, workdir = present_text(path, judge), judge.workdir
    if (after := _after_edit(before, old, new, every)) is None:
        return ask_to_replace(call.id, call.name, path, workdir, old, new, every, ruling)
    return ask_to_change(call.id, call.name, path, workdir, before, after, ruling)


def _after_edit(text: str, old: str, new: str, every: bool) -> str | None:
    """The file as the CLI's `Edit` leaves it. None if that cannot be told.

    The CLI also finds text whose quotation marks or line endings differ, and takes a deleted
    text's line end with it.
    """
    if not old:
        return new
    if 0 < text.count("\r\n") < text.count("\n"):
        return None
    if not new and not old.endswith("\n") and edited(text, f"{old}\n", "")[1]:
        old += "\n"
    result, count = edited(text, old, new)
    return result if count == 1 or (count and every) else None
