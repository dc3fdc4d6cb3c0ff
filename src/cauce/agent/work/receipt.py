"""The words of a receipt. Each is a fact that cauce has measured."""

import re
from pathlib import Path

from cauce.agent.work.by_products import is_cache
from cauce.agent.work.check_files import run_by_check
from cauce.core.environment import Environment
from cauce.output import wording
from cauce.workspace.snapshots import FileChange, Unrecorded

LISTED_FILES = 10

_TEST = re.compile(
    r"(?:^|/)(?:tests?|specs?|__tests__|testdata|__snapshots__)/"
    r"|(?:^|/)(?:test_[^/]*|tests?\.\w+|[^/]*[._](?:test|spec)\.\w+|[^/]*(?-i:Tests?)\.\w+)$",
    re.IGNORECASE,
)
_KINDS = {"A": " (new)", "D": " (deleted)"}


def line_counts(changes: list[FileChange]) -> tuple[int, int]:
    """How many lines were added, and how many removed."""
    added = sum(change.lines[0] for change in changes if change.lines)
    removed = sum(change.lines[1] for change in changes if change.lines)
    return added, removed


def heading(changes: list[FileChange]) -> str:
    added, removed = line_counts(changes)
    return f"{wording.files(len(changes))}, +{added:,} −{removed:,}"


def file_list(changes: list[FileChange]) -> str:
    lines = []
    for change in changes[:LISTED_FILES]:
        counts = "+{:,} −{:,}".format(*change.lines) if change.lines else "binary"
        lines.append(f"- {wording.file_name(change.path)} {counts}{_kind(change)}")
    if len(changes) > LISTED_FILES:
        lines.append(f"- and {len(changes) - LISTED_FILES:,} more")
    return "\n".join(lines)


def _kind(change: FileChange) -> str:
    if change.renamed_from:
        return f" (renamed from {wording.file_name(change.renamed_from)})"
    return _KINDS.get(change.status, "")


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def about_tests(changes: list[FileChange]) -> list[str]:
    """A new test is no cause for doubt. Any other change to one may be why the check passes."""
    tests = [change for change in changes if is_test(change.path)]
    groups = {
        "Changed tests": [test.path for test in tests if test.status in "MT"],
        "Deleted tests": [test.path for test in tests if test.status == "D"],
        "Renamed tests": [each.renamed_from for each in changes if is_test(each.renamed_from)],
    }
    return _warnings(groups)


def about_check(
    changes: list[FileChange], command: str, folder: Path, top: Path, environ: Environment
) -> list[str]:
    paths = [path for each in changes for path in (each.renamed_from, each.path) if path]
    run = run_by_check(paths, command, folder, top, environ)
    return _warnings({"Changed what the check runs": run})


def about_unrecorded(unrecorded: Unrecorded) -> list[str]:
    """The check sees these files, though no commit will hold them."""
    groups = {
        "Not recorded (too large, unreadable, or a repository of its own)": unrecorded.left_out,
        "New, but ignored by git": [path for path in unrecorded.ignored if not is_cache(path)],
    }
    return _warnings(groups)


def _warnings(groups: dict[str, list[str]]) -> list[str]:
    return [f"⚠ {title}: {wording.listed(paths)}" for title, paths in groups.items() if paths]
