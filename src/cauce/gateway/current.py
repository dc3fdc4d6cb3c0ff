"""Which agent answers in a room, and the conversation that it has there."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from cauce.core.errors import CauceError
from cauce.core.incoming import Address
from cauce.core.modes import Mode
from cauce.core.removal import IfUnused
from cauce.core.session import Host
from cauce.core.state import AT_DESK
from cauce.gateway.context import ChannelContext
from cauce.gateway.conversation import Conversation
from cauce.output.fences import literal
from cauce.store.choices import Choices
from cauce.store.conversations import Conversations

log = logging.getLogger(__name__)


class CurrentConversation:
    """Loads a room's conversation when it is needed, and changes it for another.

    The `Room` owns it.
    """

    def __init__(
        self,
        context: ChannelContext,
        address: Address,
        on_leave: Callable[[Conversation], Awaitable[None]],
    ) -> None:
        """`on_leave` is awaited before a conversation makes way for another."""
        self._on_leave = on_leave
        self.agent = context.agents[0]
        """That of the conversation which was last loaded."""
        self._context = context
        self._address = address
        self._choices = Choices(context.db, context.channel.name, address)
        self._store = Conversations(context.db)
        self._loaded: Conversation | None = None
        self._loading = asyncio.Lock()
        self._agents = context.agents
        self._desk = uuid.uuid4().hex if context.opened else ""
        """Marks this `cauce open` in `AT_DESK`. Empty in the conversation's own room."""

    @property
    def loaded(self) -> Conversation | None:
        return self._loaded

    async def get(self) -> Conversation:
        async with self._loading:
            if self._loaded is None:
                self._loaded = await self._load()
                self._loaded.hears_of_tasks = not self._context.opened
            return self._loaded

    async def chosen_agent(self) -> str:
        """A thread stays with the agent that it has talked to. A new one follows its room."""
        context, address = self._context, self._address
        if chosen := await self._choices.agent():
            return chosen
        if address.firing:
            chosen = await context.firings.stored.agent_of(address.firing)
        elif address.thread and len(context.agents) > 1:
            if earlier := await self._store.listing(context.channel.name, address):
                return earlier[0].agent
            chosen = await self._choices.agent_of_room()
        return chosen or context.agents[0].name

    async def mode_of(self, agent: str) -> Mode:
        return await self._choices.mode(agent)

    def refuse_in_cauce_open(self) -> None:
        """For the commands that list or choose another conversation or agent."""
        if self._context.opened:
            raise CauceError("`cauce open` stays with one conversation. Leave it with Ctrl-D.")

    async def switch_to(self, agent: Host) -> None:
        """The conversation with the one before stays as it is, for when the room comes back."""
        await self.leave()
        async with self._loading:
            await self._choices.choose_agent(agent.name)
            self._loaded, self.agent = None, agent

    async def leave(self) -> None:
        """The next message finds whichever conversation the store then has for the room."""
        if self._loaded:
            await self._on_leave(self._loaded)
        await self.close()

    async def end(self) -> list[str]:
        """Returns the branches that hold its work."""
        self.refuse_in_cauce_open()
        conversation = await self.get()
        await self._on_leave(conversation)
        async with self._loading:
            self._loaded = None
            return await conversation.end()

    async def close_and_release(self, is_unattended: bool) -> None:
        """Remove its folder too, unless that holds work. For a firing, which no `/new` ends.

        If it `is_unattended`, files that git ignores are no work: any run of tests leaves some.
        """
        conversation = self._loaded
        await self.close()
        if conversation is None:
            return
        try:
            await conversation.agent.release(conversation.state, IfUnused(is_unattended))
        except CauceError as error:
            log.warning("the folder of a firing is left: %s", error)

    async def close(self) -> None:
        conversation, self._loaded = self._loaded, None
        if conversation:
            await conversation.close()

    @asynccontextmanager
    async def claimed(
        self, wait: Callable[[Coroutine[Any, Any, None]], Awaitable[None]]
    ) -> AsyncIterator[None]:
        """In the block, no other process works for its room, and the conversation is up to date.

        If one does at first, `wait` is given the wait for it.
        """
        claims, room = self._context.db.claims, (await self.get()).room
        if not claims.try_to_take(room):
            await wait(claims.take(room))
        try:
            await self.refresh()
            conversation = await self.get()
            if AT_DESK.read(conversation.state) != self._desk:
                await conversation.remember(AT_DESK.entry(self._desk))
            yield
        finally:
            claims.give_back(room)

    async def follow_config(self) -> None:
        """Between turns: let go of the conversation if a reload has changed the room's agent."""
        context = self._context
        if self._agents is context.agents or context.db.failure:
            return
        self._agents = context.agents
        chosen = context.agent_named(await self.chosen_agent(), bool(self._address.firing))
        if self._loaded and chosen is not self.agent:
            await self.leave()

    async def refresh(self) -> None:
        """Let go of a conversation that is deleted or was worked on elsewhere, or read its mode."""
        loaded = self._loaded
        if loaded is None or self._context.db.failure:
            return  # While writes are held, the one in memory is the only true one.
        last_by = await self._store.value_of(loaded.id, AT_DESK)
        if last_by != self._desk and self._loaded is loaded:
            await self.close()
        else:
            await loaded.read_mode()

    async def _load(self) -> Conversation:
        context = self._context
        if context.opened:
            if (stored := await self._store.with_id(context.opened)) is None:
                raise CauceError("This conversation has been deleted.")
            return await Conversation.load(context.db, self.agent, stored)
        name = await self.chosen_agent()
        if (agent := context.agent_named(name, bool(self._address.firing))) is None:
            # Another agent would take the message into another repository.
            raise CauceError(
                f"{literal(name)}, which was chosen here, is not available, so nothing was done. "
                "`/agent` chooses another."
            )
        self.agent = agent
        if self._address.thread and len(context.agents) > 1 and not self._address.firing:
            # Stored, so that no other agent answers the thread if this one leaves the config.
            await self._choices.choose_agent(agent.name)
        return await Conversation.at(context.db, agent, context.channel.name, self._address)
