"""The room as the audience of a race's attempts: their prompts, files and signs of life."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from cauce.core.events import (
    ApprovalRequest,
    FileSent,
    Final,
    Found,
    Notice,
    Question,
    Receipt,
    Request,
    RequestWithdrawn,
    SessionEvent,
    Usage,
)
from cauce.core.messages import PreExecutedToolCall
from cauce.core.race_steps import Finding
from cauce.core.requests import SCHEDULE
from cauce.core.session import NOBODY, Answer
from cauce.delivery.reply import Reply
from cauce.gateway.answers import Verdict
from cauce.gateway.approvals import Approvals, labelled
from cauce.gateway.audience import RoomAudience
from cauce.gateway.conversation import Conversation
from cauce.gateway.record import TurnRecord
from cauce.gateway.turn import ActiveTurn
from cauce.output.transcript import Page
from cauce.process.deadline import Deadline, TurnInterrupted

Doing = PreExecutedToolCall | Notice
"""An attempt's latest sign of life."""


class PromptSlot:
    """Lets one attempt at a time put a prompt, so that an answer can be meant for no other."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.holder: Approvals | None = None
        """The prompts of the attempt that last held the lock."""


class _AttemptApprovals(Approvals):
    """The prompts of one of an attempt's turns. With no `prompt_slot`, each is denied unasked."""

    def __init__(
        self,
        reply: Reply,
        turn: ActiveTurn,
        conversation: Conversation,
        prompt_slot: PromptSlot | None,
        label: str,
    ) -> None:
        super().__init__(reply, turn, conversation)
        self._prompt_slot = prompt_slot
        self._label = label
        self._waiting_for_slot = Deadline(None)

    def withdraw(self, request_id: str) -> None:
        super().withdraw(request_id)
        self._waiting_for_slot.stop()

    async def _ask(self, request: Request) -> Verdict:
        is_schedule = isinstance(request, ApprovalRequest) and request.tool == SCHEDULE
        if self._prompt_slot is None or is_schedule:
            said = "An attempt in a race cannot add a schedule." if is_schedule else NOBODY
            return Verdict(Answer(request.id, False, said), "not shown", "")
        if not await self._take_slot(self._prompt_slot, request):
            return Verdict(None, "withdrawn", "")
        try:
            self._prompt_slot.holder = self
            return await super()._ask(labelled(request, self._label))
        finally:
            self._prompt_slot.lock.release()

    async def _take_slot(self, prompt_slot: PromptSlot, request: Request) -> bool:
        """False if the request was withdrawn while another attempt had the slot."""
        while request.id in self._requests:
            self._waiting_for_slot = Deadline(None)
            with suppress(TurnInterrupted):
                return await self._waiting_for_slot.within(prompt_slot.lock.acquire())
        return False


class AttemptAudience(RoomAudience):
    """Follows one turn or errand of an attempt. Only its prompts and files become messages."""

    def __init__(
        self,
        turn: ActiveTurn,
        record: TurnRecord,
        new_reply: Callable[[], Reply],
        prompt_slot: PromptSlot | None,
        label: str,
        on_event: Callable[[Doing | Usage], None],
    ) -> None:
        self.finding: Finding | None = None
        self._prompt_slot = prompt_slot
        self._label = label
        self._on_event = on_event
        super().__init__(turn, record, new_reply, resumes=True)

    async def show(self, event: SessionEvent) -> None:
        match event:
            case Found():
                self.finding = event.finding
            case FileSent() if self._prompt_slot:  # Without one, the turn is only being read again.
                await super().show(replace(event, name=f"{self._label} {event.name}"))
            case ApprovalRequest() | Question() | RequestWithdrawn():
                await super().show(event)
            case Receipt():
                pass  # The table takes its place.
            case PreExecutedToolCall() | Notice() | Usage():
                self._on_event(event)

    async def _seal(self, final: Final) -> list[Page]:
        return await self.reply.seal()

    def _start_reply(self) -> None:
        super()._start_reply()
        self.approvals = _AttemptApprovals(
            self.reply, self._turn, self._record.conversation, self._prompt_slot, self._label
        )
