"""A turn: all that cauce does about one message, from the queue to the last page of the answer.

Rooms and `cauce run` both use it. It knows no channel: an `Audience` shows its events. It keeps
three rules.

1. What may have an effect is stored first: the turn before the model is asked, a call before its
   tool runs, and an approval before the tool is told.
2. However it ends, its record says what was said, what ran and what may have run.
3. A stop reaches it in every state.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from enum import Enum
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from cauce.core import monitor
from cauce.core.errors import CauceError, StoreUnavailable, first_cause
from cauce.core.events import Final, Request, SessionEvent, TextDelta
from cauce.core.progress import BUG, ensure_final
from cauce.core.session import Answer, Steer, Turn
from cauce.gateway.answers import Verdict
from cauce.gateway.record import TurnRecord
from cauce.gateway.usage_limit import with_end_of_limit
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.store.database import Change, Database

log = logging.getLogger(__name__)

T = TypeVar("T")

STOP_GRACE_SECS = 15.0
"""How long a session may take to end a turn that was stopped. Then it is abandoned."""


class TurnState(Enum):
    """Where a turn stands. `NEXT_STATES` has the moves."""

    WAITING = "for its place in the queue, a turn slot, the store or its files"
    RUNNING = "the model or a tool is at work"
    ASKING = "a prompt is in the room, and waits for a person"
    STOPPING = "it was stopped, and its session has yet to end"
    DELIVERING = "the answer is whole, and on its way"
    DONE = "nothing of it is left running"


WAITING, RUNNING, ASKING, STOPPING, DELIVERING, DONE = TurnState

NEXT_STATES: dict[TurnState, set[TurnState]] = {
    WAITING: {RUNNING, STOPPING, DELIVERING, DONE},
    RUNNING: {ASKING, STOPPING, DELIVERING, DONE},
    ASKING: {RUNNING, STOPPING, DELIVERING, DONE},
    STOPPING: {DELIVERING, DONE},
    DELIVERING: {DONE},
    DONE: set(),
}
"""Any other move has come too late, like a prompt that lands after a stop, and is ignored."""


class Audience(Protocol):
    """Whoever follows a turn: a room, or the pipe that `cauce run` prints to."""

    @property
    def resumes(self) -> bool:
        """The next start takes up a turn that this process leaves unfinished."""

    @property
    def shown(self) -> str:
        """The text that the person has been shown so far."""

    def following(self) -> AbstractAsyncContextManager[None]:
        """The turn runs inside the block. Leaving it delivers what `conclude` has sealed."""

    async def show(self, event: SessionEvent) -> None:
        """Any event but the `Final`. It must not wait for a platform or a person."""

    async def conclude(self, final: Final) -> Change | None:
        """Seal the answer. Returns what must be stored together with the turn's end."""

    async def break_off(self, cause: str) -> str:
        """Mark what was shown as interrupted. Returns the error to conclude with."""


