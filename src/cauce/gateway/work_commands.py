"""The commands about a conversation's work. All but `/diff` become errands for its session."""

from dataclasses import replace

from cauce.core.events import FileSent
from cauce.core.session import Changes, spoken
from cauce.core.state import BASE_BROUGHT_IN, CLOSED_THROUGH, SNAPSHOTS, WORKDIR
from cauce.core.work import Errand, ErrandKind
from cauce.gateway.conversation import Conversation
from cauce.gateway.excerpts import Redact, opening_words
from cauce.gateway.invocation import Invocation, Report, StartTurn
from cauce.gateway.races.commands import attempt_to_show, attempts_wait, discard_attempts
from cauce.gateway.usage_limit import GO_ON, GO_ON_AFTER_THE_LIMIT
from cauce.output import patches, wording
from cauce.output.fences import code_block

_SUMMARY_LINES = 40
_TITLE_CHARS = 72
_NOT_AN_ATTEMPT = "This is the conversation's own work. `/diff N` shows an attempt of the race."
_WHICH_TO_DISCARD = (
    "Nothing was done, as the attempts of a race wait in another conversation of this room. "
    "`/pick none` drops them. After that, `/discard` drops this conversation's work."
)


async def diff(call: Invocation) -> Report:
    if shown := await attempt_to_show(call):
        report = await _report(call, shown.changes, shown.name, shown.path)
        return replace(report, heading=f"**{shown.name}**", answer=shown.answer)
    conversation, path = await call.room.conversation(), call.argument.strip("`\"'")
    changes = await conversation.agent.changes(conversation.state, conversation.created, path)
    report = await _report(call, changes, "This conversation", path)
    return replace(report, heading=_NOT_AN_ATTEMPT) if await attempts_wait(call.room) else report


async def _report(call: Invocation, changes: Changes, whose: str, path: str) -> Report:
    conversation, nothing = await call.room.conversation(), f"{whose} has changed nothing"
    if not changes.summary:
        return Report(f"{nothing} in {wording.file_name(path)}." if path else f"{nothing}.")
    lines = changes.summary.splitlines()
    if len(lines) > _SUMMARY_LINES:
        lines = [*lines[: _SUMMARY_LINES - 2], " …", lines[-1]]
    summary = code_block("\n".join(lines))
    if not changes.patch:
        return Report(f"{nothing} that can be shown.\n\n{summary}")
    context = call.room.context
    if patches.is_small(changes.patch, on_a_phone=context.channel.remote):
        redact = context.policy.knowing(conversation.learnt).redact_paced
        patch = await redact(changes.patch.decode(errors="replace"))
        return Report(patches.by_file(patch, changes.summary))
    return Report(summary, FileSent("changes.diff", changes.patch, altered=changes.altered))


async def check(call: Invocation) -> str | Errand:
    return _refusal_of_argument(call, "check") or Errand("check")


async def undo(call: Invocation) -> str | Errand:
    conversation = await call.room.conversation()
    turns = [past.id for past in spoken(conversation.history)]
    if not turns:
        return "There is no turn to take back."
    if turns[-1] == CLOSED_THROUGH.read(conversation.state):
        return "The last turn's work has been merged or discarded, which `/undo` cannot take back."
    return _refusal_of_argument(call, "undo") or Errand("undo", tree=_tree_seen(call))


async def merge(call: Invocation) -> str | Errand | StartTurn:
    if call.argument.casefold() != "resolve":
        return await _errand_on_branch(call, "merge")
    if not BASE_BROUGHT_IN.read((await call.room.conversation()).state):
        return "No conflict is known. Try `/merge` first."
    return StartTurn("Resolve the conflict with the base.")


async def pr(call: Invocation) -> str | Errand:
    return await _errand_on_branch(call, "pr")


async def discard(call: Invocation) -> str | Errand:
    if refusal := _refusal_of_argument(call, "discard"):
        return refusal
    if report := await discard_attempts(call):
        return f"{report}\n\nThe conversation is as it was before the race."
    if await attempts_wait(call.room):
        return _WHICH_TO_DISCARD
    return await _errand_on_branch(call, "discard")


async def _errand_on_branch(call: Invocation, kind: ErrandKind) -> str | Errand:
    conversation = await call.room.conversation()
    if not WORKDIR.read(conversation.state):
        return "This conversation has no work that is still open."
    title = _title(conversation, call.room.context.redact_for(conversation))
    return _refusal_of_argument(call, kind) or Errand(kind, title, _tree_seen(call))


def _tree_seen(call: Invocation) -> str:
    """After a restart, the folder may hold what the command itself has done so far."""
    seen = call.message.seen
    return seen.tree if seen and not call.is_rerun else ""


def _refusal_of_argument(call: Invocation, name: str) -> str:
    """“/undo only the tests” must not undo everything."""
    if call.argument:
        return f"Nothing was done. Send `/{name}` alone, or tell the agent without the slash."
    return ""


def _title(conversation: Conversation, redact: Redact) -> str:
    """The first line of the request that the open work began with.

    If that request only said to go on, an earlier one is taken.
    """
    turns = spoken(conversation.history)
    ids, closed = [past.id for past in turns], CLOSED_THROUGH.read(conversation.state)
    if closed in ids:
        turns = turns[ids.index(closed) + 1 :]
    if not turns:
        return ""
    changing = {each.turn for each in SNAPSHOTS.read(conversation.state) if each.has_changes}
    first = next((index for index, past in enumerate(turns) if past.id in changing), 0)
    for past in reversed(turns[: first + 1]):
        words = opening_words(past.messages[0], redact, _TITLE_CHARS)
        if not _only_says_to_go_on(words):
            return words
    return ""


def _only_says_to_go_on(words: str) -> bool:
    return words.lower().rstrip(".!") == GO_ON or words == GO_ON_AFTER_THE_LIMIT
