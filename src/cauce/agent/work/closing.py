"""The end of a piece of work, merged or discarded. The conversation goes on in a fresh folder."""

import logging
import shlex
from pathlib import Path

from cauce.agent.work.context import Work
from cauce.core.errors import CauceError
from cauce.core.events import Receipt
from cauce.core.state import (
    BASE_BROUGHT_IN,
    CLOSED_THROUGH,
    OPEN_WITH,
    PUSHED,
    SNAPSHOTS,
    UNTOLD,
    WORKDIR,
    WorktreeRecord,
)
from cauce.output.fences import code_span
from cauce.workspace.branch import Branch

log = logging.getLogger(__name__)


async def branch_of(work: Work) -> Branch:
    """End all that could change the folder, and return its branch. Raises for a plain folder."""
    folder = work.folder
    branch = await folder.workspace.branch(folder.checkout)
    if branch is None:
        raise CauceError(
            "This agent works in your own folder, so its work is on no branch of its own. "
            '`/undo` takes a turn back. For a branch, set `working_dir: "{{worktree}}"`.'
        )
    await work.end_processes()
    return branch


async def discard(work: Work) -> Receipt:
    branch = await branch_of(work)
    now = await branch.snapshots.take()
    base = await branch.repository.commit(branch.base_ref) if branch.is_shared else None
    if branch.is_shared and base is None:
        raise CauceError("The base is gone, so the shared folder has nothing to go back to.")
    work.reporter.check_stop()
    tip = await branch.repository.branch_tip(branch.name)
    ref = await branch.snapshots.keep(now, "discarded", [tip or ""])
    if base:
        await branch.check_out(base, now)
    text = f"🗑 **Discarded the work.** {how_to_recover(ref)}"
    kept = base or str(await branch.repository.commit(ref))
    return await close(work, branch, kept, text, "The user discarded all of your work so far.")


async def close(work: Work, branch: Branch, commit: str, text: str, for_model: str) -> Receipt:
    """Leave the folder. All that should be kept is in `commit`, and `text` tells the room."""
    entries = CLOSED_THROUGH.entry(work.last_turn_id) | work.report_entry(text)
    entries |= SNAPSHOTS.entry([]) | PUSHED.entry("")
    if branch.is_shared:
        await work.store(entries | BASE_BROUGHT_IN.entry(commit) | UNTOLD.entry(for_model))
        return Receipt(text)
    entries |= WorktreeRecord(repository=work.folder.record.repository).entries()
    entries |= WORKDIR.entry("") | OPEN_WITH.entry("") | BASE_BROUGHT_IN.entry("")
    note = f"{for_model} You are now in a new folder, on a new branch from the base as it is now."
    await work.store(entries | UNTOLD.entry(note))
    work.folder.is_left = True
    return Receipt(f"{text}\n\n{await _remove(branch, commit)}")


def how_to_recover(ref: str, git_dir: Path | None = None) -> str:
    if git_dir:
        command = f"git --git-dir {shlex.quote(str(git_dir))} show {ref}"
        return f"What was removed is kept: {code_span(command)}."
    return f"What was removed is kept at {code_span(ref)}."


async def _remove(branch: Branch, commit: str) -> str:
    folder = code_span(str(branch.copy.path))
    try:
        if more := await branch.work_beyond(commit):
            return f"⚠ {folder} stays, since it also holds {more}. The next message gets a new one."
        await branch.remove()
    except (CauceError, OSError) as error:
        log.warning("could not remove %s: %s", branch.copy.path, error)
        return f"⚠ {folder} could not be removed. The next message gets a new one."
    return "Its folder is removed. The next message starts from the base as it is then."