class ActiveTurn:
    """A turn that has not ended. The room that took its message owns it, or else `cauce run`."""

    def __init__(
        self,
        db: Database,
        on_change: Callable[[], None] | None = None,
        on_store_wait: Callable[[], object] | None = None,
    ) -> None:
        """Without `on_store_wait` nobody can be told of a wait, so a full disk ends the turn."""
        self.state = WAITING
        self.stopped = False
        self._db = db
        self._on_change = on_change
        self._on_store_wait = on_store_wait
        self._record: TurnRecord | None = None
        self._stop_reason: str | None = None
        self._waits: set[Deadline] = set()
        self._grace: asyncio.Timeout | None = None
        """Set while the session runs."""

    @property
    def acted(self) -> bool:
        """A tool may have run, so the turn must never be run again."""
        return self._record is not None and self._record.acted

    @property
    def is_at_work(self) -> bool:
        """Its session has it, and it has not been stopped."""
        return self.state in (RUNNING, ASKING)

    @property
    def can_be_stopped(self) -> bool:
        return self.state in (WAITING, RUNNING, ASKING)

    async def run(self, record: TurnRecord, audience: Audience) -> Final:
        """Returns once the answer is stored and delivered."""
        self._record = record
        monitor.conversation_id.set(record.conversation.id)
        monitor.turn_id.set(record.turn.id)
        try:
            async with audience.following():
                final = await self._run_session(record, audience)
                self._move_to(DELIVERING)
                await record.end(final, await audience.conclude(final))
            return final
        except asyncio.CancelledError:
            if self.stopped or not audience.resumes:
                await record.end(record.cut_short(None, "cancelled"))
            raise
        except Exception as error:
            if record.ended:
                raise
            return await self.give_up(record, audience, f"Interrupted: {explain(error)}")
        finally:
            self.close()

    async def give_up(self, record: TurnRecord, audience: Audience, cause: str) -> Final:
        """End a turn that a crash or an exception has cut off, and say what had been done."""
        self._move_to(DELIVERING)
        final = record.cut_short(cause, shown=audience.shown)
        try:
            error = await audience.break_off(cause)
            final = replace(final, error=error)
            async with audience.following():
                sealed = await audience.conclude(Final(finish_reason="error", error=error))
                await record.end(final, sealed)
        finally:
            await record.end(final)
            self.close()
        return final

    async def stop(self, because: str | None = None) -> None:
        """With a reason, the turn ends as an error that gives it."""
        self.stopped = True
        self._stop_reason = self._stop_reason or because
        self._move_to(STOPPING)
        if self._grace and self._record:
            if self._grace.when() is None:
                self._grace.reschedule(asyncio.get_running_loop().time() + STOP_GRACE_SECS)
            await self._record.session.interrupt()

    def close(self) -> None:
        self._move_to(DONE)

    async def unless_stopped(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work`, or raise `TurnInterrupted` as soon as the turn stops or ends."""
        if not self.can_be_stopped:
            work.close()
            raise TurnInterrupted("cancelled")
        self._waits.add(wait := Deadline(None))
        try:
            return await wait.within(work)
        finally:
            self._waits.discard(wait)

    async def wait_for_store(self) -> None:
        """Until all that was written is stored, or the turn is stopped."""
        failure = self._db.failure
        if failure is None or self.stopped:
            return
        if self._on_store_wait is None:
            raise StoreUnavailable(str(failure))
        self._on_store_wait()
        with suppress(TurnInterrupted):
            await self.unless_stopped(self._db.flushed())

    def begin(self) -> None:
        """For one that runs no session itself, as that of a race."""
        self._move_to(RUNNING)

    def prompt_opened(self) -> None:
        self._move_to(ASKING)

    def prompt_closed(self) -> None:
        self._move_to(RUNNING)

    async def decide(self, request: Request, verdict: Verdict) -> None:
        """Store what a person decided, and then pass it on."""
        assert self._record
        await self._record.decision(request, verdict)
        if verdict.answer is None:
            return
        if verdict.answer.allowed:
            await self.wait_for_store()
        await self.answer(verdict.answer)

    async def answer(self, answer: Answer) -> None:
        """Once the turn is stopped, nothing more is allowed."""
        if self._record and self.is_at_work:
            await self._record.session.answer(answer)

    async def steer(self, steer: Steer) -> None:
        if self._record and self.is_at_work:
            await self._record.session.steer(steer)

    async def withdraw(self, steer_id: str) -> None:
        if self._record and self.is_at_work:
            await self._record.session.withdraw(steer_id)

    async def _run_session(self, record: TurnRecord, audience: Audience) -> Final:
        await self.wait_for_store()
        turn = await record.turn_to_run()
        if turn.rejoin:  # It is running already, so even a stopped one is followed to its end.
            if self.stopped:
                await record.session.interrupt()
        elif exhausted := await record.over_budget():
            await self.stop(exhausted)
        if self.stopped and not turn.rejoin:
            final = Final(finish_reason="cancelled")
        else:
            final = await self._read_events(turn, record, audience)
        if self._stop_reason and final.finish_reason == "cancelled":
            final = replace(final, finish_reason="error", error=self._stop_reason)
        return record.with_earlier_progress(with_end_of_limit(final))

    async def _read_events(self, turn: Turn, record: TurnRecord, audience: Audience) -> Final:
        self._move_to(RUNNING)
        events = ensure_final(record.session.run(turn), record.progress)
        try:
            async with asyncio.timeout(None) as self._grace, aclosing(events):
                while type(event := await anext(events)) is not Final:
                    if type(event) is TextDelta:
                        record.progress.note(event)
                        await audience.show(event)
                    else:
                        await self._take(event, record, audience)
                return event
        except TimeoutError:
            log.warning("a session did not end its turn when it was stopped")
            return record.cut_short(None, "cancelled")
        finally:
            self._grace = None

    async def _take(self, event: SessionEvent, record: TurnRecord, audience: Audience) -> None:
        """The session is not read on until this returns, so a tool waits for it."""
        outcome = await record.take(event)
        if outcome.stop_because:
            await self.stop(outcome.stop_because)
        for each in outcome.to_show:
            await audience.show(each)
        if outcome.must_be_stored:
            await self.wait_for_store()

    def _move_to(self, state: TurnState) -> None:
        if state not in NEXT_STATES[self.state]:
            return
        self.state = state
        if state in (STOPPING, DELIVERING):
            for wait in self._waits:
                wait.stop()
        if self._on_change:
            self._on_change()


def explain(error: Exception) -> str:
    """What a person is told of an exception. One that is a bug goes to the log."""
    cause = first_cause(error)
    if isinstance(cause, CauceError):
        return str(cause)
    log.error("a message could not be answered", exc_info=error)
    return BUG
