"""Runs the turns and the errands of one conversation in a race, one after the other."""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from cauce.core.errors import CauceError
from cauce.core.events import Final, Usage
from cauce.core.messages import Message
from cauce.core.race_steps import Finding, RaceStep
from cauce.core.session import Turn
from cauce.core.work import Errand
from cauce.delivery.outbox import Outbox
from cauce.delivery.reply import Reply
from cauce.gateway.conversation import Conversation
from cauce.gateway.invocation import RoomView
from cauce.gateway.races.audience import AttemptAudience, Doing, PromptSlot
from cauce.gateway.record import TurnRecord
from cauce.gateway.turn import ActiveTurn, TurnState
from cauce.process.deadline import TurnInterrupted

F = TypeVar("F", bound=Finding)

AFTER_A_STOP_SECS = 8.0
"""How long a step may still take that is due even after a stop."""
_NO_ANSWER = "Its worker, or git, did not answer in time."
_STORE_IS_FULL = "⚠ cauce cannot write to its store. The race waits until it can, or until /stop."


class Lane:
    """One attempt's way to its session. Whoever makes it owns it, and nothing outlasts a call."""

    def __init__(
        self,
        room: RoomView,
        conversation: Conversation,
        label: str = "",
        prompt_slot: PromptSlot | None = None,
        on_change: Callable[[], None] = lambda: None,
        outbox: Outbox | None = None,
    ) -> None:
        """`label` stands before its prompts, and `outbox` stores them.

        Without a `prompt_slot`, nobody is asked.
        """
        self.conversation = conversation
        self.is_stopped = False
        self.doing: Doing | None = None
        self.spent = Usage()
        self._room = room
        self._label = label
        self._prompt_slot = prompt_slot
        self._on_change = on_change
        self._outbox = outbox
        self._stop_reason: str | None = None
        self._running: tuple[ActiveTurn, AttemptAudience] | None = None
        self._limit: asyncio.Timeout | None = None
        """Set during a step that is due even after a stop."""

    @property
    def is_remote(self) -> bool:
        return self.conversation.agent.outlives_gateway

    @property
    def is_asking(self) -> bool:
        if self._running is None:
            return False
        turn, _ = self._running
        return turn.state is TurnState.ASKING

    async def stop(self, because: str | None = None) -> None:
        """With a reason, its turn ends as an error that gives it."""
        if self.is_stopped:
            return
        self.is_stopped, self._stop_reason = True, because
        if self._limit:
            if not self._limit.expired():
                self._limit.reschedule(asyncio.get_running_loop().time() + AFTER_A_STOP_SECS)
        elif self._running:
            turn, audience = self._running
            audience.approvals.end()
            await turn.stop(because)

    async def run(self, record: TurnRecord) -> Final:
        final, _ = await self._run(record, self.is_stopped)
        return final

    async def ask(self, step: RaceStep, answer: type[F]) -> F:
        """Raises `CauceError` if it fails, and `TurnInterrupted` if it is stopped first."""
        return await self._ask(step, answer, self.is_stopped)

    async def ask_despite_stop(self, step: RaceStep, answer: type[F], seconds: float) -> F:
        """A stop only shortens its time. Raises `CauceError`."""
        try:
            with suppress(TimeoutError, TurnInterrupted):
                limit = AFTER_A_STOP_SECS if self.is_stopped else seconds
                async with asyncio.timeout(limit) as self._limit:
                    return await self._ask(step, answer, is_stopped=False)
        finally:
            self._limit = None
        raise CauceError(_NO_ANSWER)

    async def _ask(self, step: RaceStep, answer: type[F], is_stopped: bool) -> F:
        """The errand gets no row in the store, since the race's own record says how far it is."""
        conversation = self.conversation
        turn = Turn(
            uuid.uuid4().hex,
            Message("user", ""),
            state=dict(conversation.state),
            errand=Errand("race"),
            race_step=step,
        )
        record = TurnRecord(conversation, turn, conversation.model)
        final, finding = await self._run(record, is_stopped)
        if isinstance(finding, answer):
            return finding
        if final.finish_reason == "cancelled":
            raise TurnInterrupted("cancelled")
        raise CauceError(final.error or _NO_ANSWER)

    async def _run(self, record: TurnRecord, is_stopped: bool) -> tuple[Final, Finding | None]:
        room = self._room
        turn = ActiveTurn(room.context.db, self._on_change, lambda: room.remark(_STORE_IS_FULL))
        audience = AttemptAudience(
            turn, record, self._reply, self._prompt_slot, self._label, self._note
        )
        self._running = turn, audience
        try:
            if is_stopped:
                await turn.stop(self._stop_reason)
            return await turn.run(record, audience), audience.finding
        finally:
            self._running = self.doing = None

    def _reply(self) -> Reply:
        room, conversation = self._room, self.conversation
        agent = conversation.agent.name
        return room.context.reply(
            room.place, agent, None, conversation, room.address, is_held=True, outbox=self._outbox
        )

    def _note(self, event: Doing | Usage) -> None:
        if isinstance(event, Usage):
            self.spent += event
        else:
            self.doing = event
        self._on_change()
