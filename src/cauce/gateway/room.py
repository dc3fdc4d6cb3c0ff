"""One address's messages, taken one at a time. It exists only while there is something to do."""

import asyncio
import logging
from collections import deque

from cauce.core.errors import CauceError
from cauce.core.incoming import Address, Incoming
from cauce.delivery.reply import Reply
from cauce.gateway import pieces
from cauce.gateway.approvals import Approvals
from cauce.gateway.background.follow_ups import FollowUps
from cauce.gateway.context import ChannelContext
from cauce.gateway.conversation import Conversation
from cauce.gateway.current import CurrentConversation
from cauce.gateway.pending import Pending, those_that_steer
from cauce.gateway.remarks import Remark
from cauce.gateway.responder import TOO_LATE, Responder
from cauce.gateway.steering import Steerer
from cauce.gateway.turn import ActiveTurn, TurnState
from cauce.store.database import RETRY_SECS, Change
from cauce.store.inbox import Job
from cauce.waiting import is_set_within

log = logging.getLogger(__name__)

_STORE_IS_FULL = (
    "⚠ cauce cannot write to its store. This waits until it can, or until /stop. "
    "A restart before then would lose it."
)
_QUEUED = "⏳ Queued. /stop ends the running turn."
_STEERS = "⏳ This joins the running turn after its current step, or else starts the next."
QUIET_STEER_SECS = 3.0
"""A message that is taken in sooner needs no remark that it waits."""


