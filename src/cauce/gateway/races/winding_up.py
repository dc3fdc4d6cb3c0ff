"""Brings a race to its end, whether its attempts have ended in good order or cauce ended first.

No model is asked here, and no check is run.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from cauce.core.errors import CauceError
from cauce.core.events import Final
from cauce.core.race import Attempt, Race
from cauce.core.race_steps import Checked, Measure, Measured, Restore
from cauce.core.state import LEARNT
from cauce.gateway.audience import CLOSED_BY_RESTART
from cauce.gateway.conversation import Conversation
from cauce.gateway.invocation import RoomView
from cauce.gateway.races import wording
from cauce.gateway.races.attempt import AttemptConversation
from cauce.gateway.races.lane import Lane
from cauce.gateway.record import TurnRecord
from cauce.store.accounts import Accounts
from cauce.store.conversations import Conversations
from cauce.store.races import Races

STEP_SECS = 120.0
"""For a step that runs only git."""
WORKER_SECS = 20.0
"""How long a race waits for a worker to take an attempt, to answer for one, or to remove one."""


@asynccontextmanager
async def lane_of(room: RoomView, source: Conversation, attempt: Attempt) -> AsyncIterator[Lane]:
    conversation = await AttemptConversation.open(room.context, source, attempt)
    try:
        yield Lane(room, conversation)
    finally:
        await conversation.close()


async def measure(lane: Lane, attempt: Attempt, start: str) -> Measured:
    step = Measure(attempt.before, start, attempt.unrecorded)
    measured = await lane.ask_despite_stop(step, Measured, STEP_SECS)
    attempt.measures = measured.measures
    return measured


async def restore(lane: Lane, attempt: Attempt) -> None:
    """Raises unless its folder can be reached, and holds its own work."""
    own = attempt.measures.snapshot if attempt.measures and attempt.is_disturbed else None
    await lane.ask_despite_stop(Restore(own), Checked, WORKER_SECS if lane.is_remote else STEP_SECS)
    attempt.is_disturbed = False


async def end(source: Conversation, race: Race) -> None:
    race.has_ended = True
    await source.remember(LEARNT.entry(source.learnt.values))
    await Races(source.db).end(race)


async def end_if_interrupted(room: RoomView, source: Conversation, race: Race) -> None:
    """Call it only while nothing here runs the race. If it has not ended, a crash cut it off."""
    if race.has_ended:
        return
    async with asyncio.TaskGroup() as tasks:
        for attempt in race.attempts:
            tasks.create_task(_close_prompts(room, attempt))
            tasks.create_task(_wind_up(room, source, race, attempt))
    race.notices.append(wording.RESTARTED)
    await end(source, race)


async def _close_prompts(room: RoomView, attempt: Attempt) -> None:
    stored = list(attempt.open_prompts.values())
    reply = room.context.reply(room.place, attempt.agent, stored=stored)
    await reply.keep_stored(CLOSED_BY_RESTART, everything=True)
    await reply.deliver()
    attempt.open_prompts.clear()


async def _wind_up(room: RoomView, source: Conversation, race: Race, attempt: Attempt) -> None:
    try:
        async with lane_of(room, source, attempt) as lane:
            if attempt.turn and attempt.ending is None:
                await _end_turn(lane, attempt)
            if attempt.turn and attempt.measures is None:
                await measure(Lane(room, lane.conversation), attempt, race.start)
            elif attempt.is_disturbed:
                await restore(lane, attempt)
    except CauceError as error:
        attempt.error = attempt.error or str(error)
    attempt.ending = attempt.ending or "interrupted"


async def _end_turn(lane: Lane, attempt: Attempt) -> None:
    """One on a worker is stopped, and read to its end. It may have finished meanwhile."""
    conversation = lane.conversation
    if stored := conversation.unended.get(attempt.turn):
        record = await TurnRecord.reopen(conversation, stored)
        if lane.is_remote and record.acted:
            await lane.stop()
            await lane.run(record)
        else:
            await record.end(record.cut_short(None, "cancelled"))
    stored_final = await Conversations(conversation.db).final_of(attempt.turn)
    final = stored_final or Final(finish_reason="cancelled")
    attempt.ending = "interrupted" if final.finish_reason == "cancelled" else final.finish_reason
    attempt.error = final.error or ""
    _, attempt.spent = await Accounts(conversation.db).spent_on(conversation.id, attempt.turn)
