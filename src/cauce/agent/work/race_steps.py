"""The steps of a race in an attempt's folder: measuring its work, and checking it.

To check its code against other tests, those are put in place of its own, and taken out again.
Every git that does so runs in its sandbox.
"""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path

from msgspec.structs import replace

from cauce.agent.work import check_files, receipt
from cauce.agent.work.by_products import is_cache
from cauce.agent.work.check import run_check
from cauce.agent.work.context import Work
from cauce.core.errors import CauceError, StartError
from cauce.core.events import Final, Found, SessionEvent
from cauce.core.race_steps import (
    MAX_PACK_BYTES,
    Check,
    Checked,
    Finding,
    Measure,
    Measured,
    Measures,
    RaceStep,
    Restore,
    TestChange,
)
from cauce.core.work import Snapshot
from cauce.output.policy import sound
from cauce.process.deadline import TurnInterrupted
from cauce.workspace.branch import tips_beyond
from cauce.workspace.git import join_names
from cauce.workspace.snapshots import FileChange, Snapshots, Unrecorded

_CLOCK_LAG_SECS = 0.02
"""Files are stamped by a coarser clock than `time.time`."""


async def run_race_step(work: Work, step: RaceStep) -> AsyncGenerator[SessionEvent, None]:
    async def carry_out() -> None:
        await work.reporter.tell(Found(await _finding(work, step)))

    async with aclosing(work.reporter.events_of(carry_out())) as events:
        async for event in events:
            yield event
    yield Final()


async def _finding(work: Work, step: RaceStep) -> Finding:
    if work.sandbox is None:
        raise CauceError("The agent no longer has a sandbox.")
    await work.end_processes()
    snapshots = await work.folder.snapshots()
    if isinstance(step, Measure):
        return await _measure(work, snapshots, step)
    if isinstance(step, Check):
        return await _check(work, snapshots, step)
    if isinstance(step, Restore) and step.own:
        await _restore(snapshots, step.own)
    return Checked("not run")


async def _measure(work: Work, snapshots: Snapshots, step: Measure) -> Measured:
    await _reveal_hidden_tests(work, snapshots)
    now = await snapshots.take()
    changes = await snapshots.changes(step.before, now.tree)
    unrecorded = _newly_unrecorded(snapshots, step.unrecorded)
    tests, runners = await _tests_changed(changes, work, snapshots, step.before, now.tree)
    unseen = [FileChange(path, "A", None) for path in unrecorded.ignored]
    _, ignored_runners = _tests_among(unseen, work, snapshots.top)
    tests = [each for each in tests if not _is_new_cache(each)]
    runners = [each for each in [*runners, *ignored_runners] if not _is_new_cache(each)]
    of_tests = {change.path for change in [*tests, *runners]}
    added, removed = receipt.line_counts(changes)
    measures = Measures(
        now.tree,
        files=len(changes),
        added=added,
        removed=removed,
        outside_tests=sum(_size(change) for change in changes if change.path not in of_tests),
        tests=TestChange.ALTERED if runners else max(map(_kind, tests), default=TestChange.NONE),
        head=now.head,
        branch=now.branch,
        warnings=receipt.about_unrecorded(unrecorded),
        has_other_commits=bool(await tips_beyond(snapshots.git, step.shared)),
    )
    if work.spec.check is None:
        measures = replace(measures, check="none")
    elif (last := work.folder.last_check) and last.tree == now.tree:
        measures = replace(measures, check=last.verdict, check_timed_out=last.timed_out)
    if of_tests:
        with suppress(StartError):  # The table then says that these tests were not run.
            revisions = [now.tree, f"^{step.shared}^{{tree}}"]
            return Measured(measures, await snapshots.pack(revisions, MAX_PACK_BYTES))
    return Measured(measures)


async def _reveal_hidden_tests(work: Work, snapshots: Snapshots) -> None:
    """git can be told to overlook the changes to a file, and a snapshot would then lack them.

    Other files stay hidden, since `worktree.setup` may keep local settings out of the work so.
    """
    entries = await snapshots.git.names("ls-files", "-v", "-z")
    # Each begins with a tag: S for skip-worktree, and a small letter for assume-unchanged.
    hidden = [FileChange(each[2:], "M", None) for each in entries if each[0] not in "HM"]
    tests, runners = _tests_among(hidden, work, snapshots.top)
    if paths := [each.path for each in [*tests, *runners]]:
        for option in ("--no-skip-worktree", "--no-assume-unchanged"):
            await snapshots.git.output(
                "update-index", option, "-z", "--stdin", stdin=join_names(paths)
            )


