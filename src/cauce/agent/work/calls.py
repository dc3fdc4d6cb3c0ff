"""What the calls of a turn may have done, as far as their names and words tell."""

import re
from pathlib import Path

from cauce.core.messages import PreExecutedToolCall, ToolCall
from cauce.core.session import PastTurn
from cauce.core.shortening import start_of
from cauce.output import wording
from cauce.output.fences import code_span, literal

Call = ToolCall | PreExecutedToolCall

_LISTED_CALLS = 10
_COMMAND_CHARS = 200
_ONLY_LOOK = {
    *("read_file", "Read", "Glob", "Grep", "WebFetch", "WebSearch"),
    *("AskUserQuestion", "ToolSearch", "TodoWrite", "ExitPlanMode", "present_plan"),
    *("task", "TaskStop"),
    *("Agent", "Task", "Skill"),  # What these do comes as calls of its own.
}
CHANGE_NO_FILE = {*_ONLY_LOOK, "send_file"}
_WRITE = {"write_file", "Write", "Edit", "NotebookEdit"}
_RUN = {"bash", "Bash", "git"}
_REACHES_OUT = re.compile(
    r"\b(?:push|publish|deploy|upload|release|install|migrate|gh|glab|curl|wget|ssh|scp|rsync"
    r"|docker|kubectl|terraform|aws|gcloud|psql|mysql|sudo)\b"
)


def calls_of(turn: PastTurn) -> list[Call]:
    parts = (part for message in turn.messages for part in message.parts)
    return [part for part in parts if isinstance(part, Call)]


def what_stays(calls: list[Call], folder: Path) -> list[str]:
    """The calls that may have reached beyond the folder, as far as their words tell."""
    named = list(dict.fromkeys(filter(None, (_if_outside(call, folder) for call in calls))))
    parts = []
    if named:
        lines = [f"- {each}" for each in named[:_LISTED_CALLS]]
        if len(named) > _LISTED_CALLS:
            lines.append(f"- and {len(named) - _LISTED_CALLS} more")
        parts += ["⚠ This cannot be taken back, if it ran:", "\n".join(lines)]
    if any(call.name in _RUN | _WRITE for call in calls):
        parts.append(
            "Ignored files, nested repositories and all that is outside the folder stay as "
            "they are."
        )
    return parts


def _if_outside(call: Call, folder: Path) -> str:
    arguments = call.arguments
    if call.name in _RUN:
        args = arguments.get("args")
        words = ["git", *args] if isinstance(args, list) else [arguments.get("command", "")]
        command = " ".join(" ".join(map(str, words)).split())
        found = _REACHES_OUT.search(command)
        if found is None:
            return ""
        start = start_of(command, _COMMAND_CHARS)
        return code_span(start if start == command else f"{start} … ({found[0]})")
    if call.name in _WRITE:
        path = Path(str(arguments.get("file_path") or arguments.get("path") or ""))
        is_inside = (folder / path).is_relative_to(folder) and not {"..", "~"} & set(path.parts)
        return "" if is_inside else f"A write to {wording.file_name(str(path))}"
    return "" if call.name in _ONLY_LOOK else f"A call of {literal(call.name)}"