class Room:
    """The queue and the conversation of one address. The channel's `Rooms` owns it.

    It has two queues. The main one holds turns and the commands that change something. The side
    queue does not wait for those: it holds remarks, and the commands that only look.
    """

    def __init__(self, context: ChannelContext, address: Address) -> None:
        self.context = context
        self.address = address
        self.place = address.place
        """Where its latest message was written. A firing's may go on in a thread below it."""
        self.follow_ups = FollowUps(self, self.put)
        self.current = CurrentConversation(context, address, self.follow_ups.leave)
        self._queue: deque[Responder] = deque()
        self._running: Responder | None = None
        self._steerer: Steerer | None = None
        self._taken_in: list[Responder] = []
        """What has joined the running turn."""
        self._side_queue: deque[Responder | Remark] = deque()
        self._side_running: Responder | Remark | None = None
        self._expects_message = False
        self._is_unattended = False
        """Its latest message came from a trigger, so no other is likely to follow soon."""
        self._wake = asyncio.Event()
        self._wake_side = asyncio.Event()
        self._settled = asyncio.Event()
        """Set while it is the person's move."""
        self._side_idle = asyncio.Event()
        """Clear while a remark is on its way."""
        self._side_idle.set()

    @property
    def turn(self) -> ActiveTurn | None:
        """That of the message which is being answered."""
        return self._running.turn if self._running else None

    @property
    def approvals(self) -> Approvals | None:
        return self._running.approvals if self._running else None

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._side_queue)

    @property
    def busy(self) -> bool:
        if self._running or self._side_running:
            return True
        return self.waiting > 0 and not self.context.closing

    @property
    def is_about_to_end(self) -> bool:
        """A firing is answered, and its folder is being released."""
        has_more_to_do = self.busy or self.waiting or self.follow_ups.background.in_flight
        return self._is_unattended and not has_more_to_do

    @property
    def stoppable(self) -> bool:
        return bool(self._running or self._queue or isinstance(self._side_running, Responder))

    @property
    def has_work(self) -> bool:
        """A message is being answered, or is about to be. A command that only looks is no work."""
        return any(each.pending.waits for each in self._unanswered)

    @property
    def is_asking(self) -> bool:
        return self.turn is not None and self.turn.state is TurnState.ASKING

    @property
    def activity(self) -> str:
        if self.is_asking:
            doing = "waiting for an answer"
        elif self.approvals or (self._running and self._running.race):
            doing = "working"
        elif self._running and self._running.pending.says_it_waits:
            doing = "waiting for another turn to end"
        else:
            doing = "idle"
        if self._queue:
            return f"{doing}, {len(self._queue)} queued"
        return doing

    def put(self, job: Job) -> Responder:
        turn = ActiveTurn(self.context.db, self._turn_changed, lambda: self.remark(_STORE_IS_FULL))
        responder = Responder(self, job, turn)
        self.place = job.message.address
        if job.message.task_news is None:
            self._is_unattended = job.message.firing is not None
        if self._running and not responder.pending.waits:
            self._side_queue.append(responder)
            self._wake_side.set()
        else:
            self._queue.insert(self._position_for(responder.pending), responder)
            self._wake.set()
            self._steer()
        if not self.is_asking:
            self._settled.clear()
        self.context.on_activity(self.address.room)
        return responder

    async def accept(self, job: Job) -> None:
        """Queue a person's new message, and tell them if it must wait."""
        running, waiting = self._running, self.put(job).pending
        if running is None or not waiting.waits:
            return
        if running.only_attends and not self.is_asking:
            return
        if running.race:
            await running.race.hear(waiting)
        elif waiting.command is None and self.context.settings.on_busy == "interrupt":
            await running.stop()
        elif self.context.db.failure:
            self.remark(_STORE_IS_FULL)
        elif self.approvals and (hint := self.approvals.hint):
            waiting.say_it_waits(f"⏳ Queued. The running turn waits for an answer. {hint}")
        elif waiting in those_that_steer(each.pending for each in self._queue):
            waiting.say_it_waits(_STEERS, QUIET_STEER_SECS)
        elif self.approvals and running.turn.state not in (TurnState.DELIVERING, TurnState.DONE):
            waiting.say_it_waits(_QUEUED)

    async def gather(self, piece: Incoming) -> bool:
        """Add it to the message that it goes on from. False if there is none."""
        if self._continued_by(piece) is None:
            return False
        if await self.context.inbox.has(piece):
            return True
        if (pending := self._continued_by(piece)) is None:  # Its wait has ended meanwhile.
            return False
        pending.add_piece(piece)
        await self.context.inbox.update(pending.job, piece)
        return True

    async def revise(self, message_id: str, revision: pieces.Revision) -> None:
        """Edit or delete a message, if it is here and still waits."""
        here = [*self._unanswered, *self._taken_in]
        responder = next((each for each in here if each.pending.has_piece(message_id)), None)
        if responder is None:
            return
        pending, inbox = responder.pending, self.context.inbox
        message = pieces.revised(pending.job.message, message_id, revision)
        if message == pending.job.message:
            return
        if pending.has_begun:
            if self.turn and self.turn.can_be_stopped and not pending.job.pages:
                self.remark(TOO_LATE)
            return
        on_offer = pending.steer_id
        pending.revise(message)
        # A turn that an earlier process began is still to be accounted for.
        is_over = pending.is_deleted and not pending.job.turn
        if is_over and responder in self._queue:
            self._leave_queue(responder)
        if self._steerer:
            await self._steerer.withdraw(on_offer)
        await (inbox.done(pending.job) if is_over else inbox.update(pending.job))
        self._steer()

    def joined(self, steer_id: str) -> Change | None:
        """The running turn has taken it in. Returns what takes it out of the store."""
        joined = next((each for each in self._queue if each.pending.steer_id == steer_id), None)
        if joined is None:
            if self._steerer and steer_id in self._steerer.withdrawn:
                self.remark(TOO_LATE)
            return None  # It has been changed since, or the turn is read again after a restart.
        self._leave_queue(joined)
        joined.pending.has_begun = True
        self._taken_in.append(joined)
        for notice in joined.pending.notices:
            self.remark(notice)
        return self.context.inbox.finishing(joined.pending.job)

    async def stop(self) -> None:
        """The running turn, or else the one that is about to begin; and a command beside it.

        What was meant to steer that turn is dropped with it. What was queued for later still runs.
        """
        self._settled.clear()
        first = self._running or next(iter(self._queue), None)
        waiting = [each.pending for each in self._queue if each is not first]
        steering = list(those_that_steer(waiting))
        for each in steering:
            each.drop()
        if later := sum(not each.is_dropped for each in waiting):
            self.remark(f"▶ Still queued, and run next: {later}. Each /stop ends one more.")
        for stopped in (self._side_running, first):
            if isinstance(stopped, Responder):
                stopped.abandon_soon()
                await stopped.stop()
        for each in steering:  # So that a restart does not run it either.
            await self.context.inbox.done(each.job)

    async def stop_because(self, reason: str) -> None:
        """The running turn ends as an error that gives the reason."""
        if self._running:
            await self._running.stop(reason)

    def reply(self, job: Job | None = None, conversation: Conversation | None = None) -> Reply:
        place = job.message.address if job else self.place
        return self.context.reply(place, self.current.agent.name, job, conversation, self.address)

    def remark(self, text: str) -> Remark:
        """Say something in a message of its own, without waiting for the running turn."""
        for each in self._side_queue:
            if isinstance(each, Remark) and each.text == text and not each.is_outdated:
                return each
        remark = Remark(text, self.reply())
        self._queue_remark(remark)
        return remark

    def take_back(self, remark: Remark) -> None:
        remark.is_outdated = True
        if remark not in self._side_queue:
            self._queue_remark(remark)

    def expect_message(self) -> None:
        """One is probably on its way, so the session may get ready."""
        self._expects_message = not self.busy
        self._wake.set()

    async def settled(self) -> bool:
        """Wait until it is the person's move. True if a prompt awaits their answer."""
        await self._side_idle.wait()
        await self._settled.wait()
        return self.is_asking

    async def conversation(self) -> Conversation:
        return await self.current.get()

    async def run(self) -> None:
        """Returns with nothing queued and no process left."""
        await self.context.connected.wait()
        for waiting in self._queue:
            if waiting.pending.is_gathering:
                waiting.pending.expect_piece()
        side = asyncio.create_task(self._serve_side_queue())
        try:
            while True:
                await self._serve_until_idle()
                if self.address.firing:
                    await self.current.close_and_release(self._is_unattended)
                await self.current.close()
                if not (self.busy or self._expects_message):
                    return
        finally:
            side.cancel()
            for waiting in self._queue:
                waiting.pending.end_wait()
            self._settled.set()
            self._side_idle.set()
            if self._side_running:
                await asyncio.wait([side])
            await self.current.close()

    @property
    def _unanswered(self) -> list[Responder]:
        """The main queue, after the message that is being answered."""
        return [self._running, *self._queue] if self._running else list(self._queue)

    def _continued_by(self, piece: Incoming) -> Pending | None:
        """Only the last that its sender wrote, so that nothing passes a command in between."""
        for responder in reversed(self._unanswered):
            last = responder.pending
            if last.message.sender == piece.sender:
                goes_on = last.is_gathering and pieces.goes_on_with(last.job.message, piece)
                return last if goes_on else None
        return None

    def _leave_queue(self, responder: Responder) -> None:
        self._queue.remove(responder)
        responder.pending.end_wait()

    def _position_for(self, new: Pending) -> int:
        """Where a message goes in the queue: at the end, but `/steer` ahead of waiting commands.

        So a `/steer` that comes too late is still answered before a switch to another agent. After
        a restart, the turn under way is in the queue itself, and keeps its place.
        """
        waiting = [each.pending for each in self._queue]
        is_under_way = self._running is not None or any(each.job.turn for each in waiting)
        if new.command and new.steers and is_under_way:
            for position, each in enumerate(waiting):
                if each.blocks_steering and not each.job.turn:
                    return position
        return len(waiting)

    def _queue_remark(self, remark: Remark) -> None:
        self._side_queue.append(remark)
        self._side_idle.clear()
        self._wake_side.set()

    def _steer(self) -> None:
        self.follow_ups.note_waiting(bool(self._queue))
        if self._steerer:
            self._steerer.offer_soon()

    def _turn_changed(self) -> None:
        self.context.on_activity(self.address.room)
        self._steer()
        if self.is_asking:
            self._settled.set()
        else:
            self._settled.clear()

    async def _serve_until_idle(self) -> None:
        context = self.context
        while True:
            self._wake.clear()
            while self._queue and not context.closing:
                self._running, self._expects_message = self._queue.popleft(), False
                self._steerer = Steerer(context, self._queue, self._running.turn)
                try:
                    await self._carry_out(self._running)
                    self.follow_ups.note_answered(self._running.pending.job, self._running.turn)
                finally:
                    await self._steerer.close()
                    self._running = self._steerer = None
                    self._taken_in.clear()
                    context.on_activity(self.address.room)
                if self._queue:
                    await self.follow_ups.catch_up(is_idle=False)
            await self.follow_ups.catch_up(is_idle=not self._queue)
            if self._queue and not context.closing:
                continue
            if self._expects_message:
                self._expects_message = False
                await self._prepare()
            elif self.busy:
                await self._wake.wait()
            else:
                self._settled.set()
                if not await self._linger():
                    return

    async def _linger(self) -> bool:
        """Keep the conversation for a while. Returns whether anything came meanwhile."""
        context = self.context
        if await self.follow_ups.wait_for_news(self._wake):
            return True
        linger_secs = 0 if self._is_unattended else self.current.agent.linger_secs
        with self.follow_ups.background.watched_by(self._wake.set):
            woken = await is_set_within(self._wake, linger_secs)
        # While writes are held, the conversation in memory is the only true one.
        while not woken and context.db.failure:
            woken = await is_set_within(self._wake, RETRY_SECS)
        return woken

    async def _serve_side_queue(self) -> None:
        while True:
            await self._wake_side.wait()
            self._wake_side.clear()
            while self._side_queue:
                self._side_running = self._side_queue.popleft()
                await self._carry_out(self._side_running)
            self._side_running = None
            self._side_idle.set()
            self._wake.set()

    async def _carry_out(self, work: Responder | Remark) -> None:
        """One failure does not hold up the rest of a queue."""
        try:
            await work.run()
        except Exception:
            log.exception("a message in %s could not be handled", self.address.room)

    async def _prepare(self) -> None:
        try:
            conversation = await self.conversation()
        except CauceError:
            return  # The turn itself will say what is wrong.
        conversation.prepare_soon()