async def _check(work: Work, snapshots: Snapshots, step: Check) -> Checked:
    if step.objects:
        await snapshots.unpack(step.objects)
    changes = await snapshots.changes(step.own.tree, step.tests)
    tests, runners = await _tests_changed(changes, work, snapshots, step.own.tree, step.tests)
    paths = [change.path for change in [*tests, *runners]]
    await _swap(snapshots, paths, step.own.tree, step.tests)
    try:
        result = (await run_check(work, None)).verdict
    except TurnInterrupted:
        result = "not run"
    await _swap(snapshots, paths, step.tests, step.own.tree)
    await _restore(snapshots, step.own)
    return Checked(result)


def _tests_among(
    changes: list[FileChange], work: Work, top: Path
) -> tuple[list[FileChange], list[FileChange]]:
    """The tests, and apart from those the files that decide which of them run."""
    command = work.spec.check.command if work.spec.check else ""
    paths = [each.path for each in changes]
    runs = set(check_files.run_by_check(paths, command, work.folder.path, top, work.spec.environ))
    tests = [each for each in changes if receipt.is_test(each.path) and each.path not in runs]
    return tests, [each for each in changes if each.path in runs]


async def _tests_changed(
    changes: list[FileChange], work: Work, snapshots: Snapshots, old: str, new: str
) -> tuple[list[FileChange], list[FileChange]]:
    """As `_tests_among`, for the changes between two trees, whose files can be read."""
    tests, runners = _tests_among(changes, work, snapshots.top)
    return tests, [each for each in runners if not await _is_code(each, snapshots, old, new)]


async def _is_code(change: FileChange, snapshots: Snapshots, old: str, new: str) -> bool:
    """Whether a manifest changed only in what counts as code, such as a dependency."""
    if change.status != "M" or not check_files.is_manifest(change.path):
        return False
    before = await snapshots.file_in(old, change.path)
    after = await snapshots.file_in(new, change.path)
    return await asyncio.to_thread(check_files.only_the_package_differs, change.path, before, after)


def _newly_unrecorded(snapshots: Snapshots, at_the_start: list[str]) -> Unrecorded:
    """The earlier paths have come through the store, which holds them only as `sound` text."""
    now, earlier = snapshots.unrecorded, set(at_the_start)
    return Unrecorded(
        [path for path in now.left_out if sound(path) not in earlier],
        [path for path in now.ignored if sound(path) not in earlier],
    )


def _is_new_cache(change: FileChange) -> bool:
    return change.status == "A" and is_cache(change.path)


def _size(change: FileChange) -> int:
    if _is_new_cache(change):
        return 0
    return max(sum(change.lines or ()), 1)


def _kind(test: FileChange) -> TestChange:
    if test.status == "A":
        return TestChange.NEW_FILES
    if test.status == "M" and test.lines and test.lines[0] and not test.lines[1]:
        return TestChange.LINES_ADDED
    return TestChange.ALTERED


async def _swap(snapshots: Snapshots, paths: list[str], old: str, new: str) -> None:
    """Replace these files with those of the tree `new`, in a later second than their last write.

    Python would run its cached bytecode for a file of the same size and the same second.
    """
    if await asyncio.to_thread(_any_is_of_this_second, [snapshots.top / path for path in paths]):
        await asyncio.sleep(1 - time.time() % 1 + _CLOCK_LAG_SECS)
    await snapshots.restore(new, paths, now=old)


def _any_is_of_this_second(files: list[Path]) -> bool:
    second = int(time.time() - _CLOCK_LAG_SECS)
    for file in files:
        with suppress(OSError):
            if int(file.lstat().st_mtime) >= second:
                return True
    return False


async def _restore(snapshots: Snapshots, own: Snapshot) -> None:
    """Undo what another attempt's tests did: changed files, a commit, or a change of branch."""
    now = await snapshots.take()
    if own.head and not now.has_head_of(own):
        await snapshots.git.move_head(own.head, own.branch)
        await snapshots.git.output("reset", "-q")
        now = await snapshots.take()
    changes = await snapshots.changes(now.tree, own.tree)
    await snapshots.restore(own.tree, [change.path for change in changes])
