"""One address's messages, taken one at a time. It exists only while there is something to do."""

import asyncio
import logging
from collections import deque
from collections.abc import Coroutine
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from cauce.core.channel import Address
from cauce.core.commands import AT_ONCE, read_command
from cauce.core.errors import CauceError, StoreError
from cauce.gateway.approvals import Approvals
from cauce.gateway.context import ChannelContext
from cauce.gateway.conversation import Conversation
from cauce.gateway.responder import Answering
from cauce.store.inbox import Job
from cauce.waiting import is_set_within

log = logging.getLogger(__name__)

STORE_RETRY_SECS = 10.0


class Room:
    def __init__(self, context: ChannelContext, address: Address) -> None:
        self.context = context
        self.address = address
        self.current: Answering | None = None
        self._queue: deque[Job] = deque()
        self._asides: deque[Job | str] = deque()
        """What does not wait for the running turn: a command that only looks, or a remark."""
        self._aside_busy = False
        self._conversation: Conversation | None = None
        self._loading = asyncio.Lock()
        self._stirred = False
        self._arrived = asyncio.Event()
        self._aside = asyncio.Event()
        self._settled = asyncio.Event()
        self._remarked = asyncio.Event()
        """Clear while a remark is on its way."""
        self._remarked.set()

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._asides)

    @property
    def busy(self) -> bool:
        return bool(self.current or self._aside_busy or (self.waiting and not self.context.closing))

    @property
    def approvals(self) -> Approvals | None:
        return self.current.exchange.approvals if self.current and self.current.exchange else None

    @property
    def activity(self) -> str:
        doing = "waiting for an answer" if self._asking else "working" if self.approvals else "idle"
        return doing + f", {len(self._queue)} queued" * bool(self._queue)

    def put(self, job: Job) -> None:
        command = read_command(job.message.text)
        if command and command.name in AT_ONCE and self.current:
            self._asides.append(job)
            self._aside.set()
        else:
            self._queue.append(job)
            self._arrived.set()
        if not self._asking:
            self.unsettle()

    @property
    def stoppable(self) -> bool:
        return bool(self.current or self._queue)

    async def stop(self) -> None:
        """The running turn, or else the one that is about to begin."""
        self.unsettle()
        if self.current:
            await self.current.stop()
        elif self._queue:
            self._queue[0].stopped = True

    def remark(self, text: str) -> None:
        if text not in self._asides:
            self._asides.append(text)
            self._remarked.clear()
            self._aside.set()

    def stir(self) -> None:
        """A message is probably on its way."""
        self._stirred = not self.busy
        self._arrived.set()

    def unsettle(self) -> None:
        self._settled.clear()

    async def settled(self) -> bool:
        await self._remarked.wait()
        await self._settled.wait()
        return self._asking

    async def conversation(self) -> Conversation:
        async with self._loading:
            if self._conversation is None:
                context, channel = self.context, self.context.limited.channel.name
                self._conversation = await Conversation.at(
                    context.db, context.agent, channel, self.address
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
        asides = asyncio.create_task(self._keep_to_asides())
        try:
            while True:
                await self._work()
                await self._let_go()
                if not (self.busy or self._stirred):
                    return
        finally:
            asides.cancel()
            self._settled.set()
            self._remarked.set()
            if self._aside_busy:
                await asyncio.wait([asides])
            await self._let_go()

    @property
    def _asking(self) -> bool:
        return bool(self.approvals and self.approvals.waiting)

    async def _work(self) -> None:
        while True:
            self._arrived.clear()
            while self._queue and not self.context.closing:
                await self._take(self._queue.popleft())
            if self._stirred:
                self._stirred = False
                with suppress(CauceError):  # The turn itself will say what is wrong.
                    await (await self.conversation()).prepare()
                continue
            if self.busy:
                await self._arrived.wait()
                continue
            self._settled.set()
            if not await is_set_within(self._arrived, self.context.agent.linger_secs):
                return

    async def _take(self, job: Job) -> None:
        self.current, self._stirred = Answering(self, job, self._settled.set), False
        try:
            if (seats := self.context.seats).locked() and not job.stopped:
                self.remark("⏳ Too many turns are running. This one starts when another ends.")
            with ExitStack() as held:
                if await self.current.take_seat(seats):
                    held.callback(seats.release)
                if not self.context.closing:
                    await self.current.run()
        except StoreError as error:
            await self._outlast(error, job)
        finally:
            self.current = None

    async def _outlast(self, error: StoreError, job: Job) -> None:
        """The job is taken up again as after a crash, once the store works."""
        log.error("%s", error)
        self.remark("⚠ cauce cannot write to its store. This message waits until it can.")
        await self._let_go()
        while self.context.limited.channel.durable:
            await asyncio.sleep(STORE_RETRY_SECS)
            with suppress(StoreError):
                await self.context.db.probe()
                jobs = await self.context.inbox.unfinished()
                again = [each for each in jobs if each.number == job.number]
                self._queue.extendleft(replace(each, stopped=job.stopped) for each in again)
                return

    async def _let_go(self) -> None:
        conversation, self._conversation = self._conversation, None
        if conversation:
            await conversation.close()

    async def _keep_to_asides(self) -> None:
        while await self._aside.wait():
            self._aside.clear()
            self._aside_busy = True
            while self._asides:
                try:
                    await self._do(self._asides.popleft())
                except Exception:
                    log.exception("a remark in %s could not be made", self.address.room)
            self._aside_busy = False
            self._remarked.set()
            self._arrived.set()

    def _do(self, aside: Job | str) -> Coroutine[Any, Any, None]:
        if isinstance(aside, str):
            return self.context.reply(self.address).interject(aside)
        return Answering(self, aside, self._settled.set).run()
