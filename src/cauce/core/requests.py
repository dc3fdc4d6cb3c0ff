"""A tool call as a request for a person's approval. It holds all that would run or change."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from cauce.core.events import ApprovalRequest
from cauce.core.rules import Ruling
from cauce.core.sequences import common_start
from cauce.core.settings import doc

FILE_CHANGED = "The file changed while the user was being asked. Try again."
"""What the model reads if a request is no longer the one that was approved."""

PLAN = "a plan"
"""The `tool` of a request whose `detail` is a plan. No tool can have that name."""

SCHEDULE = "a schedule"
"""The `tool` of a request whose `detail` is a `WantedSchedule`, as JSON."""

_DIFFED_LINES = 3000


class WantedSchedule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A schedule as it is asked for in a chat. The descriptions are for the model."""

    prompt: Annotated[str, doc("What to do then. It must stand alone: that turn sees no chat.")]
    cron: Annotated[str, doc('To repeat by the calendar, as in "0 8 * * 1-5".')] = ""
    every: Annotated[str, doc('Or to repeat at an interval, as in "30m".')] = ""
    after: Annotated[str, doc('Or once, so long from now, as in "2h".')] = ""
    at: Annotated[str, doc('Or once, as in "17:30" or "2027-03-01 09:00".')] = ""
    timezone: Annotated[str, doc("Such as Europe/Madrid. Default: the server's.")] = ""


def ask_to_run(request_id: str, tool: str, command: str, ruling: Ruling) -> ApprovalRequest:
    return _request(request_id, tool, "Run this command?", command, "sh", ruling)


def ask_to_start(request_id: str, tool: str, command: str, ruling: Ruling) -> ApprovalRequest:
    return _request(request_id, tool, "Run this command in the background?", command, "sh", ruling)


def ask_to_change(
    request_id: str, tool: str, path: Path, workdir: Path, old: str, new: str, ruling: Ruling
) -> ApprovalRequest:
    """`old` and `new` are the whole file."""
    before, after = _lines(old), _lines(new)
    # A last line break starts no line. If only one side has it, it stays, so that it shows.
    if all(text.endswith("\n") for text in (old, new) if text):
        before, after = before[:-1], after[:-1]
    hunks = _difference(before, after)
    return _change_request(request_id, tool, path, workdir, hunks, ruling)


def ask_to_patch(
    request_id: str, tool: str, path: Path, workdir: Path, hunks: str, ruling: Ruling
) -> ApprovalRequest:
    """For a change that comes as the hunks of a unified diff."""
    return _change_request(request_id, tool, path, workdir, [hunks.removesuffix("\n")], ruling)


def ask_to_replace(
    request_id: str,
    tool: str,
    path: Path,
    workdir: Path,
    old: str,
    new: str,
    every: bool,
    ruling: Ruling,
) -> ApprovalRequest:
    """For an edit of a file that cannot be shown. It claims no line number."""
    hunk = [
        "@@ every occurrence @@" if every else "@@ one occurrence @@",
        *(f"-{line}" for line in _lines(old)),
        *(f"+{line}" for line in _lines(new)),
    ]
    return _change_request(request_id, tool, path, workdir, hunk, ruling)


def ask_to_use(
    request_id: str, tool: str, arguments: Mapping[str, Any], ruling: Ruling
) -> ApprovalRequest:
    detail = msgspec.json.format(msgspec.json.encode(arguments)).decode()
    return _request(request_id, tool, f"Use {tool}?", detail, "json", ruling)


def ask_about_plan(request_id: str, plan: str) -> ApprovalRequest:
    return ApprovalRequest(request_id, PLAN, "Carry out this plan?", plan, "markdown")


def ask_to_schedule(request_id: str, wanted: WantedSchedule) -> ApprovalRequest:
    """The gateway works out the times, and words the prompt itself."""
    detail = msgspec.json.encode(wanted).decode()
    return ApprovalRequest(request_id, SCHEDULE, "Add this schedule?", detail, "json")


def edited(text: str, old: str, new: str) -> tuple[str, int]:
    """The text with each `old` replaced, and how many there were. Its line endings are kept."""
    if "\r\n" in text and "\r" not in old + new:
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    return text.replace(old, new), text.count(old)


def _request(
    request_id: str, tool: str, title: str, detail: str, language: str, ruling: Ruling
) -> ApprovalRequest:
    grants = list(ruling.grants)
    return ApprovalRequest(request_id, tool, title, detail, language, grants, ruling.reason)


def _change_request(
    request_id: str, tool: str, path: Path, workdir: Path, hunks: list[str], ruling: Ruling
) -> ApprovalRequest:
    shown = path.relative_to(workdir) if path.is_relative_to(workdir) else path
    name = str(shown).replace("\n", "\\n")
    diff = "\n".join([f"--- {name}", f"+++ {name}", *hunks])
    return _request(request_id, tool, "Change this file?", diff, "diff", ruling)


def _lines(text: str) -> list[str]:
    return text.split("\n") if text else []


def _difference(before: list[str], after: list[str]) -> list[str]:
    if min(len(before), len(after)) <= _DIFFED_LINES:
        return list(difflib.unified_diff(before, after, lineterm=""))[2:]
    # difflib can take quadratic time, so a long file gets one hunk, from first change to last.
    head = common_start(before, after)
    tail = common_start(before[head:][::-1], after[head:][::-1])
    gone, come = before[head : len(before) - tail], after[head : len(after) - tail]
    place = f"@@ -{head + 1},{len(gone)} +{head + 1},{len(come)} @@"
    return [place, *(f"-{line}" for line in gone), *(f"+{line}" for line in come)]
