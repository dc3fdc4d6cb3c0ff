"""One turn on a worker, as its gateway sees it.

It is placed on a worker, started there, and followed through the stream. Three rules hold:

- Once a turn is offered to a worker it may be running, so it is never offered to another unless
  the first has refused it.
- Every wait ends soon after `stop`, whether or not NATS or the worker answers.
- If the gateway ends a turn without the worker's `Final`, the worker is told to stop it as soon as
  it can be reached, by the next gateway if need be. Only a gateway that shuts down leaves it
  running, for the next to rejoin.
"""

import asyncio
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from cauce.cluster import messages
from cauce.cluster.connection import RETRY_SECS
from cauce.cluster.dispatch import Dispatcher
from cauce.cluster.feed import EventsLost, Feed
from cauce.cluster.messages import Ack, Interrupt, Join, Presence, Respond, Start, Withdraw
from cauce.core.errors import CauceError
from cauce.core.events import Checkpoint, Final, Notice, SessionEvent
from cauce.core.messages import Message, TextPart
from cauce.core.progress import Progress
from cauce.core.race_steps import Enter
from cauce.core.session import Answer, Steer, Turn
from cauce.core.state import MAY_HAVE_ACTED, PORTABLE, STOP_OWED, WORKER, TextKey
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.tasks import Tasks

WORKER_SESSION = TextKey("worker_session")
"""The name under which workers hold the conversation's session."""
WORKER_TURN = TextKey("worker_turn")
"""The id of the turn that was last offered to the worker, a space, and that worker's life."""

STOP_ACK_SECS = 2.0
"""How long a stopped turn waits for its worker to hear of it."""
STOP_FINAL_SECS = 15.0
"""How long it then waits for the worker's record of the turn."""
OUTAGE_NOTICE_SECS = messages.EXPIRY_SECS
"""How long a running turn waits for NATS before the room is told."""
OUTAGE_SECS = 600.0
"""How long a turn waits for NATS in all."""
_LOOK_SECS = 0.5
_TELL_AFTER_SECS = 1.0
_FIRST_RETRY_SECS = 0.02
_MOVED = "This conversation has moved to another worker. Its working files stayed behind."
_WAITS_FOR_NATS = "⏳ NATS cannot be reached. This turn waits for it."
_NOT_TOLD = (
    "⚠ The worker cannot be reached, so it may not have stopped yet. It is told as soon as it "
    f"can be, and stops by itself once it has been without NATS for {messages.LEASE_SECS:g} s."
)


class CutShort(CauceError):
    """The rest of the turn cannot be had."""


class _WaitNotices:
    """Decides when a room is told why its message waits. It lasts while one turn is placed."""

    def __init__(self) -> None:
        self._told: set[str] = set()
        self._reason = ""
        self._since = 0.0

    def is_due(self, reason: str, now: float) -> bool:
        """Each is told once, after it has held for a moment.

        A frozen server looks like a busy worker until the link's next check fails.
        """
        if reason != self._reason:
            self._reason, self._since = reason, now
        if not reason or reason in self._told or now - self._since < _TELL_AFTER_SECS:
            return False
        self._told.add(reason)
        return True


