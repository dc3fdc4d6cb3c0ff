"""`/undo`: takes the last turn out of the folder, and out of the history."""

from msgspec.structs import replace

from cauce.agent.work.calls import CHANGE_NO_FILE, calls_of, what_stays
from cauce.agent.work.closing import how_to_recover
from cauce.agent.work.context import Work
from cauce.core.errors import CauceError
from cauce.core.events import Receipt
from cauce.core.messages import TextPart
from cauce.core.provider import Provider
from cauce.core.session import PastTurn, last_with_its_follow_ups
from cauce.core.state import CONTINUING, LAST_TOLD, PUSHED, SNAPSHOTS, UNDONE, UNTOLD, State
from cauce.core.work import TurnSnapshots
from cauce.output import wording
from cauce.workspace.undo import ChangedSince, Undone, undo_in_own_folder, undo_in_shared_folder


async def undo(work: Work) -> Receipt:
    history, state = work.turn.history, work.turn.state
    if not (turns := last_with_its_follow_ups(history, CONTINUING.read(state))):
        raise CauceError("There is no turn to take back.")
    recorded = SNAPSHOTS.read(state)
    turns, snapshots = _as_one(turns, recorded)
    target = turns[0]
    await work.end_processes()
    what = "the last turn" if len(turns) == 1 else "the last turn and its background work"
    parts = [f"↩️ **Took back {what}.** {_what_is_remembered(work.provider)}"]
    calls = [call for turn in turns for call in calls_of(turn)]
    if snapshots:
        parts.append(await _take_back(work, snapshots))
        if snapshots.left_out:
            parts.append(f"⚠ Not recorded, so left as it is: {wording.listed(snapshots.left_out)}")
    elif any(call.name not in CHANGE_NO_FILE for call in calls):
        parts.append("⚠ cauce has no record of its files, so they stay as they are.")
    if PUSHED.read(state):
        parts.append("⚠ What `/pr` has pushed stays on the remote, until the next `/pr`.")
    parts += what_stays(calls, work.folder.path)
    text = "\n\n".join(parts)
    # A summary that was made since holds the turn too, so that goes with it.
    gone = [past.id for past in history[history.index(target) :]]
    entries = UNDONE.entry([*UNDONE.read(state), *gone])
    entries |= SNAPSHOTS.entry([each for each in recorded if each.turn not in gone])
    await work.store(entries | UNTOLD.entry(_note_of(target, state)) | work.report_entry(text))
    return Receipt(text)


def _as_one(
    turns: list[PastTurn], recorded: list[TurnSnapshots]
) -> tuple[list[PastTurn], TurnSnapshots | None]:
    """The latest turns, with their snapshots joined into one.

    It goes no further back than a change that someone else made between two of them.
    """
    by_turn = {each.turn: each for each in recorded}
    taken: list[PastTurn] = []
    whole: TurnSnapshots | None = None
    for turn in reversed(turns):
        if (own := by_turn.get(turn.id)) and whole:
            if own.after != whole.before:
                break
            whole = replace(own, after=whole.after, left_out=[*own.left_out, *whole.left_out])
        whole = whole or own
        taken.insert(0, turn)
    return taken, whole


def _note_of(turn: PastTurn, state: State) -> str:
    """What cauce told the model with that turn's message, if anything."""
    note = LAST_TOLD.read(state)
    return note if TextPart(f"[{note}]") in turn.messages[0].parts else ""


def _what_is_remembered(provider: Provider) -> str:
    if provider.has_own_sessions and not provider.supports_undo:
        return "⚠ This model keeps a memory of its own, which may still hold it. `/new` ends that."
    return "The agent no longer remembers it."


async def _take_back(work: Work, turn: TurnSnapshots) -> str:
    snapshots = await work.folder.snapshots()
    work.reporter.check_stop()
    try:
        if branch := work.folder.own_branch:
            await work.snapshot_if_current(snapshots)
            undone = await undo_in_own_folder(snapshots, turn, branch)
        else:
            undone = await undo_in_shared_folder(snapshots, turn)
    except ChangedSince as error:
        raise CauceError(f"Nothing was taken back, so as to overwrite nothing. {error}") from None
    if not undone.ref:
        return "No file had to be changed."
    return f"{_account_of(undone)}\n\n{how_to_recover(undone.ref, snapshots.kept_in)}"


def _account_of(undone: Undone) -> str:
    sentences = []
    if undone.files:
        sentences.append(
            f"Took back {wording.files(len(undone.files))}: {wording.listed(undone.files)}."
        )
    if undone.commits:
        sentences.append("The branch is back at the commit that it had before.")
    if undone.later:
        sentences.append(f"⚠ Later changes went too: {wording.listed(undone.later)}.")
    if undone.filtered:
        names = wording.listed(undone.filtered)
        sentences.append(f"⚠ Left as it is, since only git's filter could write it: {names}.")
    return " ".join(sentences)
