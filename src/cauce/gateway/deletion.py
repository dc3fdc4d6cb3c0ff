"""Deleting a room's conversations at a person's request. No work of the agent's is lost by it."""

import logging

from cauce.core.errors import CauceError, StoreUnavailable
from cauce.core.incoming import Address
from cauce.core.state import RACE, WorktreeRecord
from cauce.gateway.context import ChannelContext
from cauce.gateway.rooms import Rooms
from cauce.store.choices import Choices
from cauce.store.conversations import Conversations, StoredConversation

log = logging.getLogger(__name__)

_IS_BUSY = "A turn or a background task of this conversation still runs. Stop it first."
_HAS_A_RACE = "The attempts of a race wait here. Pick one or discard them first."


async def delete_room(context: ChannelContext, rooms: Rooms, room: str) -> list[str]:
    """Returns the branches that still hold work. Raises if the room is in use."""
    if failure := context.db.failure:  # Writes that are held would bring the room back.
        raise StoreUnavailable(str(failure))
    claim, claims = (context.channel.name, Address(room)), context.db.claims
    opened = rooms.threads_of(room)
    is_busy = any(each.busy or each.follow_ups.background.in_flight for each in opened)
    if is_busy or not claims.try_to_take(claim):
        raise CauceError(_IS_BUSY)
    try:
        conversations = await Conversations(context.db).in_room(context.channel.name, room)
        if any(RACE.read(stored.state) for _, stored in conversations):
            raise CauceError(_HAS_A_RACE)
        for each in opened:
            await each.current.close()
        await context.postponed.cancel(Address(room))
        branches = []
        for agent, stored in conversations:
            branches += await _delete(context, agent, stored)
        await context.failures.forget(room)
        await _remove_schedules(context, room)
        return list(dict.fromkeys(branches))
    finally:
        claims.give_back(claim)


async def _delete(context: ChannelContext, agent: str, stored: StoredConversation) -> list[str]:
    if not await Conversations(context.db).delete(stored.id):
        raise CauceError(_IS_BUSY)
    # A trigger may use the room again.
    await Choices(context.db, stored.channel, stored.address).end_auto(agent)
    if host := context.agent_named(agent, for_a_firing=True):
        try:
            return await host.release(stored.state)
        except CauceError as error:
            log.warning("the folder of a deleted conversation is left: %s", error)
    branch = WorktreeRecord.read(stored.state).branch
    return [branch] if branch else []


async def _remove_schedules(context: ChannelContext, room: str) -> None:
    """Those that were added in the room. The config's own stay."""
    if context.scheduler is None:
        return
    for schedule in await context.scheduler.all():
        if schedule.spec.address.room == room and not schedule.spec.name:
            await context.scheduler.remove(schedule.number)
