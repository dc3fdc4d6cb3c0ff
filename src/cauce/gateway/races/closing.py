"""Picking an attempt, or discarding them all.

One transaction decides it, and lists the folders that are to go. They are removed afterwards, and
stay on that list until they are gone, so a crash at any point loses and leaks nothing.
"""

import asyncio
import logging

from cauce.core.errors import CauceError
from cauce.core.race import Attempt, Leftover, Race
from cauce.core.removal import IF_UNUSED, Always, IfCopied, IfUnused
from cauce.core.state import LEARNT, PUSHED, RACE, WorktreeRecord
from cauce.gateway.context import ChannelContext
from cauce.gateway.conversation import Conversation
from cauce.gateway.invocation import RoomView
from cauce.gateway.races import wording
from cauce.gateway.races.attempt import agent_of, mode_for
from cauce.gateway.races.winding_up import WORKER_SECS, lane_of, restore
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
    race.leftovers.append(Leftover(race.agent, dict(source.state), IfCopied(race.start)))
    others = await _list_as_leftovers(context, race, but=attempt)
    parts = [
        wording.picked(attempt, context.redact_for(source)),
        f"The conversation goes on from it. The others are discarded.{others}",
    ]
    # A choice that is stored no longer follows the config or the room, so only a new one is.
    choices, changes = Choices(source.db, *source.room), []
    if agent.name != (await room.conversation()).agent.name:
        changes.append(choices.choosing_agent(agent.name))
        parts.append(f"**{literal(agent.name)}** answers here now.")
    mode = await mode_for(source, agent.name)
    mode = mode.after_plan() if attempt.plan_approved else mode
    if mode != await choices.mode(agent.name):
        changes.append(choices.choosing_mode(agent.name, mode))
    if mode != source.mode:
        parts.append(f"The mode is now **{mode.name}**.")
    if displaced := await races.displaced_by(agent.name, source.id, *source.room):
        race.leftovers.append(Leftover(agent.name, await store.state(displaced), IF_UNUSED))
        if await store.turns(displaced):
            parts.append("`/sessions` lists the conversation that this agent had here before.")
    if PUSHED.read(source.state):
        parts.append("⚠ The work is on a new branch, so `/pr` opens a new pull request.")
    race.closed_by, race.report, race.picked = by, "\n\n".join(parts), attempt.number
    try:
        await races.close(race, [races.picking(race, attempt, state, displaced), *changes])
    finally:  # Whatever came of it, the conversation in memory must not be written back.
        await room.current.leave()


async def discard(context: ChannelContext, source: Conversation, race: Race, by: str) -> None:
    """As `pick`. The conversation and its own work stay as they were before the race."""
    kept = await _list_as_leftovers(context, race)
    race.closed_by, race.report = by, f"🗑 **Discarded the race's attempts.**{kept}"
    await Races(context.db).close(race)
    source.note_stored(RACE.entry(""))


async def discard_if_empty(context: ChannelContext, source: Conversation, race: Race) -> None:
    """Nobody need close a race that has nothing to pick.

    A `/discard` that waits for it is answered by this, and so leaves the conversation's work alone.
    """
    if not any(each.can_be_picked for each in race.attempts):
        await discard(context, source, race, race.discard_asked_by or race.message)


async def tidy_up(context: ChannelContext, race_id: str = "") -> str:
    """Remove the folders of the closed races. Returns a warning if `race_id` keeps any."""
    async with context.tidying, asyncio.TaskGroup() as tasks:
        removals = [
            (race.id, tasks.create_task(_remove(context, race, leftover)))
            for race in await Races(context.db).with_leftovers(context.channel.name)
            for leftover in race.leftovers
        ]
    staying = []
    for removed_for, task in removals:
        if removed_for == race_id:
            staying += task.result()
    if not staying:
        return ""
    return (
        "\n\n⚠ Not removed, as it holds other work or cannot be reached: "
        f"{', '.join(map(code_span, staying))}. That work is in its folder, and not at a ref. "
        "`cauce worktrees` lists what is kept."
    )


async def _remove(context: ChannelContext, race: Race, leftover: Leftover) -> list[str]:
    """Returns the branches that stay. One that should have gone is tried again next time."""
    state = leftover.state
    own = WorktreeRecord.read(state).branch
    staying = [own] if own else []
    if agent := context.agent_named(leftover.agent, for_a_firing=True):
        try:
            async with asyncio.timeout(WORKER_SECS if agent.outlives_gateway else None):
                staying = await agent.release(state, leftover.removal)
        except (CauceError, TimeoutError) as error:
            log.warning("a folder of a race is left: %s", str(error) or "its worker is slow")
    if isinstance(leftover.removal, IfUnused) or own not in staying:
        race.leftovers.remove(leftover)
        await Races(context.db).save(race)
    return staying


async def _list_as_leftovers(
    context: ChannelContext, race: Race, but: Attempt | None = None
) -> str:
    """Returns sentences on where their work is kept."""
    refs, uncertain = {}, {}
    for attempt in race.attempts:
        if attempt is but:
            continue
        ref = f"refs/cauce/discarded/{race.id}-{attempt.number}"
        if attempt.has_changes:
            refs[attempt.number] = ref
        elif attempt.turn and (attempt.measures is None or attempt.measures.has_other_commits):
            uncertain[attempt.number] = ref
        state = await Conversations(context.db).state(attempt.conversation)
        race.leftovers.append(Leftover(attempt.agent, state, Always(race.start, ref)))
    return wording.kept_at(refs, uncertain)
