"""Answers one stored message, from wherever an earlier process left it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

import msgspec

from cauce.core.errors import CauceError
from cauce.core.events import Notice, Usage
from cauce.core.messages import Message
from cauce.core.state import ERRAND_REPORT
from cauce.core.work import Errand
from cauce.gateway.approvals import Approvals
from cauce.gateway.attachments import may_be_speech
from cauce.gateway.audience import CLOSED_BY_RESTART, RoomAudience
from cauce.gateway.background import news
from cauce.gateway.buttons import is_outdated
from cauce.gateway.commands import looks_like_command
from cauce.gateway.endings import Endings
from cauce.gateway.excerpts import quotation
from cauce.gateway.intake import Intake
from cauce.gateway.invocation import Command, Invocation, Report, RoomView, StartRace, StartTurn
from cauce.gateway.pending import Pending
from cauce.gateway.races.answering import RaceAnswer, refusal_while_attempts_wait
from cauce.gateway.record import TurnRecord
from cauce.gateway.recovery import MAX_TRIES, Action, next_action
from cauce.gateway.traces import facts_of, unended_record
from cauce.gateway.turn import ActiveTurn, explain
from cauce.gateway.writer import Writer
from cauce.output import wording
from cauce.output.transcript import Page
from cauce.process.deadline import TurnInterrupted
from cauce.store.inbox import Job

log = logging.getLogger(__name__)

ABANDON_SECS = 30.0
"""How long after `/stop` a message may still hold its room, whatever it is waiting for."""
MAX_MESSAGES_AFTER_STOP = 5
QUIET_TRANSCRIBING_SECS = 3.0
"""A voice note that is transcribed sooner needs no remark that it waits."""
_QUOTED_CHARS = 300

TOO_LATE = "That message is being answered already, as it first stood. /stop ends the turn."
_DELETED = "⏹ A restart interrupted this answer. It is not begun anew, as its message was deleted."
_ABANDONED = "⏹ Stopped. The rest of that answer was not sent."
_NO_SLOT = "⏳ Too many turns are running. This one starts when another ends."
_TRANSCRIBING = "⏳ Transcribing. /stop ends it."
_ELSEWHERE = "⏳ A turn of this conversation is running elsewhere. This starts when it ends."
_STOPPED_HERE = "Your message was not run. The turn elsewhere goes on until it is stopped there."
_RERUN = "↻ cauce restarted in the middle of an answer, so that answer is begun anew."
_HAS_ACTED = "Interrupted by a restart, and not run again, as a tool may have run."
_SET_ASIDE = f"Set aside: this message was interrupted {MAX_TRIES} times. /retry tries again."
_ENDED = "⚠ Interrupted by a restart. Say “continue” to go on."
_FOREIGN = "⚠ Interrupted by a restart, after which another agent answers here."


class _LeftForNextStart(Exception):
    """The service is ending, so the message stays in the store."""


class _Revised(Exception):
    """The message was edited or deleted before anything was done about it."""


class Responder:
    """Takes one message from the queue to its delivered answer. Its room owns it."""

    def __init__(self, room: RoomView, job: Job, turn: ActiveTurn) -> None:
        self.turn = turn
        self.pending = Pending(room, job)
        self.race: RaceAnswer | None = None
        self._room = room
        self._context = room.context
        self._job = job
        self._writer = Writer(room, job, turn)
        self._endings = Endings(room, job)
        self._as_read = self.pending.message
        """The message as it stood when the present attempt to answer it began."""
        self._audience: RoomAudience | None = None
        self._abandon: asyncio.Timeout | None = None
        self._messages_after_stop = 0
        self._command_starts_turn = False

    @property
    def approvals(self) -> Approvals | None:
        asker = self.race or self._audience
        return asker.approvals if asker else None

    @property
    def only_attends(self) -> bool:
        """Its turn only attends to subagents, and ends as soon as a message waits."""
        task_news = self._job.message.task_news
        return task_news is not None and task_news.kind == "attend"

    @property
    def _is_for_the_model(self) -> bool:
        """A command that is refused, or an errand that fails, is no failed turn."""
        command = self.pending.command
        return command is None or command.is_a_message or self._command_starts_turn

    async def stop(self, because: str | None = None) -> None:
        if because is None:
            self._endings.is_stopped_by_a_person = True
        self.pending.stop_gathering()
        if self._audience:
            self._audience.approvals.end()
        await self.turn.stop(because)

    def abandon_soon(self) -> None:
        """After /stop, limit how long and in how many messages the answer may still go on."""
        if self._abandon and self._abandon.when() is None:
            self._abandon.reschedule(asyncio.get_running_loop().time() + ABANDON_SECS)
            if self._audience:
                self._audience.reply.before_each_message(self._count_message_after_stop)

    async def run(self) -> None:
        self.pending.end_wait()
        try:
            async with asyncio.timeout(None) as self._abandon:
                async with self._firing_slot():
                    await self._respond_or_say_why_not()
        except TimeoutError:
            self._room.remark(_ABANDONED)
            await self._tell_model_what_arrived()
        except _LeftForNextStart:
            return
        finally:
            self._abandon = None
            self.turn.close()
        if self._job.message.firing:
            await self._context.firings.done(self._job, self.turn.stopped)
        else:
            await self._context.inbox.done(self._job)

    def _count_message_after_stop(self) -> None:
        self._messages_after_stop += 1
        is_one_too_many = self._messages_after_stop == MAX_MESSAGES_AFTER_STOP + 1
        if is_one_too_many and self._abandon and not self._abandon.expired():
            self._abandon.reschedule(asyncio.get_running_loop().time())

    async def _tell_model_what_arrived(self) -> None:
        """The history holds the whole answer, of which the person has only the start."""
        if self._audience is None:
            return
        note = "The user stopped your last answer while it was being sent, and saw none of it."
        if seen := self._audience.reply.last_arrived[-_QUOTED_CHARS:]:
            note = f"The user stopped your last answer while it was being sent, after: {seen}"
        conversation = await self._room.conversation()
        await conversation.tell_model(note)

    async def _respond_or_say_why_not(self) -> None:
        try:
            await self._respond_to_latest()
        except _LeftForNextStart:
            raise
        except TurnInterrupted:
            await self._writer.interject("⏹ Stopped.")
        except Exception as error:
            cause = explain(error)
            if self._is_for_the_model:
                await self._endings.failed("error" if self._job.turn else "not_begun", cause)
            said = self._context.policy.redact(cause)
            await self._writer.interject(f"⚠ {wording.abridged(said)}")

    async def _respond_to_latest(self) -> None:
        """An edit may come during any of the waits before a turn. Then they begin again."""
        while True:
            await self.pending.gathered()
            if self.pending.is_deleted and not self._job.turn:
                return None
            self._as_read = self.pending.message
            with suppress(_Revised):
                async with self._claim():
                    return await self._respond()

    def _check_unchanged(self) -> None:
        if self.pending.message is not self._as_read:
            raise _Revised

    def _begin(self) -> None:
        """From here on, an edit comes too late."""
        self._check_unchanged()
        self.pending.has_begun = True

    @asynccontextmanager
    async def _claim(self) -> AsyncIterator[None]:
        """Keep other processes out of the conversation, if the message may change it.

        `/agent` needs no conversation, since it is the way out of one that cannot be loaded.
        """
        current, pending = self._room.current, self.pending
        if self._room.turn is self.turn:
            await current.follow_config()
        is_about_agent = pending.command is not None and pending.command.name == "agent"
        needs_no_claim = pending.is_dropped or is_about_agent or self._job.pages
        if pending.waits and not needs_no_claim:
            async with current.claimed(self._wait_for_other_process):
                yield
        else:
            await current.refresh()
            yield

    async def _wait_for_other_process(self, wait: Coroutine[Any, Any, object]) -> None:
        self.pending.say_it_waits(_ELSEWHERE)
        try:
            await self.turn.unless_stopped(wait)
        except TurnInterrupted:
            raise CauceError(_STOPPED_HERE) from None
        finally:
            self.pending.end_wait()

    async def _respond(self) -> None:
        if self.pending.is_dropped:
            said = quotation(Message("user", self.pending.text), self._context.policy.redact)
            await self._writer.interject(
                f"⏹ Not run, as you stopped the turn: {said}. Send it again if you still want it."
            )
            return
        record = await unended_record(self._room, self._job)
        match next_action(await facts_of(self._room, self._job, record)):
            case Action.ANSWER:
                await self._answer()
            case Action.SKIP:
                age = wording.duration(self._context.settings.backlog_max_age)
                await self._writer.say(f"⚠ Skipped a message from over {age} ago. Send it again.")
            case Action.DELIVER:
                await self._endings.ended_before_restart()
                pages = msgspec.json.decode(self._job.pages or b"[]", type=list[Page])
                await self._writer.reply().deliver(pages)
            case Action.RERUN if record:
                await self._rerun(record)
            case Action.REJOIN if record:
                await self._rejoin(record)
            case Action.REPORT_INTERRUPTED if record:
                await self._give_up(record, _HAS_ACTED)
            case Action.SET_ASIDE if record:
                await self._give_up(record, _SET_ASIDE)
            case Action.REPORT_ENDED:
                await self._report_restart(_ENDED)
            case Action.REPORT_FOREIGN:
                await self._report_restart(_FOREIGN)

    async def _answer(self) -> None:
        self._check_unchanged()
        if self.pending.is_deleted:
            await self._writer.say(_DELETED)
        elif self._job.message.task_news:
            await self._answer_tasks()
        elif too_long := self._context.admission.refusal_of_length(self.pending.message):
            await self._writer.say(f"⚠ {too_long}")
        elif refusal := refusal_while_attempts_wait(self._room, self.pending):
            await self._writer.say(refusal)
        elif self.pending.command:
            await self._run_command(self.pending.command)
        else:
            await self._run_turn(StartTurn(self.pending.text))

    async def _answer_tasks(self) -> None:
        match await news.answer(self._room, self._job.message):
            case StartTurn() as start:
                await self._run_turn(start)
            case str(text):
                await self._writer.say(text)

    async def _run_command(self, command: Command) -> None:
        message = self.pending.message
        if instead := await self._instead_of(command):
            await self._writer.say(instead, self._writer.reply(await self._room.conversation()))
            return
        if self.pending.waits:
            await self.turn.wait_for_store()
            if self._context.db.failure:
                raise TurnInterrupted("cancelled")
        if command.is_a_message:  # It does nothing itself, so its turn is what begins.
            self._check_unchanged()
        else:
            self._begin()
        # A message that has been edited may have begun its turn as something else.
        is_rerun = self._job.turn is not None and not message.revision
        call = Invocation(self._room, message, self.pending.argument, is_rerun)
        outcome = await command.handler(call)
        is_a_new_message = isinstance(outcome, StartTurn) and isinstance(outcome.message, str)
        takes_files = is_a_new_message or isinstance(outcome, StartRace)
        if (message.attachments or message.forwards) and not takes_files:
            self._room.remark(
                f"⚠ The file or forward with `/{command.name}` was left out. Send it by itself."
            )
        match outcome:
            case StartTurn() as start:
                self._command_starts_turn = True
                await self._run_turn(start)
            case Errand() as errand:
                await self._run_turn(StartTurn(Message("user", ""), errand=errand))
            case StartRace(agents, task):
                self.race = RaceAnswer(self._room, self._job, self.turn, self._writer)
                await self.race.run(agents, await self._intake_of(task))
            case Report() as report:
                await self._writer.show_report(command, report)
            case str(text):
                await self._writer.say(text)

    async def _instead_of(self, command: Command) -> str:
        """What to say if the command must not be carried out. Empty if it may."""
        message = self._job.message
        if command.for_approvers and not self._context.settings.is_approver(message.sender):
            return f"Only an approver may use `/{command.name}`."
        if not (message.seen or self._job.turn):
            return ""
        conversation = await self._room.conversation()
        errand_turn, _, report = ERRAND_REPORT.read(conversation.state).partition(" ")
        if errand_turn == self._job.turn:  # It was done, and a restart came before the report.
            return report
        if message.seen and is_outdated(message.seen, conversation, command.name):
            how = ", as a reply to this," if message.home else ""
            return (
                "That button is on an older receipt, so nothing was done. "
                f"`/{command.name}`{how} acts on the work as it is now."
            )
        return ""

    async def _run_turn(self, start: StartTurn) -> None:
        async with self._turn_slot():
            self._check_unchanged()
            intake = await self._intake_of(start.message)
            self._begin()
            notices = [notice for notice in (start.notice, *intake.notices) if notice]
            if intake.is_void:
                await self._writer.say("\n\n".join(notices))
                return
            conversation, task_news = await self._room.conversation(), self._job.message.task_news
            await self._room.follow_ups.tell_of_lost(conversation)
            record = await TurnRecord.begin(
                conversation,
                intake.message,
                "" if start.errand else self.pending.text or intake.words,
                intake.files,
                also=partial(
                    self._context.inbox.starting, self._job, brings_thread=intake.brings_thread
                ),
                errand=start.errand,
                attends=start.attends,
                continues=task_news is not None and task_news.continues,
                typed=self._typed_command(start),
            )
            audience = self._audience_of(record)
            for notice in notices:
                if intake.has_transcript and audience.reply.waits_for_the_end:
                    self._room.remark(notice)  # What was misheard must be seen in time to /stop.
                else:
                    audience.reply.add(Notice(notice))
            await self._follow(record, audience)

    def _typed_command(self, start: StartTurn) -> str:
        """Only a person gives commands, the agent's own too."""
        if isinstance(start.message, Message):
            return start.typed
        is_command = looks_like_command(start.message) and not self._job.message.origin
        return start.message.strip() if is_command else ""

    async def _follow(self, record: TurnRecord, audience: RoomAudience) -> None:
        record.on_steered = self._room.joined
        final = await self.turn.run(record, audience)
        if errand := record.turn.errand:
            ending = final.error or final.finish_reason
            log.info("/%s by %s ended: %s", errand.kind, self._job.message.sender, ending)
            return
        self._count(record, final.finish_reason, final.usage)
        await self._endings.ended(final)

    def _count(self, record: TurnRecord, ending: str, usage: Usage) -> None:
        agent = record.conversation.agent
        self._context.monitor.turn_ended(agent.name, ending, usage)

    @asynccontextmanager
    async def _turn_slot(self) -> AsyncIterator[None]:
        """Wait for a free turn slot. If /stop comes first, the block runs without one."""
        slots, held = self._context.turn_slots, False
        if slots.locked() and not (self.turn.stopped or self._job.message.firing):
            self.pending.say_it_waits(_NO_SLOT)
        with suppress(TurnInterrupted):
            held = await self.turn.unless_stopped(slots.acquire())
        self.pending.end_wait()
        try:
            if self._context.closing:
                raise _LeftForNextStart
            yield
        finally:
            if held:
                slots.release()

    @asynccontextmanager
    async def _firing_slot(self) -> AsyncIterator[None]:
        """A burst of firings waits here, before any of them has a session."""
        async with AsyncExitStack() as stack:
            if self._job.message.firing:
                slot = self._context.firings.slot_for(self._job.message)
                with suppress(TurnInterrupted):
                    await self.turn.unless_stopped(stack.enter_async_context(slot))
            yield

    async def _intake_of(self, message: str | Message) -> Intake:
        if isinstance(message, Message):
            return Intake(message)
        incoming, conversation = self.pending.message, await self._room.conversation()
        self._check_unchanged()
        # In private, nobody else can have written since the conversation began.
        reads_thread = not (incoming.origin or (incoming.private and conversation.history))
        if any(map(may_be_speech, incoming.attachments)):
            self.pending.say_it_waits(_TRANSCRIBING, QUIET_TRANSCRIBING_SECS)
        try:
            return await self.turn.unless_stopped(self.pending.read_intake(message, reads_thread))
        except TurnInterrupted:  # It was stopped or changed, so the model is not given this.
            return Intake(Message("user", message or "(no text)"))
        finally:
            self.pending.end_wait()

    # What follows takes up a message that an earlier process had begun to answer.

    async def _rerun(self, record: TurnRecord) -> None:
        if record.turn.errand:  # It asks no model, so no session holds it.
            await record.conversation.forget_turn(record.turn.id)
        else:
            await record.conversation.abandon_turn(record.turn)
        if self._job.slots and not (
            self.turn.stopped or self.pending.is_deleted or self.only_attends
        ):
            await self._writer.interject(_RERUN)
        await self._answer()

    async def _rejoin(self, record: TurnRecord) -> None:
        self.pending.has_begun = True
        if self.pending.is_revised:
            self._room.remark(TOO_LATE)
        async with self._turn_slot():
            audience = self._audience_of(record)
            await audience.reply.keep_stored(CLOSED_BY_RESTART, everything=False)
            await self._follow(record, audience)

    async def _give_up(self, record: TurnRecord, cause: str) -> None:
        if not record.turn.errand:
            await self._endings.failed("interrupted", cause)
        final = await self.turn.give_up(record, self._audience_of(record), cause)
        self._count(record, "interrupted", final.usage)

    async def _report_restart(self, notice: str) -> None:
        if self._is_for_the_model:
            await self._endings.failed("interrupted", notice.removeprefix("⚠ "))
        await self._writer.say_below_stored(notice)

    def _audience_of(self, record: TurnRecord) -> RoomAudience:
        self._audience = self._writer.audience_of(record)
        return self._audience
