"""What the rules say of a call that a CLI asks about, and what a person is then shown.

Each returns the request to put to a person, or None if the call may run, and raises `Denied` if it
may not. They look at the disk, so they are called off the event loop.
"""

import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cauce import nofollow
from cauce.core.events import ApprovalRequest
from cauce.core.modes import PLAN_FIRST
from cauce.core.requests import ask_to_run, ask_to_use
from cauce.core.rules import Ruling
from cauce.core.tools import Denied
from cauce.core.wire import Json
from cauce.permissions.actions import Action, ReadPath, RunCommand, WritePath
from cauce.permissions.judge import Judge

Review = Callable[[], ApprovalRequest | None]

_SHOWN_FILE_BYTES = 32 * 1024 * 1024
NOT_SHOWN = "(a file that cannot be shown)"


class FileChange(NamedTuple):
    """One file of an edit."""

    path: str
    show: Callable[[Path, Ruling], ApprovalRequest]
    """Makes the request for this file alone, once its path is resolved."""


def review_command(judge: Judge, line: str, folder: str = "") -> ApprovalRequest | None:
    """A command that is to run in another folder is judged, and shown, with a `cd` before it."""
    if folder and (path := _resolved(judge, folder)) != judge.workdir:
        line = f"cd {shlex.quote(str(path))} && {line}"
    ruling = _ruling(judge, RunCommand(line))
    return None if ruling.verdict == "allow" else ask_to_run("", "Bash", line, ruling)


def review_changes(judge: Judge, changes: Sequence[FileChange]) -> ApprovalRequest | None:
    """The edit runs whole or not at all, so one request shows all of it."""
    paths = [_resolved(judge, change.path) for change in changes]
    rulings = [_ruling(judge, WritePath("Edit", path)) for path in paths]
    if (ruling := _joined(rulings)).verdict == "allow":
        return None
    requests = [change.show(path, ruling) for change, path in zip(changes, paths, strict=True)]
    request = replace(requests[0], detail="\n".join(each.detail for each in requests))
    return replace(request, title="Change these files?") if len(requests) > 1 else request


def review_reads(judge: Judge, written: Sequence[str]) -> ApprovalRequest | None:
    paths = [_resolved(judge, each) for each in written]
    ruling = _joined([_ruling(judge, ReadPath("Read", path, "Read")) for path in paths])
    if ruling.verdict == "allow":
        return None
    return ask_to_use("", "Read", {"reaches": [str(path) for path in paths]}, ruling)


def review_unknown(judge: Judge, name: str, arguments: Json) -> ApprovalRequest | None:
    """In a sandbox it can do no more than a command can."""
    if judge.switch.mode.planning:
        raise Denied(PLAN_FIRST)
    if judge.sandboxed and judge.rules.allows_all_work and not judge.switch.mode.is_strict:
        return None
    if not arguments:
        raise Denied("The call does not say what it would do, so nobody can be asked about it.")
    return ask_to_use("", name, arguments, Ruling("ask"))


def present_text(path: Path, judge: Judge) -> str:
    """What a file holds before it is changed. Empty if there is none."""
    if judge.sandboxed and not path.is_relative_to(judge.workdir):
        return NOT_SHOWN  # The file that cauce sees there is not the one that the CLI sees.
    with suppress(OSError):
        if (data := nofollow.read_file(path, _SHOWN_FILE_BYTES)) is not None:
            return data.decode(errors="replace")
    return NOT_SHOWN if path.is_file() else ""


def _resolved(judge: Judge, written: str) -> Path:
    try:
        return judge.resolve(written)
    except (OSError, ValueError, RuntimeError):
        raise Denied("That path leads nowhere.") from None


def _ruling(judge: Judge, action: Action) -> Ruling:
    if (ruling := judge.ruling(action)).verdict == "deny":
        raise Denied(judge.refusal(action))
    return ruling


def _joined(rulings: list[Ruling]) -> Ruling:
    asking = [ruling for ruling in rulings if ruling.verdict == "ask"]
    if not asking:
        return Ruling("allow")
    reason = " ".join(dict.fromkeys(ruling.reason for ruling in asking if ruling.reason))
    if not all(ruling.grants for ruling in asking):
        return Ruling("ask", reason=reason)
    grants = dict.fromkeys(grant for ruling in asking for grant in ruling.grants)
    return Ruling("ask", tuple(grants), reason)
