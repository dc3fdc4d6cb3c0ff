"""A conversation: its history, its state and the session that runs its turns."""

import asyncio
import logging
from collections.abc import Iterable
from functools import partial
from itertools import zip_longest
from typing import Self

from cauce.core.background import Task
from cauce.core.errors import CauceError
from cauce.core.events import ApprovalRequest, Final, Request
from cauce.core.grants import Grant
from cauce.core.incoming import Address
from cauce.core.messages import Message, PreExecutedToolResult, TextPart, ToolResult
from cauce.core.modes import PLAN_FIRST, Mode
from cauce.core.session import Adopted, Host, PastTurn, Turn
from cauce.core.state import (
    ABANDONED,
    GRANTS,
    LAST_TOLD,
    LAST_TYPED,
    LEARNT,
    MODEL,
    TAKEN_IN,
    TASKS,
    TASKS_UNTOLD,
    UNDONE,
    UNTOLD,
    State,
)
from cauce.gateway.grants import with_typed_grants
from cauce.output.learnt import Learnt, values_shown_in
from cauce.store.choices import Choices
from cauce.store.conversations import OF_ATTEMPTS, Conversations, StoredConversation, StoredTurn
from cauce.store.database import Change, Database
from cauce.store.grants import LastingGrants
from cauce.threads import on_daemon_thread

log = logging.getLogger(__name__)

_AFTER_TASKS = "\n\n[The new message follows.]\n"
_PLANNING = TextPart(f"[{PLAN_FIRST}]")
_PLANNED = TextPart("[Plan mode is over.]")


