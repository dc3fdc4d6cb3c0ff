"""A conversation: runs turns on its session, and keeps in the store what they do and spend."""

import asyncio
import logging
import uuid
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Self

from msgspec.structs import replace

from cauce.core import monitor
from cauce.core.channel import Address
from cauce.core.errors import CauceError
from cauce.core.events import (
    ApprovalRequest,
    Checkpoint,
    Final,
    Notice,
    Request,
    SessionEvent,
    TextDelta,
    Usage,
)
from cauce.core.messages import Message, PreExecutedToolCall, PreExecutedToolResult, TextPart
from cauce.core.session import MAY_HAVE_ACTED, MODEL, UNTOLD, Answer, File, Host, PastTurn, Turn
from cauce.gateway.grants import grants_state, held_grants, with_typed_grants
from cauce.gateway.learning import learnt_in, learnt_state
from cauce.output.learnt import MAX_VALUES, values_shown_in
from cauce.output.prompts import ALWAYS
from cauce.store.accounts import Accounts, Spender
from cauce.store.conversations import Change, Conversations, StoredConversation, StoredTurn
from cauce.store.database import Database

log = logging.getLogger(__name__)

_TOO_MANY_SECRETS = (
    f"⚠ Tools have shown {MAX_VALUES:,} secret values here. From now on, the oldest of them are "
    "masked only where they stand under a secret's name."
)


def past_turn(turn_id: str, message: Message, final: Final | None) -> PastTurn:
    """A message that drew nothing but an error is left out, or it might fail every later turn."""
    if final is None or (final.finish_reason == "error" and not final.record):
        return PastTurn(turn_id, [])
    return PastTurn(turn_id, [message, *final.record] if message.content else [])