class RemoteTurn:
    """A turn from its placement to its `Final`. A `RemoteSession` owns it while it runs."""

    def __init__(self, dispatcher: Dispatcher, turn: Turn) -> None:
        self._dispatcher = dispatcher
        self._link = dispatcher.link
        self._turn = turn
        self._session = WORKER_SESSION.read(turn.state) or uuid.uuid4().hex
        self._worker = WORKER.read(turn.state)
        offered_turn, _, self._life = WORKER_TURN.read(turn.state).partition(" ")
        self._may_be_running = offered_turn == turn.id
        self._all_published = False
        """The worker has said that its `Final` went to the stream."""
        self._asked_in_epoch = 0
        self._stopped = False
        self._interruption: asyncio.Task[Ack | None] | None = None
        self._now = asyncio.get_running_loop().time
        self._began = self._now()
        self._deadline = Deadline(None)
        """Ends every wait, once a stopped turn has waited long enough."""
        self._feed = Feed(self._link, turn.id)
        self._progress = Progress()
        self._orders = Tasks()
        """The answers and steers that are on their way to the worker."""
        self._stopping = Tasks()
        self._steering = asyncio.Lock()
        """Keeps messages in their order."""
        self._placed = asyncio.Event()

    async def run(self) -> AsyncGenerator[SessionEvent, None]:
        """Ends with one `Final`. Raises if a worker refuses to start it."""
        try:
            for phase in (self._start, self._follow):
                async with aclosing(phase()) as events:
                    async for event in events:
                        self._progress.note(event)
                        yield event
        except TurnInterrupted:
            if self._interruption and not self._interruption.done():
                yield Checkpoint(STOP_OWED.entry(self._turn.id))
                yield Notice(_NOT_TOLD)
            yield self._progress.cut_short(None, "cancelled")
        except (CutShort, EventsLost) as error:
            if self._may_be_running:
                self._interrupt_worker()
                yield Checkpoint(STOP_OWED.entry(self._turn.id))
            yield self._progress.cut_short(str(error))
        finally:
            await self._leave()

    def answer(self, answer: Answer) -> None:
        if self._stopped or not self._may_be_running:
            return
        if answer.allowed:
            self._progress.allow(answer.request_id)
        order = Respond(answer, agent=self._dispatcher.agent, session=self._session)
        self._orders.spawn(self._dispatcher.insist(self._worker, self._life, order))

    def steer(self, steer: Steer) -> None:
        agent = self._dispatcher.agent
        self._steer_by(Join(self._turn.id, steer, agent=agent, session=self._session))

    def withdraw(self, steer_id: str) -> None:
        agent = self._dispatcher.agent
        self._steer_by(Withdraw(self._turn.id, steer_id, agent=agent, session=self._session))

    def stop(self) -> None:
        if self._stopped:
            return
        self._stopped = True
        self._orders.cancel()  # A yes that is still on its way must not start a tool now.
        if self._may_be_running:
            self._stopping.spawn(self._limit_the_wait(self._interrupt_worker()))
        else:
            self._deadline.stop()

    async def close(self) -> None:
        await self._orders.close()
        await self._stopping.close()
        await self._feed.close()

    async def _start(self) -> AsyncGenerator[SessionEvent, None]:
        """Returns once a worker has taken the turn, or may have."""
        notices = _WaitNotices()
        while True:
            if not self._may_be_running:
                presence = await self._deadline.within(self._choose())
                if presence:
                    for event in self._assign_to(presence):
                        yield event
                    self._deadline.check()
                    self._may_be_running = True
            if self._may_be_running and (self._stopped or await self._offer()):
                self._placed.set()
                return
            self._check_outage()
            reason = self._why_it_waits()
            if notices.is_due(reason, self._now()):
                yield Notice(reason)
            is_early = self._now() - self._began < _TELL_AFTER_SECS
            pause = _FIRST_RETRY_SECS if is_early else RETRY_SECS
            await self._deadline.within(asyncio.sleep(pause))

    async def _choose(self) -> Presence | None:
        step = self._turn.race_step
        if isinstance(step, Enter) and not self._worker:
            return await self._dispatcher.choose_for_lane(step.race, step.lane, self._session)
        return await self._dispatcher.choose(self._worker, self._session)

    def _steer_by(self, order: Join | Withdraw) -> None:
        if not self._stopped:
            self._orders.spawn(self._send_once_placed(order))

    async def _send_once_placed(self, order: Join | Withdraw) -> None:
        async with self._steering:
            await self._placed.wait()
            await self._dispatcher.insist(self._worker, self._life, order)

    def _assign_to(self, presence: Presence) -> list[SessionEvent]:
        """Returns what the conversation must be told, and must store, before the turn starts."""
        events: list[SessionEvent] = []
        state: dict[str, str] = {}
        message = self._turn.message
        if self._worker not in ("", presence.worker):
            if self._turn.errand:
                raise CutShort(f"The worker {self._worker}, which holds the files, is away.")
            events.append(Notice(_MOVED))
            state = {name: "" for name in self._turn.state if name not in PORTABLE}
            if message.content:
                message = Message("user", [TextPart(f"[{_MOVED}]"), *message.parts])
        self._worker, self._life = presence.worker, presence.life
        state |= WORKER.entry(self._worker) | WORKER_SESSION.entry(self._session)
        state |= WORKER_TURN.entry(f"{self._turn.id} {self._life}")
        state |= MAY_HAVE_ACTED.entry(self._turn.id) | STOP_OWED.entry("")
        self._turn = replace(self._turn, message=message, state=self._turn.state | state)
        return [*events, Checkpoint(state)]

    async def _offer(self) -> bool:
        """Returns whether there is no more to ask: the worker has taken the turn, or is gone."""
        ack = await self._send_start(self._life, self._turn)
        if ack is None:
            return await self._deadline.within(self._dispatcher.is_gone(self._worker, self._life))
        if self._never_began(ack):
            self._may_be_running = False
            if self._stopped:
                self._deadline.stop()
            return False
        return True

    async def _send_start(self, life: str, turn: Turn) -> Ack | None:
        epoch = self._link.epoch
        order = Start(life, turn, agent=self._dispatcher.agent, session=self._session)
        ack = await self._deadline.within(self._dispatcher.tell(self._worker, order))
        if ack:
            self._all_published, self._asked_in_epoch = ack.ended, epoch
        return ack

    def _never_began(self, ack: Ack) -> bool:
        """A worker that has restarted does not know what it began in its last life."""
        return not ack.taken and ack.presence.life == self._life

    def _why_it_waits(self) -> str:
        """Empty if there is nothing to tell."""
        if self._turn.rejoin:
            return _WAITS_FOR_NATS if self._link.down_secs > OUTAGE_NOTICE_SECS else ""
        if not self._link.up:
            return "⏳ NATS cannot be reached. This message waits for it."
        return f"⏳ No worker for `{self._dispatcher.label}` is free. This message waits for one."

    async def _follow(self) -> AsyncGenerator[SessionEvent, None]:
        told = False
        while True:
            events = await self._deadline.within(self._feed.next(_LOOK_SECS))
            for event in events or []:
                if isinstance(event, Final):
                    self._may_be_running = False
                    yield event
                    return
                yield event
            if events is None:
                await self._check_silence()
                self._check_outage()
                if not told and self._link.down_secs > OUTAGE_NOTICE_SECS:
                    told = True
                    yield Notice(_WAITS_FOR_NATS)

    async def _check_silence(self) -> None:
        """Raises if no more events can come."""
        if self._asked_in_epoch != self._link.epoch:
            # NATS may have lost the turn's end. A `Start` for no life only asks after the turn.
            await self._send_start("", Turn(self._turn.id, Message("user", "")))
        gone = await self._deadline.within(self._dispatcher.is_gone(self._worker, self._life))
        if not gone and not self._all_published:
            return
        if not await self._deadline.within(self._feed.is_drained()):
            return
        if self._all_published:
            raise EventsLost
        raise CutShort(f"The worker {self._worker} was lost in mid-turn. Nothing is replayed.")

    def _check_outage(self) -> None:
        if min(self._link.down_secs, self._now() - self._began) <= OUTAGE_SECS:
            return
        outcome = "Nothing is replayed." if self._may_be_running else "This message was not run."
        raise CutShort(f"Given up, as NATS has been away for {OUTAGE_SECS:g} s. {outcome}")

    def _interrupt_worker(self) -> asyncio.Task[Ack | None]:
        """The link owns this order, so that it is still delivered after the turn has ended here."""
        if self._interruption is None:
            order = Interrupt(self._turn.id, agent=self._dispatcher.agent, session=self._session)
            delivery = self._dispatcher.insist(self._worker, self._life, order)
            self._interruption = self._link.tasks.spawn(delivery)
        return self._interruption

    async def _limit_the_wait(self, interruption: asyncio.Task[Ack | None]) -> None:
        await asyncio.wait([interruption], timeout=STOP_ACK_SECS)
        ack = interruption.result() if interruption.done() else None
        if ack and not self._never_began(ack):
            await asyncio.sleep(STOP_FINAL_SECS)
        self._deadline.stop()

    async def _leave(self) -> None:
        task = asyncio.current_task()
        shutting_down = task is not None and task.cancelling() > 0
        try:
            if self._may_be_running and not self._interruption and not shutting_down:
                await asyncio.wait([self._interrupt_worker()], timeout=STOP_ACK_SECS)
        finally:
            await self.close()
