"""An attempt as a conversation: the history of the room's, with a state and a turn of its own."""

from typing import Self

from cauce.core.errors import CauceError
from cauce.core.modes import Mode
from cauce.core.race import Attempt, Race
from cauce.core.session import Changes, Host
from cauce.core.state import CONTINUING, LEARNT, MODEL, PORTABLE, UNTOLD, WORKDIR
from cauce.core.work import Comparison
from cauce.gateway.context import ChannelContext
from cauce.gateway.conversation import Conversation
from cauce.output.fences import code_span
from cauce.output.learnt import Learnt
from cauce.store.choices import Choices
from cauce.store.conversations import Conversations, StoredConversation

_IN_A_COPY = (
    "You are now in a new folder, which is a copy of the earlier one with all of your work so far. "
    "Paths into the earlier folder no longer hold, and files that git ignores were not copied."
)


def first_state(source: Conversation, agent: Host) -> dict[str, str]:
    """What holds for the conversation wherever it works."""
    kept = PORTABLE | {CONTINUING.name}
    state = {name: value for name, value in source.state.items() if name in kept}
    if agent.name != source.agent.name:
        state |= MODEL.entry("")
    if WORKDIR.read(source.state):
        state |= UNTOLD.entry(f"{UNTOLD.read(state)} {_IN_A_COPY}".strip())
    return state


def agent_of(context: ChannelContext, attempt: Attempt) -> Host:
    if (agent := context.agent_named(attempt.agent)) is None:
        raise CauceError(f"{code_span(attempt.agent)} is no longer among this channel's `agents`.")
    return agent


async def stored_of(context: ChannelContext, attempt: Attempt) -> StoredConversation:
    if (stored := await Conversations(context.db).with_id(attempt.conversation)) is None:
        raise CauceError("That attempt has been deleted.")
    return stored


async def changes_of(context: ChannelContext, attempt: Attempt, path: str = "") -> Changes:
    """What that attempt alone has changed."""
    stored = await stored_of(context, attempt)
    if not attempt.before:
        return Changes()
    between = Comparison(attempt.before, attempt.measures.tree if attempt.measures else "")
    return await agent_of(context, attempt).changes(stored.state, stored.created, path, between)


async def learn_secrets_of(context: ChannelContext, race: Race, learnt: Learnt) -> None:
    """Whatever shows an attempt must mask what any of the attempts has seen."""
    store = Conversations(context.db)
    for attempt in race.attempts:
        learnt.add(LEARNT.read(await store.state(attempt.conversation)))


async def mode_for(source: Conversation, agent: str) -> Mode:
    """The room's mode, unless that agent has a stricter one there."""
    return source.mode.and_also(await Choices(source.db, *source.room).mode(agent))


class AttemptConversation(Conversation):
    """It hears of no background task, so its agent starts none. Whoever opens it closes it."""

    @classmethod
    async def open(cls, context: ChannelContext, source: Conversation, attempt: Attempt) -> Self:
        store, agent = Conversations(context.db), agent_of(context, attempt)
        stored = await stored_of(context, attempt)
        mode = await mode_for(source, agent.name)
        own = cls(context.db, agent, stored, await store.turns(stored.id), mode)
        own.history[:0] = source.history
        # They share the live message, so a secret that one has seen is masked for all.
        source.learnt.add(own.learnt.values)
        own.learnt = source.learnt
        return own

    async def choose_mode(self, mode: Mode) -> None:
        """A plan that is approved frees only the attempt that made it."""
        self.mode = mode