class Conversation:
    """One conversation while it is in use. Its room owns it, or else `cauce run`."""

    def __init__(
        self,
        db: Database,
        agent: Host,
        stored: StoredConversation,
        turns: list[StoredTurn],
        mode: Mode,
    ) -> None:
        self.db = db
        self.agent = agent
        self.session = agent.open_session(fresh=not turns and stored.channel != OF_ATTEMPTS)
        self.id = stored.id
        self.created = stored.created
        self.room = stored.channel, stored.address
        """Where it belongs, wherever it is worked on."""
        self.mode = mode
        self.hears_of_tasks = False
        """Set by its own room, which is there when a background task ends."""
        self._endings = {turn.id: _ending(turn.final) for turn in turns if turn.final}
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
        """The one that is going on there, begun now if there is none."""
        return await cls.load(
            db, agent, await Conversations(db).current(channel, address, agent.name)
        )

    @classmethod
    async def load(cls, db: Database, agent: Host, stored: StoredConversation) -> Self:
        mode = await Choices(db, stored.channel, stored.address).mode(agent.name)
        return cls(db, agent, stored, await Conversations(db).turns(stored.id), mode)

    @property
    def state(self) -> State:
        return self._stored.state

    @property
    def model(self) -> str:
        return model_of(self.state, self.agent)

    @property
    def endings(self) -> list[Final]:
        """How each turn of the history ended, without its words. The latest comes last."""
        return [self._endings.get(past.id, Final()) for past in self.history]

    @property
    def tasks_in_flight(self) -> list[Task]:
        """Those that run, and those of whose end nobody has been told."""
        background = self.session.background
        return [*background.running, *(each.task for each in background.ended)]

    async def store_tasks(self, also: State | None = None) -> None:
        """So that the next start can say which of them a restart has ended."""
        entries = dict(also or {})
        if self.hears_of_tasks and self.tasks_in_flight != TASKS.read(self.state):
            entries |= TASKS.entry(self.tasks_in_flight)
        if entries:
            self.note_stored(entries)
            await self.db.write(self._store.merging(self.id, entries))

    def note_stored(self, entries: State) -> None:
        self._stored.state |= entries

    async def read_mode(self) -> None:
        """A thread's mode can change with that of its room."""
        self.mode = await Choices(self.db, *self.room).mode(self.agent.name)

    async def choose_mode(self, mode: Mode) -> None:
        self.mode = mode
        await Choices(self.db, *self.room).choose_mode(self.agent.name, mode)

    async def remember(self, entries: State) -> None:
        self._stored.state |= entries
        self._drop_undone(entries)
        await self._store.save_state(self._stored)

    async def tell_model(self, note: str) -> None:
        """With the next message. A later note takes its place."""
        await self.remember(UNTOLD.entry(note))

    async def take_message(self, message: Message, typed: str = "") -> Message:
        """The message as the model gets it: after whatever cauce has yet to tell it."""
        self.last_message = message
        if typed or LAST_TYPED.read(self.state) or TAKEN_IN.read(self.state):
            await self.remember(LAST_TYPED.entry(typed) | TAKEN_IN.entry([]))
        notes = []
        if note := UNTOLD.read(self.state):
            await self.remember(UNTOLD.entry("") | LAST_TOLD.entry(note))
            notes.append(TextPart(f"[{note}]"))
        if about_tasks := TASKS_UNTOLD.read(self.state):
            await self.remember(TASKS_UNTOLD.entry([]))
            notes.append(TextPart("\n\n".join(about_tasks) + _AFTER_TASKS))
        if self.mode.planning:
            notes.append(_PLANNING)
        elif self._was_planning:
            notes.append(_PLANNED)
        parts = [part for part in message.parts if part not in (_PLANNING, _PLANNED)]
        if not notes and parts == message.parts:
            return message
        return Message("user", [*notes, *parts])

    async def note_taken_in(self, message: Message) -> None:
        """Keep its words for `/retry`, once even if a restart has the turn report it again."""
        words = dict.fromkeys([*TAKEN_IN.read(self.state), message.text])
        await self.remember(TAKEN_IN.entry(list(words)))

    async def begin_with(self, adopted: Adopted, title: str) -> None:
        """All that was said elsewhere becomes the first turn."""
        turn_id, (first, *rest) = adopted.turn.id, adopted.turn.messages
        final = Final(messages=rest)
        await self._store.begin_turn(self.id, turn_id, self.model, first, title, None)
        await self._store.end_turn(turn_id, self.model, final, None)
        self.add_to_history(turn_id, first, final)
        await self.remember(adopted.state)

    def add_to_history(self, turn_id: str, message: Message, final: Final) -> None:
        self._drop(turn_id)
        self.history.append(past_turn(turn_id, message, final))
        self._endings[turn_id] = _ending(final)

    async def abandon_turn(self, turn: Turn) -> None:
        """Delete it, to be run again. What cauce had told the model in it is untold again."""
        entries = ABANDONED.entry(turn.id)
        texts = [part.text for part in turn.message.parts[:-1] if isinstance(part, TextPart)]
        if f"[{(note := LAST_TOLD.read(self.state))}]" in texts:
            entries |= UNTOLD.entry(UNTOLD.read(self.state) or note)
        told = [text.removesuffix(_AFTER_TASKS) for text in texts if text.endswith(_AFTER_TASKS)]
        entries |= TASKS_UNTOLD.entry(list(dict.fromkeys([*told, *TASKS_UNTOLD.read(self.state)])))
        await self.remember(entries)
        await self.forget_turn(turn.id)

    async def forget_turn(self, turn_id: str, also: Change | None = None) -> None:
        """So that it can be run again, or because it was only an errand."""
        self._drop(turn_id)
        await self._store.forget_turn(turn_id, also)

    async def has_granted(self, request: Request) -> bool:
        if not isinstance(request, ApprovalRequest) or not request.grants:
            return False
        held, lasting = GRANTS.read(self.state), request.lasting_grants
        for_good = await self.lasting_grants.all() if lasting else []
        return all(
            grant in held or lasts in for_good
            for grant, lasts in zip_longest(request.grants, lasting)
        )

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
        await Choices(self.db, *self.room).end_auto(self.agent.name)
        await self._store.set_current(self.id, False)
        return await self.agent.release(self.state)

    @property
    def _was_planning(self) -> bool:
        """The last message that the model has is one of plan mode."""
        told = (past.messages[0] for past in reversed(self.history) if past.messages)
        return _PLANNING in next(told, Message("user", "")).parts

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


def model_of(state: State, agent: Host) -> str:
    """The one that a person chose, if the agent still permits it. Otherwise the agent's first."""
    chosen, permitted = MODEL.read(state), agent.model_names
    return chosen if chosen in permitted else permitted[0]


def _ending(final: Final) -> Final:
    return Final("", final.finish_reason, context=final.context, limit_ends=final.limit_ends)


def past_turn(turn_id: str, message: Message, final: Final) -> PastTurn:
    """A message that drew nothing but an error is left out, or it might fail every later turn.

    One that met a usage limit stays, since the message did not cause that error.
    """
    drew_an_error = final.finish_reason == "error" and not (final.record or final.limit_ends)
    if not message.content or drew_an_error:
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
