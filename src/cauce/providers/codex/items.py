"""Codex's items, as calls to show and as changes to judge. Only this knows their keys."""

import re
from functools import partial
from pathlib import Path

from cauce.core import wire
from cauce.core.events import ApprovalRequest, Checklist, ChecklistItem, Usage
from cauce.core.messages import PreExecutedToolCall
from cauce.core.requests import ask_to_change, ask_to_patch
from cauce.core.rules import Ruling
from cauce.core.wire import Json
from cauce.permissions.judge import Judge
from cauce.permissions.shell import simple_commands
from cauce.providers.agent_cli.client import Prompt
from cauce.providers.agent_cli.reviews import FileChange, present_text
from cauce.providers.http.history import data_url

COMMAND, PATCH = "commandExecution", "fileChange"

_SHELLS = {f"{folder}/{name}" for folder in ("/bin", "/usr/bin") for name in ("bash", "zsh", "sh")}
_STATUSES = {"inProgress": "in_progress", "completed": "completed"}


def input_of(prompt: Prompt, skills: list[str]) -> list[Json]:
    """Codex would load a skill for `$name` or `[$link](path)`, so a zero-width space is put in."""
    text = prompt.text
    if skills:
        names = "|".join(map(re.escape, skills))
        text = re.sub(rf"\$(?={names})|(?<=\[)\$(?=[\w:-]+\]\s*\()", "$\u200b", text)
    blocks: list[Json] = [{"type": "text", "text": text}]
    return blocks + [{"type": "image", "url": data_url(image)} for image in prompt.images]


def command_line(wrapped: str) -> str:
    """Without the `bash -c` around it. The model can name any program as its shell, which stays."""
    commands = simple_commands(wrapped)
    if commands and len(commands) == 1 and len(words := commands[0]) == 3:
        shell, flag, line = words
        if shell.text in _SHELLS and flag.text == "-c" and not line.glob:
            return line.text
    return wrapped


def call_of(item: Json) -> PreExecutedToolCall:
    if item.get("type") == COMMAND:
        arguments = {"command": command_line(wire.text(item, "command"))}
        return PreExecutedToolCall(wire.text(item, "id"), "Bash", arguments)
    paths = [wire.text(change, "path") for change in wire.tables(item, "changes")]
    edited: Json = {"file_path": paths[0]} if paths else {}
    if len(paths) > 1:
        edited["also"] = paths[1:]
    return PreExecutedToolCall(wire.text(item, "id"), "Edit", edited)


def result_of(item: Json) -> tuple[str, bool]:
    """Its text, and whether it is an error."""
    is_error = item.get("status") != "completed"
    if item.get("type") == PATCH:
        return "The patch was not applied." if is_error else "The patch was applied.", is_error
    output = wire.text(item, "aggregatedOutput")
    if code := wire.number(item, "exitCode"):
        output = f"{output}\n[exit code {code}]".lstrip()
    return output, is_error


def changes_of(item: Json, judge: Judge) -> list[FileChange]:
    """A file that is moved counts under both of its names.

    For a file that is added or deleted, Codex gives the bare content. It does not say that a file
    which is added or moved takes the place of another.
    """

    def patched(hunks: str, path: Path, ruling: Ruling) -> ApprovalRequest:
        return ask_to_patch("", "Edit", path, judge.workdir, hunks, ruling)

    def written(text: str, path: Path, ruling: Ruling) -> ApprovalRequest:
        before = present_text(path, judge)
        return ask_to_change("", "Edit", path, judge.workdir, before, text, ruling)

    def moved_here(hunks: str, path: Path, ruling: Ruling) -> ApprovalRequest:
        replaced = _removal("overwritten", present_text(path, judge)) if path.exists() else ""
        return patched(f"{replaced}@@ moved here @@\n{hunks}", path, ruling)

    changes = []
    for change in wire.tables(item, "changes"):
        path, diff = wire.text(change, "path"), wire.text(change, "diff")
        kind = wire.table(change, "kind")
        if kind.get("type") == "add":
            changes.append(FileChange(path, partial(written, diff)))
        elif kind.get("type") == "delete":
            changes.append(FileChange(path, partial(patched, _removal("deleted", diff))))
        elif moved_to := wire.text(kind, "move_path"):
            changes.append(FileChange(path, partial(patched, "@@ moved away @@")))
            changes.append(FileChange(moved_to, partial(moved_here, diff)))
        else:
            changes.append(FileChange(path, partial(patched, diff)))
    return changes


def checklist_of(params: Json) -> Checklist:
    return Checklist(
        [
            ChecklistItem.of(wire.text(step, "step"), _STATUSES.get(wire.text(step, "status"), ""))
            for step in wire.tables(params, "plan")
        ]
    )


def usage_of(counts: Json) -> Usage:
    keys = ("inputTokens", "outputTokens", "cachedInputTokens", "cacheWriteInputTokens")
    return Usage(*(wire.number(counts, key) for key in keys))


def status_of(error: Json) -> int:
    """The HTTP status that an error stands for, or 0."""
    info = error.get("codexErrorInfo")
    if isinstance(info, dict):
        statuses = (wire.number(wire.table(info, kind), "httpStatusCode") for kind in info)
        return next(statuses, 0)
    return {"badRequest": 400, "unauthorized": 401, "contextWindowExceeded": 413}.get(str(info), 0)


def _removal(heading: str, text: str) -> str:
    lines = text.removesuffix("\n").split("\n")
    return f"@@ {heading} @@\n" + "".join(f"-{line}\n" for line in lines)