class Conversation:
    def __init__(
        self, db: Database, agent: Host, stored: StoredConversation, turns: list[StoredTurn]
    ) -> None:
        self._store = Conversations(db)
        self._accounts = Accounts(db)
        self._agent = agent
        self._session = agent.open_session(fresh=not turns)
        self._turn = Turn("", Message("user", ""))
        self._cut_by: str | None = None
        self._stopped = False
        self.stored = stored
        self.learnt = learnt_in(stored.state, turns)
        stored.state = with_typed_grants(stored.state, agent.name) | learnt_state(self.learnt)
        self.history = [past_turn(each.id, each.message, each.final) for each in turns]
        self.last_message = next((t.message for t in reversed(turns) if t.message.content), None)
        self.unended = {each.id: each for each in turns if each.final is None}
        self.acted = False

    @classmethod
    async def at(cls, db: Database, agent: Host, channel: str, address: Address) -> Self:
        store = Conversations(db)
        stored = await store.current(channel, address, agent.name)
        return cls(db, agent, stored, await store.turns(stored.id))

    @property
    def turn_id(self) -> str:
        return self._turn.id

    @property
    def model(self) -> str:
        chosen = self.stored.state.get(MODEL, "")
        return chosen if chosen in self._agent.model_names else self._agent.model_names[0]

    async def begin(
        self,
        message: Message,
        title: str = "",
        files: list[File] | None = None,
        also: Callable[[str], Change] | None = None,
    ) -> None:
        """Store a new turn. A message with no content asks for compaction."""
        self._stopped, self._cut_by, self.acted = False, None, False
        compact = not message.content
        if not compact:
            self.last_message = message
            message = await self._with_untold(message)
        state = dict(self.stored.state)
        self._turn = turn = Turn(
            uuid.uuid4().hex, message, list(self.history), state, compact, files or []
        )
        change = also(turn.id) if also else None
        await self._store.begin_turn(
            self.stored.id, turn.id, self.model, message, title or message.text, change
        )

    def take_up(self, turn: StoredTurn) -> None:
        """Make a turn that an earlier process began the current one."""
        self.history = [past for past in self.history if past.id != turn.id]
        self._turn = Turn(
            turn.id,
            turn.message,
            list(self.history),
            dict(self.stored.state),
            not turn.message.content,
            rejoin=True,
        )
        self.acted = bool(turn.calls) or self.stored.state.get(MAY_HAVE_ACTED) == turn.id

    async def events(self) -> AsyncGenerator[SessionEvent, None]:
        """Events ending in one `Final`, whatever goes wrong with the session."""
        monitor.conversation_id.set(self.stored.id)
        monitor.turn_id.set(self._turn.id)
        final, spent = Final(finish_reason="cancelled"), Usage()
        try:
            over = None if self._turn.rejoin else await self._over_budget(spent)
            turn = await self._with_allowance()
            if over or (self._stopped and not turn.rejoin):
                self._cut_by = self._cut_by or over
            else:
                async with aclosing(self._session.run(turn)) as events:
                    async for event in events:
                        if type(event) is TextDelta:
                            yield event
                        elif isinstance(event, Final):
                            final = event
                        elif isinstance(event, Checkpoint):
                            await self.remember(event.state)
                        else:
                            if isinstance(event, Usage):
                                spent += event
                                await self._accounts.spend(self._spender, event)
                            elif isinstance(event, PreExecutedToolCall):
                                # Only a tool leads to more spending, so here is where to stop.
                                if over := await self._over_budget(spent):
                                    await self.interrupt(over)
                                    continue
                                self.acted = True
                                await self._store.intend(self._turn.id, event)
                            elif isinstance(event, PreExecutedToolResult):
                                was_full = self.learnt.full
                                await self._learn(event.content)
                                if self.learnt.full and not was_full:
                                    yield Notice(_TOO_MANY_SECRETS)
                            yield event
        except CauceError as error:
            final = Final("", "error", spent, str(error))
        except Exception:
            log.exception("the turn failed")
            final = Final("", "error", spent, "cauce hit a bug. Its log has the details.")
        if self._cut_by and final.finish_reason == "cancelled":
            final = replace(final, finish_reason="error", error=self._cut_by)
        yield final

    async def finish(self, final: Final | None, also: Change | None = None) -> None:
        """Without a `final`, the turn is forgotten, to be run again."""
        await self._store.end_turn(self._turn.id, final, also)
        self.unended.pop(self._turn.id, None)
        if final:
            self.history.append(past_turn(self._turn.id, self._turn.message, final))

    async def remember(self, state: dict[str, str]) -> None:
        self.acted |= state.get(MAY_HAVE_ACTED) == self._turn.id
        self.stored.state |= state
        await self._store.save_state(self.stored)

    async def tell_model(self, note: str) -> None:
        """With the next message. A later note takes its place."""
        await self.remember({UNTOLD: note})

    def has_granted(self, request: Request) -> bool:
        wanted = request.grants if isinstance(request, ApprovalRequest) else []
        return bool(wanted) and set(wanted) <= set(held_grants(self.stored.state))

    async def record(self, request: ApprovalRequest, person: str, outcome: str) -> None:
        await self._accounts.record(self._spender, request, person, outcome)
        if outcome == ALWAYS:
            await self.remember(grants_state([*held_grants(self.stored.state), *request.grants]))

    async def answer(self, answer: Answer) -> None:
        await self._session.answer(answer)

    async def prepare(self) -> None:
        await self._session.prepare(self.stored.state)

    async def interrupt(self, because: str | None = None) -> None:
        """With a reason, the turn ends as an error that gives it."""
        self._stopped, self._cut_by = True, self._cut_by or because
        await self._session.interrupt()

    async def close(self) -> None:
        """Let go of the session. The conversation can be taken up again."""
        await self._session.close()

    async def end(self) -> list[str]:
        """Close until it is resumed. Returns the branches that hold its work."""
        await self.close()
        await self.remember(grants_state([]))
        await self._store.set_current(self.stored.id, False)
        return await self._agent.release(self.stored.state)

    @property
    def _spender(self) -> Spender:
        return Spender(self._agent.name, self.model, self.stored.id, self._turn.id)

    async def _with_untold(self, message: Message) -> Message:
        if not (note := self.stored.state.get(UNTOLD)):
            return message
        await self.remember({UNTOLD: ""})
        return Message("user", [TextPart(f"[{note}]"), *message.parts])

    async def _learn(self, result: str) -> None:
        """Stored before the turn reads on, so that a restart forgets none that may be repeated."""
        if self.learnt.add(await asyncio.to_thread(values_shown_in, result)):
            await self.remember(learnt_state(self.learnt))

    async def _with_allowance(self) -> Turn:
        per_turn, left = self._agent.budget.per_turn_usd, self._agent.budget.per_day_usd
        if left:
            left -= (await self._accounts.spent_today(self._agent.name)).cost_usd
        limits = [each for each in (per_turn, left) if each is not None]
        return replace(self._turn, allowance_usd=min(limits, default=None))

    async def _over_budget(self, spent: Usage) -> str | None:
        per_turn, per_day = self._agent.budget.per_turn_usd, self._agent.budget.per_day_usd
        if per_day and (await self._accounts.spent_today(self._agent.name)).cost_usd >= per_day:
            return (
                f"Today's budget of ${per_day:g} is spent. Go on tomorrow, or raise `per_day_usd`."
            )
        if per_turn and spent.cost_usd >= per_turn:
            return f"Stopped at this turn's budget of ${per_turn:g}. Say “continue” to go on."
        return None
