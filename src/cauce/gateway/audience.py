"""A room as the audience of a turn: the reply, the prompts and the files."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from cauce.core.events import (
    ApprovalRequest,
    FileSent,
    Final,
    Notice,
    Question,
    Receipt,
    RequestWithdrawn,
    SessionEvent,
    Steered,
    TextDelta,
)
from cauce.core.session import Answer
from cauce.core.state import WORKDIR
from cauce.delivery.reply import Reply
from cauce.gateway.approvals import Approvals
from cauce.gateway.excerpts import quotation
from cauce.gateway.record import TurnRecord
from cauce.gateway.recovery import account_of
from cauce.gateway.triggers.proposal import Proposals
from cauce.gateway.triggers.wording import says_nothing
from cauce.gateway.turn import ActiveTurn
from cauce.gateway.usage_limit import offering_to_go_on
from cauce.output.fences import literal
from cauce.output.transcript import Page
from cauce.store.database import Change

INTERRUPTED = "⚠ (interrupted)"
CLOSED_BY_RESTART = "⏹ Closed by a restart."


class RoomAudience:
    """The `Audience` that shows one turn on a channel. Whoever runs the turn owns it."""

    def __init__(
        self,
        turn: ActiveTurn,
        record: TurnRecord,
        new_reply: Callable[[], Reply],
        store_pages: Callable[[list[Page]], Change] | None = None,
        resumes: bool = False,
        proposals: Proposals | None = None,
        may_be_quiet: bool = False,
    ) -> None:
        """`new_reply` makes one that knows the messages which this turn has already written."""
        self._proposals = proposals
        self._may_be_quiet = may_be_quiet
        self.resumes = resumes
        self._turn = turn
        self._record = record
        self._new_reply = new_reply
        self._store_pages = store_pages
        self._tasks: list[asyncio.Task[None]] = []
        self._receipt: Receipt | None = None
        self._start_reply()
        record.shown_before_restart = self.shown

    @property
    def shown(self) -> str:
        return self.reply.written

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        async with self.reply.live(), asyncio.TaskGroup() as tasks:
            self._tasks = [
                tasks.create_task(self.approvals.run()),
                tasks.create_task(self._send_files()),
            ]
            yield

    async def show(self, event: SessionEvent) -> None:
        if self._turn.acted:
            self.reply.store_every_edit()
        if type(event) is TextDelta:
            self.reply.add(event)
        elif isinstance(event, ApprovalRequest | Question):
            self.approvals.add(event)
        elif isinstance(event, RequestWithdrawn):
            self.approvals.withdraw(event.id)
        elif isinstance(event, FileSent):
            if sent := self._record.earlier_upload(event):
                await self.reply.pass_over(event, sent)
            self._files.put_nowait(event)
        elif isinstance(event, Receipt):
            self._receipt = event
        elif isinstance(event, Steered):
            said = quotation(event.message, self.reply.redact_data)
            self.reply.add(Notice(f"↪ Taken in: {said}", seq=event.seq))
        else:
            self.reply.show_paths_from(WORKDIR.read(self._record.conversation.state))
            self.reply.add(event)

    async def conclude(self, final: Final) -> Change | None:
        if final.finish_reason != "stop":
            self.reply.abandon_uploads()
        self.approvals.end()
        self._files.put_nowait(None)
        await asyncio.wait(self._tasks)
        pages = await (self.reply.seal_empty() if self._is_quiet(final) else self._seal(final))
        return self._store_pages(pages) if self._store_pages else None

    async def break_off(self, cause: str) -> str:
        self.approvals.end()
        self._start_reply()
        await self.reply.keep_stored(INTERRUPTED, everything=True)
        if not self._record.acted:
            return cause
        account = account_of(self._record.steps, self.reply.redact_data)
        return f"{cause} Say “continue” to go on.\n\n{account}".rstrip()

    async def _seal(self, final: Final) -> list[Page]:
        if self._record.ended_behind(final):
            await self.reply.keep_stored(INTERRUPTED, everything=True)
        self.reply.add(final)
        if self._is_empty(final):
            self.reply.add(Notice("The model gave an empty answer."))
        if self.reply.trigger and (final.finish_reason != "stop" or self.approvals.has_asked):
            trigger = literal(self.reply.trigger)
            self.reply.add(Notice(f"↩ From {trigger}. Only a reply to this goes on with it."))
        if final.limit_ends:
            self._receipt = offering_to_go_on(self._receipt, self._record.turn.id)
        return await self.reply.seal(self._receipt)

    def _is_quiet(self, final: Final) -> bool:
        """The agent has nothing to report, and neither has cauce."""
        if not self._may_be_quiet or self._receipt or self.reply.written:
            return False
        # With no closing words, those before its calls may be all that it had to say.
        words = final.content.strip() or "".join(each.text for each in final.record)
        return final.finish_reason == "stop" and says_nothing(words)

    def _is_empty(self, final: Final) -> bool:
        """A message was to be answered, and the turn ends with no word after its last call."""
        turn, progress = self._record.turn, self._record.progress
        if final.finish_reason != "stop" or turn.errand or turn.compact or turn.attends:
            return False
        return not (final.content.strip() or progress.ends_in_words)

    def _start_reply(self) -> None:
        self.reply = self._new_reply()
        self.approvals = Approvals(
            self.reply, self._turn, self._record.conversation, self._proposals
        )
        self._files: asyncio.Queue[FileSent | None] = asyncio.Queue()

    async def _send_files(self) -> None:
        """Beside the turn, so that a slow upload keeps no event from being read."""
        record = self._record
        while file := await self._files.get():
            if (sent := record.earlier_upload(file)) is None:
                sent = await self.reply.send_file(file, record.upload_key(file))
                await record.note_upload(file, sent)
            said = sent.warning or f"{file.name} was sent."
            await self._turn.answer(Answer(file.id, sent.arrived, said))
