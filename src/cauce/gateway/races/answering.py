"""Answers a `/race`, and the messages that come while it runs or its attempts wait."""

import secrets

from cauce.core.errors import CauceError
from cauce.core.events import Receipt
from cauce.core.messages import Message
from cauce.core.race import Attempt, Race, new_race_id
from cauce.core.state import RACE
from cauce.gateway.approvals import Approvals
from cauce.gateway.excerpts import opening_words, quotation
from cauce.gateway.intake import Intake
from cauce.gateway.invocation import RoomView
from cauce.gateway.pending import Pending
from cauce.gateway.races import closing, entry, wording
from cauce.gateway.races.attempt import agent_of, first_state
from cauce.gateway.races.run import RaceRun
from cauce.gateway.races.winding_up import end
from cauce.gateway.turn import ActiveTurn
from cauce.gateway.writer import Writer
from cauce.output.wording import abridged
from cauce.process.deadline import TurnInterrupted
from cauce.store.inbox import Job
from cauce.store.races import Races

_TITLE_CHARS = 60
_AFTER_THE_RACE = "⏳ This waits for the end of the race. /stop ends it now."
_REACHES_NO_ATTEMPT = "⏳ A race is running, and no message reaches its attempts. /stop ends it."


class RaceAnswer:
    """The live message of one race, and then its table. The responder of the `/race` owns it."""

    def __init__(self, room: RoomView, job: Job, turn: ActiveTurn, writer: Writer) -> None:
        self._room = room
        self._context = room.context
        self._job = job
        self._turn = turn
        self._writer = writer
        self._run: RaceRun | None = None

    @property
    def approvals(self) -> Approvals | None:
        return self._run.approvals if self._run else None

    async def hear(self, waiting: Pending) -> None:
        """A message was queued behind the race. One that picks or discards need not wait."""
        command, message = waiting.command, waiting.message
        may_decide = self._context.settings.is_approver(message.sender) and not message.seen
        if command and may_decide and self._run:
            race = self._run.race
            picks_none = command.name == "pick" and entry.means_none(waiting.argument)
            if picks_none or (command.name == "discard" and not waiting.argument):
                race.discard_asked_by = message.id
                await Races(self._context.db).save(race)
                await self._turn.stop()
                return
            attempt = race.numbered(waiting.argument)
            if command.name == "pick" and attempt and attempt.can_be_picked:
                await self._turn.stop()
                return
        is_message = command is None or command.is_a_message
        waiting.say_it_waits(_REACHES_NO_ATTEMPT if is_message else _AFTER_THE_RACE)

    async def run(self, names: list[str], intake: Intake) -> None:
        context, source = self._context, await self._room.conversation()
        reply = self._writer.reply(source)
        race = Race(
            new_race_id(secrets.token_hex(4)),
            source.id,
            source.agent.name,
            self._job.message.id,
            opening_words(Message("user", intake.words), reply.policy.redact, _TITLE_CHARS),
            [Attempt(number, name, secrets.token_hex(6)) for number, name in enumerate(names, 1)],
            notices=list(intake.notices),
        )
        self._run = RaceRun(self._room, self._turn, source, race, reply)
        states = [first_state(source, agent_of(context, each)) for each in race.attempts]
        await Races(context.db).begin(race, states, context.inbox.starting(self._job, race.id))
        source.note_stored(RACE.entry(race.id))
        async with reply.live():
            refusal = ""
            try:
                await self._run.run(intake)
            except TurnInterrupted:
                refusal = "⏹ Stopped before the race began."
            except CauceError as error:
                refusal = f"⚠ No race was begun. {abridged(reply.policy.redact(str(error)))}"
            await end(source, race)
            await closing.discard_if_empty(context, source, race)
            table = Receipt(refusal) if refusal else wording.table(race, reply.policy.redact)
            await reply.remove_board()
            await self._writer.seal(reply, table)
        if not race.is_open:
            await closing.tidy_up(context)


def refusal_while_attempts_wait(room: RoomView, pending: Pending) -> str:
    """What to say to a message that would change the work under the attempts. Empty if none."""
    conversation, command = room.current.loaded, pending.command
    if not (conversation and RACE.read(conversation.state) and pending.waits):
        return ""
    if command and not (command.refused_while_attempts_wait or command.is_a_message):
        return ""
    redact = room.context.redact_for(conversation)
    said = quotation(Message("user", pending.message.text), redact)
    return (
        f"Not run, as the attempts of a race wait to be picked: {said}. {wording.HOW_TO_CHOOSE} "
        "Then send it again."
    )
