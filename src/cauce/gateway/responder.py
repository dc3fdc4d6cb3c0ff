"""Answers one stored message, from wherever an earlier process left it."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec

from cauce.core.commands import read_command
from cauce.core.errors import CauceError, StoreError, first_cause
from cauce.core.events import Final, Notice
from cauce.core.messages import Message
from cauce.core.session import cut_short
from cauce.delivery.reply import Reply
from cauce.gateway.audience import Exchange
from cauce.gateway.commands import Place, run_command
from cauce.gateway.conversation import Conversation
from cauce.gateway.intake import Intake, take_in
from cauce.output import wording
from cauce.output.transcript import Page
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.store.conversations import Change, Conversations
from cauce.store.inbox import Job

log = logging.getLogger(__name__)

MAX_TRIES = 3
_LISTED_CALLS = 20


class Answering:
    def __init__(self, room: Place, job: Job, asked: Callable[[], None]) -> None:
        self._room = room
        self._context = room.context
        self._job = job
        self._asked = asked
        self._seating = Deadline(None)
        self.exchange: Exchange | None = None

    @property
    def is_under_way(self) -> bool:
        """Its turn has begun, and the model has not finished."""
        return self.exchange is not None and not self.exchange.approvals.ended

    async def take_seat(self, seats: asyncio.Semaphore) -> bool:
        """False if it is stopped first. It then needs no seat to say so."""
        with suppress(TurnInterrupted):
            return not self._job.stopped and await self._seating.within(seats.acquire())
        return False

    async def stop(self, because: str | None = None) -> None:
        self._job.stopped = True
        self._seating.stop()
        if self.exchange:
            await self.exchange.conversation.interrupt(because)

    async def run(self) -> None:
        """Raises `StoreError`, and then the message is still to be answered."""
        try:
            await self._answer()
        except Exception as error:
            if isinstance(cause := first_cause(error), StoreError):
                raise cause from None
            if not isinstance(cause, CauceError):
                log.exception("a message in %s could not be handled", self._room.address.room)
            said = cause if isinstance(cause, CauceError) else "cauce hit a bug. See its log."
            said = wording.abridged(self._context.policy.redact(str(said)))
            await self._context.reply(self._room.address).interject(f"⚠ {said}")
        await self._context.inbox.done(self._job)

    async def _answer(self) -> None:
        job, message = self._job, self._job.message
        if job.pages is not None:
            return await self._reply().deliver(msgspec.json.decode(job.pages, type=list[Page]))
        if job.turn and await self._recover(await self._room.conversation()):
            return None
        oldest = self._context.limited.channel.settings.backlog_max_age
        if not job.turn and message.sent_at and time.time() - message.sent_at > oldest:
            age = wording.duration(oldest)
            return await self._say(f"⚠ Skipped a message from over {age} ago. Send it again.")
        command = read_command(message.text)
        if command is None:
            return await self._turn(await take_in(message, message.text, self._context.limited))
        if command.name == "compact":
            return await self._turn(Intake(Message("user", "")))
        if command.name == "retry" and (last := (await self._room.conversation()).last_message):
            return await self._turn(Intake(last))
        if command.name == "new" and command.argument:
            if not job.turn:
                await self._room.end_conversation()
            return await self._turn(await take_in(message, command.argument, self._context.limited))
        reply = self._reply(await self._room.conversation() if command.name == "diff" else None)
        return await self._say(await run_command(command, self._room, reply), reply)

    async def _recover(self, conversation: Conversation) -> bool:
        """Returns false if the turn is to be run again."""
        if (turn := conversation.unended.get(str(self._job.turn))) is None:
            # It is gone if it was forgotten in order to be run again.
            if elsewhere := await Conversations(self._context.db).has_turn(str(self._job.turn)):
                await (reply := self._reply()).keep_stored("⚠ (interrupted)", everything=True)
                await self._say(
                    "⚠ Interrupted by a restart, after which another agent answers here.", reply
                )
            return elsewhere
        conversation.take_up(turn)
        reply = self._reply(conversation)
        if self._context.agent.outlives_gateway and conversation.acted:
            await reply.keep_stored("⏹ Closed by a restart.", everything=False)
            await self._exchange(conversation, reply)
            return True
        if conversation.acted:
            redact = self._context.policy.knowing(conversation.learnt).redact_data
            lines = [wording.tool_line(call, redact) for call in turn.calls]
            error = "Interrupted by a restart, and not run again, as a tool may have run."
            error += " Say “continue” to go on."
            error += "\n\nBegun before it:\n" * bool(lines) + "\n".join(lines[-_LISTED_CALLS:])
            final = cut_short(turn.calls, error)
        elif self._job.tries >= MAX_TRIES and not self._context.agent.outlives_gateway:
            error = (
                f"Set aside: this message was interrupted {MAX_TRIES} times. /retry tries again."
            )
            final = Final(finish_reason="error", error=error)
        else:
            await conversation.finish(None)
            return False
        await reply.keep_stored("⚠ (interrupted)", everything=True)
        reply.add(final)
        await conversation.finish(final, self._sealing(await reply.seal()))
        self._context.limited.monitor.turn_ended(
            self._context.agent.name, "interrupted", final.usage
        )
        await reply.deliver()
        return True

    async def _turn(self, intake: Intake) -> None:
        conversation = await self._room.conversation()
        starting = partial(self._context.inbox.starting, self._job)
        await conversation.begin(intake.message, self._job.message.text, intake.files, starting)
        reply = self._reply(conversation)
        for problem in intake.problems:
            reply.add(Notice(problem))
        await self._exchange(conversation, reply)

    async def _exchange(self, conversation: Conversation, reply: Reply) -> None:
        self.exchange = Exchange(conversation, reply, self._asked)
        if self._job.stopped:
            await conversation.interrupt()
        final = await self.exchange.run(self._sealing)
        log.info(
            "turn ended: %s, %s", final.error or final.finish_reason, wording.spend(final.usage)
        )
        agent = self._context.agent.name
        self._context.limited.monitor.turn_ended(agent, final.finish_reason, final.usage)

    async def _say(self, text: str, reply: Reply | None = None) -> None:
        reply = reply or self._reply()
        reply.add(Notice(text))
        await self._context.db.transact(self._sealing(await reply.seal()))
        await reply.deliver()

    def _sealing(self, pages: list[Page]) -> Change:
        return self._context.inbox.answering(self._job, msgspec.json.encode(pages))

    def _reply(self, conversation: Conversation | None = None) -> Reply:
        return self._context.reply(self._room.address, self._job, conversation)
