"""One address's messages, taken one at a time. It exists only while there is something to do."""

import asyncio
import logging
from collections import deque

from cauce.core.channel import Address
from cauce.core.errors import CauceError
from cauce.gateway.approvals import Approvals
from cauce.gateway.context import ChannelContext
from cauce.gateway.conversation import Conversation
from cauce.gateway.responder import Responder
from cauce.gateway.turn import ActiveTurn, TurnState
from cauce.store.database import RETRY_SECS
from cauce.store.inbox import Job
from cauce.waiting import is_set_within

log = logging.getLogger(__name__)

_STORE_IS_FULL = (
    "⚠ cauce cannot write to its store. This waits until it can, or until /stop. "
    "A restart before then would lose it."
)
_QUEUED = "⏳ Queued. /stop ends the running turn."


class Room:
    """The queue and the conversation of one address. The channel's `Gateway` owns it.

    It has two queues. The main one holds turns and the commands that change something. The side
    queue does not wait for those: it holds remarks, and the commands that only look.
    """

    def __init__(self, context: ChannelContext, address: Address) -> None:
        self.context = context
        self.address = address
        self._queue: deque[Responder] = deque()
        self._current: Responder | None = None
        self._side_queue: deque[Responder | str] = deque()
        self._side_current: Responder | str | None = None
        self._conversation: Conversation | None = None
        self._loading = asyncio.Lock()
        self._expects_message = False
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
        return self._current.turn if self._current else None

    @property
    def approvals(self) -> Approvals | None:
        return self._current.approvals if self._current else None

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._side_queue)

    @property
    def busy(self) -> bool:
        if self._current or self._side_current:
            return True
        return self.waiting > 0 and not self.context.closing

    @property
    def stoppable(self) -> bool:
        return bool(self._current or self._queue or isinstance(self._side_current, Responder))

    @property
    def activity(self) -> str:
        if self._is_asking:
            doing = "waiting for an answer"
        elif self.approvals:
            doing = "working"
        else:
            doing = "idle"
        if self._queue:
            return f"{doing}, {len(self._queue)} queued"
        return doing

    def put(self, job: Job) -> Responder:
        turn = ActiveTurn(self.context.db, self._turn_changed, lambda: self.remark(_STORE_IS_FULL))
        responder = Responder(self, job, turn)
        if self._current and responder.command and not responder.command.waits:
            self._side_queue.append(responder)
            self._wake_side.set()
        else:
            self._queue.append(responder)
            self._wake.set()
        if not self._is_asking:
            self._settled.clear()
        return responder

    async def accept(self, job: Job) -> None:
        """Queue a person's new message, and tell them if it must wait."""
        running = self._current
        command = self.put(job).command
        if running is None or (command and not command.waits):
            return
        if command is None and self.context.settings.on_busy == "interrupt":
            await running.stop()
        elif self.context.db.failure:
            self.remark(_STORE_IS_FULL)
        elif self.approvals and (hint := self.approvals.hint):
            self.remark(f"⏳ Queued. The running turn waits for an answer. {hint}")
        elif self.approvals and running.turn.state not in (TurnState.DELIVERING, TurnState.DONE):
            self.remark(_QUEUED)

    async def stop(self) -> None:
        """The running turn, or else the one that is about to begin; and a command beside it."""
        self._settled.clear()
        first = self._current or next(iter(self._queue), None)
        for responder in (self._side_current, first):
            if isinstance(responder, Responder):
                responder.abandon_soon()
                await responder.stop()

    async def stop_because(self, reason: str) -> None:
        """The running turn ends as an error that gives the reason."""
        if self._current:
            await self._current.stop(reason)

    def remark(self, text: str) -> None:
        """Say something in a message of its own, without waiting for the running turn."""
        if text not in self._side_queue:
            self._side_queue.append(text)
            self._side_idle.clear()
            self._wake_side.set()

    def expect_message(self) -> None:
        """One is probably on its way, so the session may get ready."""
        self._expects_message = not self.busy
        self._wake.set()

    async def settled(self) -> bool:
        """Wait until it is the person's move. True if a prompt awaits their answer."""
        await self._side_idle.wait()
        await self._settled.wait()
        return self._is_asking

    async def conversation(self) -> Conversation:
        async with self._loading:
            if self._conversation is None:
                context = self.context
                self._conversation = await Conversation.at(
                    context.db, context.agent, context.channel.name, self.address
                )
            return self._conversation

    async def end_conversation(self) -> list[str]:
        conversation = await self.conversation()
        async with self._loading:
            self._conversation = None
            return await conversation.end()

    async def run(self) -> None:
        """Returns with nothing queued and no process left."""
        await self.context.connected.wait()
        side = asyncio.create_task(self._serve_side_queue())
        try:
            while True:
                await self._serve_until_idle()
                await self._close_conversation()
                if not (self.busy or self._expects_message):
                    return
        finally:
            side.cancel()
            self._settled.set()
            self._side_idle.set()
            if self._side_current:
                await asyncio.wait([side])
            await self._close_conversation()

    @property
    def _is_asking(self) -> bool:
        return self.turn is not None and self.turn.state is TurnState.ASKING

    def _turn_changed(self) -> None:
        if self._is_asking:
            self._settled.set()
        else:
            self._settled.clear()

    async def _serve_until_idle(self) -> None:
        context = self.context
        while True:
            self._wake.clear()
            while self._queue and not context.closing:
                self._current, self._expects_message = self._queue.popleft(), False
                try:
                    await self._carry_out(self._current)
                finally:
                    self._current = None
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
        woken = await is_set_within(self._wake, context.agent.linger_secs)
        # While writes are held, the conversation in memory is the only true one.
        while not woken and context.db.failure:
            woken = await is_set_within(self._wake, RETRY_SECS)
        return woken

    async def _serve_side_queue(self) -> None:
        while await self._wake_side.wait():
            self._wake_side.clear()
            while self._side_queue:
                self._side_current = self._side_queue.popleft()
                await self._carry_out(self._side_current)
            self._side_current = None
            self._side_idle.set()
            self._wake.set()

    async def _carry_out(self, work: Responder | str) -> None:
        """One failure does not hold up the rest of a queue."""
        try:
            if isinstance(work, str):
                await self.context.reply(self.address).interject(work)
            else:
                await work.run()
        except Exception:
            log.exception("a message in %s could not be handled", self.address.room)

    async def _prepare(self) -> None:
        try:
            conversation = await self.conversation()
        except CauceError:
            return  # The turn itself will say what is wrong.
        conversation.prepare_soon()

    async def _close_conversation(self) -> None:
        conversation, self._conversation = self._conversation, None
        if conversation:
            await conversation.close()
