"""Picking an attempt, or discarding them all.

One transaction decides it, and lists the folders that are to go. They are removed afterwards, and
stay on that list until they are gone, so a crash at any point loses and leaks nothing.
"""

import logging

from cauce.core.errors import CauceError
from cauce.core.race import Attempt, Leftover, Race
from cauce.core.state import (
    DISCARD_TO,
    LEARNT,
    NOWHERE,
    PUSHED,
    RACE,
    SUPERSEDED_AT,
    WorktreeRecord,
)
from cauce.gateway.context import ChannelContext
from cauce.gateway.conversation import Conversation
from cauce.gateway.invocation import RoomView
from cauce.gateway.races import wording
from cauce.gateway.races.attempt import agent_of, mode_for
from cauce.gateway.races.winding_up import lane_of, restore
from cauce.output.fences import code_span, literal
from cauce.store.choices import Choices
from cauce.store.conversations import Conversations
from cauce.store.races import Races

log = logging.getLogger(__name__)


async def pick(room: RoomView, source: Conversation, race: Race, attempt: Attempt, by: str) -> None:
    """`by` is the id of the message that asks for it. `race.report` then says what was done."""
    context, races, store = room.context, Races(source.db), Conversations(source.db)
    agent = agent_of(context, attempt)
    async with lane_of(room, source, attempt) as lane:
        await restore(lane, attempt)
    state = {**lane.conversation.state, **LEARNT.entry(source.learnt.values)}
    mode = await mode_for(source, agent.name)
    if attempt.plan_approved:
        mode = mode.after_plan()
    race.leftovers.append(Leftover(race.agent, {**source.state, **SUPERSEDED_AT.entry(race.start)}))
    others = await _list_as_leftovers(context, race, but=attempt)
    parts = [
        wording.picked(attempt, context.policy.knowing(source.learnt).redact),
        f"The conversation goes on from it. The others are discarded.{others}",
    ]
    if agent.name != (await room.conversation()).agent.name:
        parts.append(f"**{literal(agent.name)}** answers here now.")
    if displaced := await races.displaced_by(agent.name, source.id, *source.room):
        race.leftovers.append(Leftover(agent.name, await store.state(displaced)))
        if await store.turns(displaced):
            parts.append("`/sessions` lists the conversation that this agent had here before.")
    if PUSHED.read(source.state):
        parts.append("⚠ The work is on a new branch, so `/pr` opens a new pull request.")
    race.closed_by, race.report, race.picked = by, "\n\n".join(parts), attempt.number
    choosing = Choices(source.db, *source.room).choosing(agent.name, mode)
    await races.close(race, [races.picking(race, attempt, state, displaced), *choosing])
    await room.current.switch_to(agent)


async def discard(context: ChannelContext, source: Conversation, race: Race, by: str) -> None:
    """As `pick`. The conversation and its own work stay as they were before the race."""
    kept = await _list_as_leftovers(context, race)
    race.closed_by, race.report = by, f"🗑 **Discarded the race's attempts.**{kept}"
    await Races(context.db).close(race)
    source.note_stored(RACE.entry(""))


async def discard_if_empty(context: ChannelContext, source: Conversation, race: Race) -> None:
    """Nobody need close a race that has nothing to pick."""
    if not any(each.can_be_picked for each in race.attempts):
        await discard(context, source, race, race.message)
        await tidy_up(context)


async def tidy_up(context: ChannelContext, race_id: str = "") -> str:
    """Remove what the channel's closed races have left. Says what stays of that one's."""
    races, staying = Races(context.db), []
    async with context.tidying:
        for race in await races.with_leftovers(context.channel.name):
            for leftover in list(race.leftovers):
                branches = await _release(context, leftover)
                if race.id == race_id:
                    staying += branches
                is_forced = DISCARD_TO.read(leftover.state) or SUPERSEDED_AT.read(leftover.state)
                if not (is_forced and WorktreeRecord.read(leftover.state).branch in branches):
                    race.leftovers.remove(leftover)
                    await races.save(race)
    if not staying:
        return ""
    return (
        f"\n\n⚠ Not removed, as it holds other work or cannot be reached: "
        f"{', '.join(map(code_span, staying))}. `cauce worktrees` lists what is kept."
    )


async def _release(context: ChannelContext, leftover: Leftover) -> list[str]:
    """Returns the branches that stay."""
    try:
        if agent := context.agent_named(leftover.agent, for_a_firing=True):
            return await agent.release(leftover.state)
    except CauceError as error:
        log.warning("the folder of a race is left: %s", error)
    branch = WorktreeRecord.read(leftover.state).branch
    return [branch] if branch else []


async def _list_as_leftovers(
    context: ChannelContext, race: Race, but: Attempt | None = None
) -> str:
    """Returns a sentence on where their work is kept."""
    refs = {}
    for attempt in race.attempts:
        if attempt is but:
            continue
        if attempt.has_changes:
            refs[attempt.number] = f"refs/cauce/discarded/{race.id}-{attempt.number}"
        state = await Conversations(context.db).state(attempt.conversation)
        state |= DISCARD_TO.entry(refs.get(attempt.number, NOWHERE))
        race.leftovers.append(Leftover(attempt.agent, state))
    return wording.kept_at(refs)
