"""`/race` and `/pick`, and what the other commands do while attempts wait to be picked."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from cauce.core.errors import CauceError
from cauce.core.events import Receipt
from cauce.core.race import Attempt, Race, is_race_id
from cauce.core.session import Changes
from cauce.core.state import RACE, WorktreeRecord
from cauce.core.work import Seen
from cauce.gateway.conversation import Conversation
from cauce.gateway.invocation import Invocation, Report, RoomView, StartRace
from cauce.gateway.races import closing, entry, wording
from cauce.gateway.races.attempt import changes_of, learn_secrets_of
from cauce.gateway.races.winding_up import end_if_interrupted
from cauce.output.fences import literal
from cauce.store.conversations import Conversations
from cauce.store.races import Races

_NUMBER_AND_PATH = re.compile(r"#?(?P<number>\d+)[.,]?(?:\s+(?P<path>.*))?", re.DOTALL)
_NO_RACE = "No attempts wait to be picked here."
_OLD_BUTTON = "That button is of a race that is over, so nothing was done."


class ShownAttempt(NamedTuple):
    """What `/diff N` shows: what that attempt alone has changed, and what it has answered."""

    name: str
    changes: Changes
    path: str
    answer: str


async def race(call: Invocation) -> str | Report | StartRace:
    room, context = call.room, call.room.context
    room.current.refuse_in_cauce_open()
    latest = await _latest(room)
    if not call.argument:
        return await _show(room, latest) if latest and latest.is_open else entry.USAGE
    if latest and latest.message == call.message.id:
        return await _after_a_restart(room, latest)
    if call.is_rerun:
        return wording.RESTARTED
    if latest and latest.is_open:
        return f"The attempts of the last race still wait. {wording.HOW_TO_CHOOSE}"
    names, task = entry.read_entries(call.argument, [each.name for each in context.agents])
    if not task:
        return f"Write the task after the names. {entry.USAGE}"
    if (await room.conversation()).tasks_in_flight:
        return "Background tasks still work in the folder. Wait for them, or use `/tasks stop all`."
    return StartRace(names, task)


async def pick(call: Invocation) -> str | Report:
    room, context = call.room, call.room.context
    room.current.refuse_in_cauce_open()
    latest = await _latest(room)
    # If this very message has closed the race, a restart came before its answer.
    if latest is None or latest.closed_by != call.message.id:
        if _is_old_button(call, latest):
            return _OLD_BUTTON
        if latest is None or not latest.is_open:
            return _NO_RACE
        if refusal := await _carry_out_pick(call, latest):
            return refusal
    text = latest.report + await closing.tidy_up(context, latest.id)
    if not latest.picked:
        return text
    attempt = latest.attempts[latest.picked - 1]
    receipt = _receipt(text, await room.conversation(), attempt)
    return Report("", answer=await _answer_of(room, attempt), receipt=receipt)


async def discard_attempts(call: Invocation) -> str:
    """Discard the current conversation's attempts. Returns the report; empty if it has none."""
    room, latest = call.room, await _latest(call.room)
    if latest is None:
        return ""
    if latest.closed_by != call.message.id:
        source = await room.conversation()
        if not RACE.read(source.state):
            return ""
        room.current.refuse_in_cauce_open()
        await end_if_interrupted(room, source, latest)
        await closing.discard(room.context, source, latest, call.message.id)
    return latest.report + await closing.tidy_up(room.context, latest.id)


async def attempts_wait(room: RoomView) -> bool:
    """Whether any wait in this room. After `/agent` or a reload, they may be another agent's."""
    latest = await _latest(room)
    return latest is not None and latest.is_open


async def attempt_to_show(call: Invocation) -> ShownAttempt | None:
    """For `/diff N [PATH]`. None if no attempt is meant."""
    if (typed := _NUMBER_AND_PATH.fullmatch(call.argument)) is None:
        return None
    room, number, path = call.room, typed["number"], typed["path"] or ""
    latest = await _latest(room)
    if _is_old_button(call, latest):
        raise CauceError(_OLD_BUTTON)
    if latest is None or not latest.is_open:
        return None
    attempt = _numbered(latest, number)
    path = path.strip(" `\"'")
    changes = await changes_of(room.context, attempt, path)
    await _learn_secrets(room, latest)
    answer = "" if path else await _answer_of(room, attempt)
    return ShownAttempt(literal(wording.name_of(attempt)), changes, path, answer)


