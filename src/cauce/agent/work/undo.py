"""`/undo`: takes the last turn out of the folder, and out of the history."""

import re
from pathlib import Path

from cauce.agent.work.closing import how_to_recover
from cauce.agent.work.context import Work
from cauce.core.errors import CauceError
from cauce.core.events import Receipt
from cauce.core.messages import PreExecutedToolCall, ToolCall
from cauce.core.session import PastTurn
from cauce.core.shortening import start_of
from cauce.core.state import ERRAND_REPORT, SNAPSHOTS, UNDONE
from cauce.core.work import TurnSnapshots
from cauce.output import wording
from cauce.output.fences import code_span, literal
from cauce.workspace.undo import ChangedSince, Undone, undo_in_own_folder, undo_in_shared_folder

_LISTED_CALLS = 10
_COMMAND_CHARS = 200
_ONLY_LOOK = {
    *("read_file", "Read", "Glob", "Grep", "WebFetch", "WebSearch"),
    *("AskUserQuestion", "ToolSearch"),
}
_WRITE = {"write_file", "Write", "Edit", "NotebookEdit"}
_RUN = {"bash", "Bash", "git"}
_REACHES_OUT = re.compile(
    r"\b(?:push|publish|deploy|upload|release|install|migrate|gh|glab|curl|wget|ssh|scp|rsync"
    r"|docker|kubectl|terraform|aws|gcloud|psql|mysql|sudo)\b"
)


async def undo(work: Work) -> Receipt:
    history, state = work.turn.history, work.turn.state
    last = max((at for at, past in enumerate(history) if past.messages), default=None)
    if last is None:
        raise CauceError("There is no turn to take back.")
    target, recorded = history[last], SNAPSHOTS.read(state)
    await work.end_processes()
    parts = ["↩️ **Took back the last turn.** The agent no longer remembers it."]
    calls = _calls_of(target)
    if snapshots := next((each for each in recorded if each.turn == target.id), None):
        parts.append(await _take_back(work, snapshots))
    elif any(call.name not in _ONLY_LOOK for call in calls):
        parts.append("⚠ cauce has no record of its files, so they stay as they are.")
    parts += _what_stays(calls, work.folder.path)
    text = "\n\n".join(parts)
    # A summary that was made since holds the turn too, so that goes with it.
    entries = UNDONE.entry([*UNDONE.read(state), *(past.id for past in history[last:])])
    entries |= SNAPSHOTS.entry([each for each in recorded if each.turn != target.id])
    await work.store(entries | ERRAND_REPORT.entry(f"{work.turn.id} {text}"))
    return Receipt(text)


async def _take_back(work: Work, turn: TurnSnapshots) -> str:
    snapshots = await work.folder.snapshots()
    work.reporter.check_stop()
    try:
        if branch := work.folder.own_branch:
            undone = await undo_in_own_folder(snapshots, turn.before, turn.after, branch)
        else:
            undone = await undo_in_shared_folder(snapshots, turn.before, turn.after)
    except ChangedSince as error:
        raise CauceError(f"Nothing was taken back, so as to overwrite nothing. {error}") from None
    if not undone.ref:
        return "No file had to be changed."
    return f"{_account_of(undone)}\n\n{how_to_recover(undone.ref, snapshots.kept_in)}"


def _account_of(undone: Undone) -> str:
    sentences = []
    if undone.files:
        sentences.append(
            f"Restored {wording.files(len(undone.files))}: {wording.listed(undone.files)}."
        )
    if undone.commits:
        sentences.append("The branch is back at the commit that it had before.")
    if undone.filtered:
        names = wording.listed(undone.filtered)
        sentences.append(f"⚠ Left as it is, since only git's filter could write it: {names}.")
    return " ".join(sentences)


def _calls_of(turn: PastTurn) -> list[ToolCall | PreExecutedToolCall]:
    parts = (part for message in turn.messages for part in message.parts)
    return [part for part in parts if isinstance(part, ToolCall | PreExecutedToolCall)]


def _what_stays(calls: list[ToolCall | PreExecutedToolCall], folder: Path) -> list[str]:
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
            "Files that git ignores, and all that is outside the folder, stay as they are."
        )
    return parts


def _if_outside(call: ToolCall | PreExecutedToolCall, folder: Path) -> str:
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
