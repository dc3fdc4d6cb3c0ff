"""`/undo`: takes the last turn out of the folder, and out of the history."""

from cauce.agent.work.calls import CHANGE_NO_FILE, calls_of, what_stays
from cauce.agent.work.closing import how_to_recover
from cauce.agent.work.context import Work
from cauce.core.errors import CauceError
from cauce.core.events import Receipt
from cauce.core.state import ERRAND_REPORT, SNAPSHOTS, UNDONE
from cauce.core.work import TurnSnapshots
from cauce.output import wording
from cauce.workspace.undo import ChangedSince, Undone, undo_in_own_folder, undo_in_shared_folder


async def undo(work: Work) -> Receipt:
    history, state = work.turn.history, work.turn.state
    last = max((at for at, past in enumerate(history) if past.messages), default=None)
    if last is None:
        raise CauceError("There is no turn to take back.")
    target, recorded = history[last], SNAPSHOTS.read(state)
    await work.end_processes()
    parts = ["↩️ **Took back the last turn.** The agent no longer remembers it."]
    calls = calls_of(target)
    if snapshots := next((each for each in recorded if each.turn == target.id), None):
        parts.append(await _take_back(work, snapshots))
    elif any(call.name not in CHANGE_NO_FILE for call in calls):
        parts.append("⚠ cauce has no record of its files, so they stay as they are.")
    parts += what_stays(calls, work.folder.path)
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
