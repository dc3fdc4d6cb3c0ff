"""The stored record of a running turn: what it calls, what it spends and how it ends."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

from msgspec.structs import replace

from cauce.core.events import (
    ApprovalRequest,
    Checkpoint,
    FileSent,
    Final,
    FinishReason,
    Notice,
    Request,
    RequestWithdrawn,
    SessionEvent,
    Steered,
    Usage,
)
from cauce.core.messages import Message, PreExecutedToolCall, PreExecutedToolResult
from cauce.core.progress import Progress, Step
from cauce.core.requests import PLAN
from cauce.core.session import File, Turn, last_with_its_follow_ups
from cauce.core.state import (
    CONTINUING,
    ERRAND,
    ERRAND_REPORT,
    FALLBACK_MODEL,
    MAY_HAVE_ACTED,
    UPLOADS,
)
from cauce.core.work import Errand
from cauce.delivery.reply import SentFile
from cauce.gateway.answers import Verdict
from cauce.gateway.conversation import Conversation
from cauce.output.learnt import MAX_VALUES
from cauce.output.prompts import ALWAYS, FOREVER
from cauce.store.accounts import Accounts, Spender
from cauce.store.conversations import Conversations, StoredTurn
from cauce.store.database import Change

MAX_REPEATED_FAILURES = 5
_REMEMBERED_CONTINUING = 100

_REPEATING = (
    f"Stopped, because the same call failed {MAX_REPEATED_FAILURES} times in a row. "
    "Say what to try instead."
)
_TOO_MANY_SECRETS = (
    f"⚠ Tools have shown {MAX_VALUES:,} secret values here. From now on, the oldest of them are "
    "masked only where they stand under a secret's name."
)


@dataclass
class Outcome:
    """What the turn must do about an event that has been recorded."""

    to_show: list[SessionEvent] = field(default_factory=list)
    stop_because: str | None = None
    must_be_stored: bool = False
    """Something runs once the session is read on, so the record must be on the disk first."""


class TurnRecord:
    """Keeps one turn's rows in the store up to date. Its `ActiveTurn` owns it."""

    def __init__(
        self, conversation: Conversation, turn: Turn, model: str, stored: Progress | None = None
    ) -> None:
        """`stored` is what an earlier process stored of this turn."""
        self._stored = stored or Progress()
        self.conversation = conversation
        self.session = conversation.session
        self.turn = turn
        self.progress = Progress()
        self.acted = bool(self._stored.steps) or MAY_HAVE_ACTED.read(conversation.state) == turn.id
        """Something may have run, so the turn must never be run again."""
        self.ended = False
        self.shown_before_restart = ""
        self.on_steered: Callable[[str], Change | None] = lambda steer_id: None
        """Returns what must be stored together with a message that the turn has taken in."""
        self._model = model
        self._spent_before = Usage()
        self._agent = conversation.agent
        self._budget = conversation.agent.budget
        self._store = Conversations(conversation.db)
        self._accounts = Accounts(conversation.db)

    @classmethod
    async def begin(
        cls,
        conversation: Conversation,
        message: Message,
        title: str = "",
        files: Sequence[File] = (),
        also: Callable[[str], Change] | None = None,
        errand: Errand | None = None,
        typed: str = "",
        attends: bool = False,
        continues: bool = False,
    ) -> Self:
        """Store a new turn. A message with no content asks for the `errand`, or for compaction.

        `also` is given the turn's id, and returns what must be stored together with it. One
        that `continues` the last shares its budget, and is taken back with it.
        """
        turn_id = uuid.uuid4().hex
        if continues:
            ids = [*CONTINUING.read(conversation.state), turn_id]
            await conversation.remember(CONTINUING.entry(ids[-_REMEMBERED_CONTINUING:]))
        compact = not message.content and not errand
        if message.content:
            message = await conversation.take_message(message, typed)
        else:
            await conversation.remember(ERRAND.entry([errand] if errand else []))
        history, state = list(conversation.history), dict(conversation.state)
        turn = Turn(
            turn_id,
            message,
            history,
            state,
            compact,
            list(files),
            errand=errand,
            typed=typed,
            attends=attends,
        )
        change = also(turn.id) if also else None
        await Conversations(conversation.db).begin_turn(
            conversation.id, turn.id, conversation.model, message, title or message.text, change
        )
        return cls(conversation, turn, conversation.model)

    @classmethod
    async def reopen(cls, conversation: Conversation, stored: StoredTurn) -> Self:
        """The record of a turn that an earlier process began."""
        history = [past for past in conversation.history if past.id != stored.id]
        turn = Turn(stored.id, stored.message, history, dict(conversation.state), rejoin=True)
        if not stored.message.content:
            errand = next(iter(ERRAND.read(conversation.state)), None)
            turn = replace(turn, errand=errand, compact=errand is None)
        model, spent = await Accounts(conversation.db).spent_on(conversation.id, stored.id)
        return cls(conversation, turn, model or stored.model, Progress(stored.steps, spent))

    @property
    def steps(self) -> list[Step]:
        return self._furthest.steps

    async def take(self, event: SessionEvent) -> Outcome:
        """Record any event but text and the `Final`."""
        if isinstance(event, Steered):
            return await self._take_steered(event)
        if isinstance(event, PreExecutedToolCall):
            # Only a tool leads to more spending, so here is where to stop.
            if exhausted := await self.over_budget():
                return Outcome(stop_because=exhausted)
            self.acted = True
        await self._save(self.progress.note(event))
        match event:
            case PreExecutedToolCall():
                return Outcome([event], must_be_stored=True)
            case PreExecutedToolResult():
                return await self._take_result(event)
            case Checkpoint():
                return await self._take_checkpoint(event)
            case Usage():
                await self._accounts.spend(self._spender, event)
            case RequestWithdrawn():
                # It may have been allowed elsewhere, such as before a restart.
                await self._save(self.progress.allow(event.id))
        return Outcome([event])

    async def decision(self, request: Request, verdict: Verdict) -> None:
        if not isinstance(request, ApprovalRequest):
            return
        await self._accounts.record(self._spender, request, verdict.person, verdict.outcome)
        if verdict.outcome == ALWAYS:
            await self.conversation.grant(request.grants)
        elif verdict.outcome == FOREVER:
            await self.conversation.lasting_grants.add(request.lasting_grants)
        if verdict.answer and verdict.answer.allowed:
            await self._save(self.progress.allow(request.id))
            if request.tool == PLAN:
                await self.conversation.choose_mode(self.conversation.mode.after_plan())

    def upload_key(self, file: FileSent) -> str:
        """The same in each process, so a platform that takes keys drops a repeat."""
        return f"{self.turn.id}.{file.seq}"

    def earlier_upload(self, file: FileSent) -> SentFile | None:
        """What became of the file, if that has been stored."""
        for key, arrived, warning in UPLOADS.read(self.conversation.state):
            if key == self.upload_key(file):
                return SentFile(arrived, warning)
        return None

    async def note_upload(self, file: FileSent, sent: SentFile) -> None:
        """Only a turn on a worker is ever read again."""
        if self._agent.outlives_gateway:
            stored = UPLOADS.read(self.conversation.state)
            own = [each for each in stored if each[0].startswith(self.turn.id)]
            await self.conversation.remember(UPLOADS.entry([*own, (self.upload_key(file), *sent)]))

    def cut_short(
        self, error: str | None, reason: FinishReason = "error", shown: str = ""
    ) -> Final:
        return self._furthest.cut_short(error, reason, shown)

    def ended_behind(self, final: Final) -> bool:
        """It was cut off before it had caught up, so it knows less than the store and the room."""
        return self._is_behind and final.finish_reason != "stop"

    def with_earlier_progress(self, final: Final) -> Final:
        """For a turn that `ended_behind`, the record is what it had done before the restart."""
        if not self.ended_behind(final):
            return final
        earlier = self.cut_short(None, shown=self.shown_before_restart)
        usage = earlier.usage if final.usage == Usage() else final.usage
        return replace(final, messages=earlier.messages, usage=usage)

    async def end(self, final: Final, also: Change | None = None) -> None:
        """Only the first end that is stored counts."""
        if self.ended:
            return
        if self.turn.errand:  # It is no part of what the person and the model have said.
            await self.conversation.forget_turn(self.turn.id, also)
        else:
            await self._store.end_turn(self.turn.id, self._model, final, also)
            self.conversation.add_to_history(self.turn.id, self.turn.message, final)
        self.ended = True

    async def turn_to_run(self) -> Turn:
        """The turn, with what is left of the budgets, and what its agent may do."""
        budget = self._budget
        limits = []
        if budget.per_turn_usd is not None:
            self._spent_before = await self._spent_by_those_it_continues()
            limits.append(budget.per_turn_usd - self._spent_before.cost_usd)
        if budget.per_day_usd is not None:
            limits.append(budget.per_day_usd - (await self._spent_today()).cost_usd)
        lasting = await self.conversation.lasting_grants.all()
        return replace(
            self.turn,
            allowance_usd=min(limits, default=None),
            lasting_grants=lasting,
            mode=self.conversation.mode,
            background=self.conversation.hears_of_tasks,
        )

    async def over_budget(self) -> str | None:
        """Why the turn may spend no more, if it may not."""
        if self.turn.errand:
            return None  # It asks no model.
        budget = self._budget
        per_turn, per_day = budget.per_turn_usd, budget.per_day_usd
        if per_day and (today := await self._spent_today()).cost_usd >= per_day:
            return (
                f"Today's budget of ${per_day:g} is spent{_if_estimated(today)}. "
                "Go on tomorrow, or raise `per_day_usd`."
            )
        if per_turn and (spent := self._spent_before + self.progress.spent).cost_usd >= per_turn:
            return (
                f"Stopped at this turn's budget of ${per_turn:g}{_if_estimated(spent)}. "
                "Say “continue” to go on."
            )
        return None

    @property
    def _is_behind(self) -> bool:
        """A turn that is rejoined or run again has not come as far as it had before the restart."""
        if self.shown_before_restart and self.progress.is_empty:
            return True
        return len(self._stored.steps) > len(self.progress.steps)

    @property
    def _furthest(self) -> Progress:
        """The progress from before the restart or since, whichever has come further."""
        if self._is_behind or (self.turn.rejoin and self.progress.is_empty):
            return self._stored
        return self.progress

    @property
    def _spender(self) -> Spender:
        return Spender(self._agent.name, self._model, self.conversation.id, self.turn.id)

    async def _spent_by_those_it_continues(self) -> Usage:
        continuing, spent = CONTINUING.read(self.turn.state), Usage()
        if self.turn.id in continuing:
            for past in last_with_its_follow_ups(self.turn.history, continuing):
                spent += (await self._accounts.spent_on(self.conversation.id, past.id))[1]
        return spent

    async def _spent_today(self) -> Usage:
        return await self._accounts.spent_today(self._agent.name)

    async def _save(self, step: Step | None) -> None:
        if step:
            await self._store.save_step(self.turn.id, step)

    async def _take_steered(self, steered: Steered) -> Outcome:
        """In one write, the message leaves the inbox and becomes part of this turn."""
        if step := self.progress.note(steered):
            await self._store.save_step(self.turn.id, step, self.on_steered(steered.id))
            await self.conversation.note_taken_in(steered.message)
        return Outcome([steered], must_be_stored=True)

    async def _take_result(self, result: PreExecutedToolResult) -> Outcome:
        outcome = Outcome([result])
        await self.conversation.store_tasks()
        learnt = self.conversation.learnt
        was_full = learnt.full
        await self.conversation.learn_secrets(result.content)
        if learnt.full and not was_full:
            outcome.to_show.insert(0, Notice(_TOO_MANY_SECRETS))
        if self.progress.repeated_failures >= MAX_REPEATED_FAILURES:
            outcome.stop_because = _REPEATING
        return outcome

    async def _take_checkpoint(self, checkpoint: Checkpoint) -> Outcome:
        self._model = FALLBACK_MODEL.read(checkpoint.state) or self._model
        may_act = MAY_HAVE_ACTED.read(checkpoint.state) == self.turn.id
        self.acted = self.acted or may_act
        await self.conversation.remember(checkpoint.state)
        # A merge or a discard removes its folder next. After a crash, only the stored report
        # then shows that it was done.
        has_reported = bool(ERRAND_REPORT.read(checkpoint.state))
        return Outcome(must_be_stored=may_act or has_reported)


def _if_estimated(spent: Usage) -> str:
    return ", by an estimated price" if spent.estimated else ""
