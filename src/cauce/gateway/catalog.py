"""The conversations of a channel that lists its own rooms. Its list and `/sessions` show these."""

from collections import defaultdict
from collections.abc import Sequence

from cauce.core.incoming import Address
from cauce.core.overview import Entry, RoomSummary
from cauce.gateway.context import ChannelContext
from cauce.output.policy import OutputPolicy
from cauce.output.wording import one_line
from cauce.store.choices import agents_chosen_in
from cauce.store.conversations import Conversations, Listed
from cauce.store.races import Races

_TITLE_CHARS = 80


async def rooms_elsewhere(context: ChannelContext) -> set[str]:
    """Those whose latest conversation belongs to a folder in which no agent here works."""
    states = await Conversations(context.db).latest_states(context.channel.name)
    return {
        room
        for room, state in states.items()
        if all(agent.elsewhere(state) for agent in context.agents)
    }


async def entries(context: ChannelContext, rooms: Sequence[RoomSummary]) -> list[Entry]:
    """Each room's conversation, and then those that `/new` or `/agent` has left there."""
    db, channel, policy = context.db, context.channel.name, context.policy
    chosen = await agents_chosen_in(db, channel)
    races = await Races(db).titles(channel)
    stored: defaultdict[str, list[Listed]] = defaultdict(list)
    only = Address(rooms[0].id) if len(rooms) == 1 else None
    for each in await Conversations(db).listing(channel, only, with_firings=False):
        stored[each.room].append(each)

    listed = []
    for room in rooms:
        agent = chosen.get(room.id, context.agents[0].name)
        current = next((each for each in stored[room.id] if _is_current(each, agent)), None)
        earlier = [each for each in stored[room.id] if each is not current]
        title = room.name or (current.title if current else "") or races.get(room.id, "")
        if not title:
            title = "New conversation" if earlier else room.opening
        entry = Entry(
            room=room.id,
            title=_shown(title, policy),
            at=room.last_message_at,
            agent=agent,
            turns=current.turns if current else 0,
            unread=room.is_unread,
        )
        listed += [entry, *(_earlier_entry(each, policy) for each in earlier)]
    return listed


def _is_current(conversation: Listed, agent: str) -> bool:
    return conversation.current and conversation.agent.casefold() == agent.casefold()


def _earlier_entry(conversation: Listed, policy: OutputPolicy) -> Entry:
    return Entry(
        room=conversation.room,
        title=_shown(conversation.title, policy),
        at=conversation.last_active,
        agent=conversation.agent,
        turns=conversation.turns,
        earlier_id=conversation.id,
    )


def _shown(title: str, policy: OutputPolicy) -> str:
    """Masked before it is shortened. The store may have cut a long one within a secret."""
    masked = policy.redact(title, cut_short=len(title) > 2 * _TITLE_CHARS)
    return one_line(masked, _TITLE_CHARS) or "Files"
