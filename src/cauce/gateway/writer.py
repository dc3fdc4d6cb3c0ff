"""Writes to a room whatever answers one stored message."""

from functools import partial

import msgspec

from cauce.core.events import Notice, Receipt, TextDelta
from cauce.delivery.reply import Reply
from cauce.gateway.audience import INTERRUPTED, RoomAudience
from cauce.gateway.conversation import Conversation
from cauce.gateway.invocation import Command, Report, RoomView
from cauce.gateway.record import TurnRecord
from cauce.gateway.triggers.proposal import Proposals
from cauce.gateway.triggers.wording import heading
from cauce.gateway.turn import ActiveTurn
from cauce.output.fences import literal
from cauce.output.transcript import Page
from cauce.store.database import Change
from cauce.store.inbox import Job


class Writer:
    """Makes the replies to one job, and stores each before it is sent. Its `Responder` owns it."""

    def __init__(self, room: RoomView, job: Job, turn: ActiveTurn) -> None:
        self._room = room
        self._context = room.context
        self._job = job
        self._turn = turn

    def reply(self, conversation: Conversation | None = None) -> Reply:
        reply = self._room.reply(self._job, conversation)
        if line := heading(self._job.message, self._context.policy):
            reply.add(Notice(line))
        elif self._job.message.task_news and reply.trigger:
            reply.add(Notice(f"From {literal(reply.trigger)}:"))
        return reply

    def audience_of(self, record: TurnRecord) -> RoomAudience:
        context, message = self._context, self._job.message
        return RoomAudience(
            self._turn,
            record,
            partial(self.reply, record.conversation),
            self._store_pages,
            resumes=context.channel.durable,
            proposals=Proposals(context.scheduler, message.address, record.conversation.agent.name),
            may_be_quiet=message.firing is not None and message.firing.may_be_quiet,
        )

    async def say(self, text: str, reply: Reply | None = None) -> None:
        reply = reply or self.reply()
        reply.add(Notice(text))
        await self.seal(reply)
        await reply.deliver()

    async def seal(self, reply: Reply, receipt: Receipt | None = None) -> None:
        await self._context.db.write(self._store_pages(await reply.seal(receipt)))

    async def say_below_stored(self, text: str) -> None:
        reply = self.reply()
        await reply.keep_stored(INTERRUPTED, everything=True)
        await self.say(text, reply)

    async def interject(self, text: str) -> None:
        """In a message of its own, which is no part of the stored reply."""
        if line := heading(self._job.message, self._context.policy):
            text = f"{line}\n\n{text}"
        await self._room.reply().interject(text)

    async def show_report(self, command: Command, report: Report) -> None:
        conversation = await self._room.conversation()
        reply = self.reply(conversation)
        if report.file:
            sent = await self._turn.unless_stopped(reply.send_file(report.file))
            if sent.warning:
                await conversation.tell_model(f"The user asked for /{command.name}. {sent.warning}")
        if report.heading:
            reply.add(Notice(report.heading))
        if report.answer:
            reply.add(TextDelta(report.answer))
        if report.text:
            reply.add(Notice(report.text))
        await self.seal(reply, report.receipt)
        await reply.deliver()

    def _store_pages(self, pages: list[Page]) -> Change:
        return self._context.inbox.answering(self._job, msgspec.json.encode(pages))
