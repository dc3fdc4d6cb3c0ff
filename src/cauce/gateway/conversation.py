"""A conversation: its history, its state and the session that runs its turns."""

import asyncio
import logging
from collections.abc import Iterable
from functools import partial
from typing import Self

from cauce.core.channel import Address
from cauce.core.errors import CauceError
from cauce.core.events import ApprovalRequest, Final, Request
from cauce.core.grants import Grant
from cauce.core.messages import Message, PreExecutedToolResult, TextPart, ToolResult
from cauce.core.session import Host, PastTurn
from cauce.core.state import GRANTS, LAST_TOLD, LEARNT, MODEL, UNDONE, UNTOLD, State
from cauce.gateway.grants import with_typed_grants
from cauce.output.learnt import Learnt, values_shown_in
from cauce.store.conversations import Conversations, StoredConversation, StoredTurn
from cauce.store.database import Change, Database
from cauce.store.grants import LastingGrants
from cauce.threads import on_daemon_thread

log = logging.getLogger(__name__)


class Conversation:
    """One conversation while it is in use. Its room owns it, or else `cauce run`."""

    def __init__(
        self, db: Database, agent: Host, stored: StoredConversation, turns: list[StoredTurn]
    ) -> None:
        self.db = db
        self.agent = agent
        self.session = agent.open_session(fresh=not turns)
        self.id = stored.id
        self.created = stored.created
        self.learnt = learnt_in(stored.state, turns)
        self.history = [past_turn(turn.id, turn.message, turn.outcome) for turn in turns]
        self._drop_undone(stored.state)
        self.last_message = next((t.message for t in reversed(turns) if t.message.content), None)
        self.unended = {turn.id: turn for turn in turns if turn.final is None}
        """The turns that an earlier process left without an end."""
        stored.state = with_typed_grants(stored.state, agent.name)
        stored.state |= LEARNT.entry(self.learnt.values)
        self.lasting_grants = LastingGrants(db, agent.name)
        self._stored = stored
        self._store = Conversations(db)
        self._preparing: asyncio.Task[None] | None = None

    @classmethod
    async def at(cls, db: Database, agent: Host, channel: str, address: Address) -> Self:
        store = Conversations(db)
        stored = await store.current(channel, address, agent.name)
        return cls(db, agent, stored, await store.turns(stored.id))

    @property
    def state(self) -> State:
        return self._stored.state

    @property
    def model(self) -> str:
        chosen, permitted = MODEL.read(self.state), self.agent.model_names
        return chosen if chosen in permitted else permitted[0]

    async def remember(self, entries: State) -> None:
        self._stored.state |= entries
        self._drop_undone(entries)
        await self._store.save_state(self._stored)

    async def tell_model(self, note: str) -> None:
        """With the next message. A later note takes its place."""
        await self.remember(UNTOLD.entry(note))

    async def take_message(self, message: Message) -> Message:
        """The message as the model gets it: after whatever cauce has yet to tell it."""
        self.last_message = message
        note = UNTOLD.read(self.state)
        if not note:
            return message
        await self.remember(UNTOLD.entry("") | LAST_TOLD.entry(note))
        return Message("user", [TextPart(f"[{note}]"), *message.parts])

    def add_to_history(self, turn_id: str, message: Message, final: Final) -> None:
        self._drop(turn_id)
        self.history.append(past_turn(turn_id, message, final))

    async def forget_turn(self, turn_id: str, also: Change | None = None) -> None:
        """So that it can be run again, or because it was only an errand."""
        self._drop(turn_id)
        await self._store.forget_turn(turn_id, also)

    async def has_granted(self, request: Request) -> bool:
        if not isinstance(request, ApprovalRequest) or not request.grants:
            return False
        held = GRANTS.read(self.state)
        if request.lasting:
            held += await self.lasting_grants.all()
        return set(request.grants) <= set(held)

    async def grant(self, grants: Iterable[Grant]) -> None:
        held = dict.fromkeys([*GRANTS.read(self.state), *grants])
        await self.remember(GRANTS.entry(list(held)))

    async def learn_secrets(self, result: str) -> None:
        """Stored before the turn reads on, so that a restart forgets none that may be repeated."""
        if self.learnt.add(await on_daemon_thread(partial(values_shown_in, result))):
            await self.remember(LEARNT.entry(self.learnt.values))

    def prepare_soon(self) -> None:
        """Begin what the next turn would begin with. Nothing waits for it."""
        if self._preparing is None or self._preparing.done():
            self._preparing = asyncio.create_task(self._prepare())

    async def close(self) -> None:
        """Let go of the session. The conversation can be taken up again."""
        if self._preparing:
            self._preparing.cancel()
            await asyncio.wait([self._preparing])
        await self.session.close()

    async def end(self) -> list[str]:
        """Close until it is resumed. Returns the branches that hold its work."""
        await self.close()
        await self.remember(GRANTS.entry([]))
        await self._store.set_current(self.id, False)
        return await self.agent.release(self.state)

    async def _prepare(self) -> None:
        try:
            await self.session.prepare(self.state)
        except CauceError:
            pass  # The turn itself will say what is wrong.
        except Exception:
            log.exception("a session could not be prepared")

    def _drop_undone(self, state: State) -> None:
        if undone := set(UNDONE.read(state)):
            self.history = [past for past in self.history if past.id not in undone]

    def _drop(self, turn_id: str) -> None:
        if self.unended.pop(turn_id, None):
            self.history = [past for past in self.history if past.id != turn_id]


def past_turn(turn_id: str, message: Message, final: Final) -> PastTurn:
    """A message that drew nothing but an error is left out, or it might fail every later turn."""
    if not message.content or (final.finish_reason == "error" and not final.record):
        return PastTurn(turn_id, [])
    return PastTurn(turn_id, [message, *final.record])


def learnt_in(state: State, turns: list[StoredTurn]) -> Learnt:
    """The secret values that a conversation's tools have shown.

    One whose state has no list of them yet learns from the results that it has stored.
    """
    if LEARNT.is_in(state):
        return Learnt(LEARNT.read(state))
    learnt = Learnt()
    messages = [message for turn in turns if turn.final for message in turn.final.record]
    for message in messages:
        for part in message.parts:
            if isinstance(part, ToolResult | PreExecutedToolResult):
                learnt.learn(part.content)
    return learnt