async def _latest(room: RoomView) -> Race | None:
    context = room.context
    if context.opened:
        channel, address = (await room.conversation()).room
    else:
        channel, address = context.channel.name, room.address
    return await Races(context.db).latest(channel, address)


def _is_old_button(call: Invocation, latest: Race | None) -> bool:
    """It came by a button, of a race that is not the open one."""
    seen = call.message.seen
    if seen is None or not is_race_id(seen.turn):
        return False
    return latest is None or not latest.is_open or latest.id != seen.turn


def _numbered(open_race: Race, typed: str) -> Attempt:
    if attempt := open_race.numbered(typed):
        return attempt
    raise CauceError(
        f"Name an attempt by its number, from 1 to {len(open_race.attempts)}. `/race` lists them."
    )


async def _carry_out_pick(call: Invocation, open_race: Race) -> str:
    """Returns why not, if it was not done."""
    room, by = call.room, call.message.id
    attempt = None if entry.means_none(call.argument) else _numbered(open_race, call.argument)
    async with _source_of(room, open_race) as source:
        await end_if_interrupted(room, source, open_race)
        if attempt is None:
            await closing.discard(room.context, source, open_race, by)
        elif attempt.can_be_picked:
            await closing.pick(room, source, open_race, attempt, by)
        else:
            return f"Attempt {attempt.number} has no work to keep. {wording.HOW_TO_CHOOSE}"
    return ""


@asynccontextmanager
async def _source_of(room: RoomView, open_race: Race) -> AsyncIterator[Conversation]:
    """The race's conversation. After `/agent` or a reload, it is not the room's."""
    current, db = await room.conversation(), room.context.db
    if current.id == open_race.conversation:
        yield current
        return
    stored = await Conversations(db).with_id(open_race.conversation)
    assert stored  # A race is deleted with its conversation.
    agent = room.context.agent_named(open_race.agent, for_a_firing=True)
    if agent is None:  # It is given no turn, so any agent will do to hold its history.
        agent = current.agent
    source = await Conversation.load(db, agent, stored)
    try:
        yield source
    finally:
        await source.close()


async def _show(room: RoomView, open_race: Race) -> Report:
    """Whoever runs a race holds its room's claim. So if that is free, the race was cut off."""
    claims, place = room.context.db.claims, (room.context.channel.name, room.address)
    if open_race.has_ended or not claims.try_to_take(place):
        return await _standings(room, open_race)
    try:
        return await _after_a_restart(room, open_race)
    finally:
        claims.give_back(place)


async def _after_a_restart(room: RoomView, own: Race) -> Report:
    if own.is_open:
        async with _source_of(room, own) as source:
            await end_if_interrupted(room, source, own)
            await closing.discard_if_empty(room.context, source, own)
    if not own.is_open:
        await closing.tidy_up(room.context)
    return await _standings(room, own)


async def _standings(room: RoomView, shown: Race) -> Report:
    await _learn_secrets(room, shown)
    redact = room.context.redact_for(await room.conversation())
    if shown.has_ended:
        return Report("", receipt=wording.table(shown, redact))
    in_full, _ = wording.board(shown, {}, "", redact)
    return Report(in_full)


async def _learn_secrets(room: RoomView, shown: Race) -> None:
    await learn_secrets_of(room.context, shown, (await room.conversation()).learnt)


async def _answer_of(room: RoomView, attempt: Attempt) -> str:
    """One that was cut short may end in half of a secret, so only a whole one is shown."""
    final = await Conversations(room.context.db).final_of(attempt.turn)
    return final.content if final and final.finish_reason == "stop" else ""


def _receipt(text: str, conversation: Conversation, attempt: Attempt) -> Receipt:
    """With the buttons of an ordinary turn's."""
    if attempt.measures is None or not attempt.has_changes:
        return Receipt(text)
    commands = WorktreeRecord.read(conversation.state).receipt_commands
    return Receipt(text, commands=commands, seen=Seen(attempt.turn, attempt.measures.tree))
