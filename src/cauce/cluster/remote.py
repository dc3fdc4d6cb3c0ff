"""An agent that runs on workers, as its gateway sees it."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass

from msgspec.structs import replace

from cauce.cluster import messages
from cauce.cluster.feed import Expired, Feed
from cauce.cluster.link import CALL_SECS, PASSING, RETRY_SECS, Link
from cauce.cluster.messages import (
    Diff,
    Interrupt,
    Order,
    Place,
    Prepare,
    Presence,
    Receipt,
    Release,
    Respond,
    Start,
)
from cauce.core.errors import CauceError
from cauce.core.events import Checkpoint, Final, Notice, SessionEvent
from cauce.core.messages import Message, PreExecutedToolCall, TextPart
from cauce.core.session import (
    MAY_HAVE_ACTED,
    PORTABLE,
    WORKER,
    Answer,
    Changes,
    Session,
    Turn,
    cut_short,
)
from cauce.core.settings import BudgetSettings

_SESSION, _PLACED = "worker_session", "worker_turn"
_LOOK_SECS = 0.5
_TELL_AFTER_SECS = 1.0
_SLOW_CALL_SECS = 120.0
_ONCE = "Nothing is replayed."
_MOVED = "This conversation has moved to another worker. Its working files stayed behind."


@dataclass
class RemoteAgent:
    """A `Host`."""

    link: Link
    name: str
    label: str
    model_names: list[str]
    budget: BudgetSettings
    linger_secs = 30.0
    outlives_gateway = True

    def streams(self, model: str) -> bool:
        return True

    def open_session(self, fresh: bool = False) -> Session:
        return RemoteSession(self)

    def elsewhere(self, state: Mapping[str, str]) -> str | None:
        return None  # Its worker can tell, and refuses the turn.

    async def changes(self, state: Mapping[str, str], since: float) -> Changes:
        if not state.get(WORKER):
            return Changes()
        order = Diff(dict(state), since, agent=self.name, session=state[_SESSION])
        if not (receipt := await self.tell(state[WORKER], order, _SLOW_CALL_SECS)):
            raise CauceError(f"The worker {state[WORKER]}, which holds the files, is away.")
        return receipt.changes or Changes()

    async def release(self, state: Mapping[str, str]) -> list[str]:
        if not state.get(WORKER):
            return []
        order = Release(dict(state), agent=self.name, session=state[_SESSION])
        receipt = await self.tell(state[WORKER], order, _SLOW_CALL_SECS)
        return receipt.branches if receipt else list(filter(None, [state.get("worktree_branch")]))

    async def tell(
        self, worker: str | None, order: Order, seconds: float = CALL_SECS
    ) -> Receipt | None:
        """One try. With no `worker`, whichever NATS picks. None if no answer came."""
        place = (
            f"worker.{worker}" if worker else f"place.{messages.group_of(self.label, self.name)}"
        )
        try:
            if not self.link.up:
                return None
            payload, headers = await self.link.pack(order)
            reply = await self.link.client.request(
                f"{self.link.name}.{place}", payload, seconds, headers=headers
            )
            receipt: Receipt = await self.link.unpack(reply, Receipt)
        except PASSING:
            return None
        if receipt.error:
            raise CauceError(receipt.error)
        return receipt


class RemoteSession:
    """A turn goes on when its gateway shuts down or dies: a later process can rejoin it."""

    def __init__(self, agent: RemoteAgent) -> None:
        self._agent = agent
        self._link = agent.link
        self._id = self._worker = self._turn = ""
        self._stopped = False
        self._now = asyncio.get_running_loop().time
        self._orders: set[asyncio.Task[None]] = set()

    async def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        self._id = turn.state.get(_SESSION) or uuid.uuid4().hex
        self._stopped &= turn.rejoin
        feed = Feed(self._link, turn.id)
        try:
            async with aclosing(self._run(turn, feed)) as events:
                async for event in events:
                    self._turn = "" if isinstance(event, Final) else self._turn
                    yield event
        finally:
            left, self._turn, task = self._turn, "", asyncio.current_task()
            if left and task and not task.cancelling():  # An error, and no shutdown.
                with suppress(CauceError):
                    await self._agent.tell(self._worker, self._interruption(left))
            await self.close()
            await feed.close()

    async def prepare(self, state: Mapping[str, str]) -> None:
        if state.get(WORKER):
            order = Prepare(dict(state), agent=self._agent.name, session=state[_SESSION])
            await self._agent.tell(state[WORKER], order)

    async def answer(self, answer: Answer) -> None:
        self._insist(Respond(answer, agent=self._agent.name, session=self._id))

    async def interrupt(self) -> None:
        self._stopped = True
        self._insist(self._interruption(self._turn))

    async def close(self) -> None:
        for task in self._orders:
            task.cancel()
        await asyncio.gather(*self._orders, return_exceptions=True)

    async def _run(self, turn: Turn, feed: Feed) -> AsyncGenerator[SessionEvent, None]:
        self._worker = turn.state.get(WORKER, "")
        placed, _, life = turn.state.get(_PLACED, "").partition(" ")
        offered = placed == turn.id  # From then on, it may have been started.
        began, told = self._now(), offered
        while True:
            if not offered and not self._stopped and (presence := await self._choose()):
                if moved := self._worker not in ("", presence.worker):
                    yield Notice(_MOVED)
                turn, state = self._moved_to(presence, turn, moved)
                yield Checkpoint(state)
                life, offered = presence.life, True
            if offered:
                start = Start(life, turn, agent=self._agent.name, session=self._id)
                order = self._interruption(turn.id) if self._stopped else start
                receipt = await self._agent.tell(self._worker, order)
                if receipt and not receipt.taken and receipt.presence.life == life:
                    offered = False
                elif receipt or await self._is_gone(life) or (self._stopped and self._link.lapsed):
                    break
            if self._stopped and not offered:
                yield Final(finish_reason="cancelled")
                return
            if not told and (told := self._now() - began >= _TELL_AFTER_SECS):
                yield Notice(
                    f"⏳ No worker for `{self._agent.label}` is free. This message waits for one."
                )
            await asyncio.sleep(RETRY_SECS if told else 0.02)
        self._turn = turn.id
        if self._stopped:
            await self.interrupt()
        async for event in self._follow(feed, life, ended=bool(receipt and receipt.ended)):
            yield event

    async def _follow(
        self, feed: Feed, life: str, ended: bool
    ) -> AsyncGenerator[SessionEvent, None]:
        calls: list[PreExecutedToolCall] = []
        gone = False
        told = False
        while not (self._stopped and self._link.lapsed):
            if not told and (told := self._link.lapsed):
                yield Notice("⏳ NATS cannot be reached. This turn waits for it.")
            if (events := await feed.next(_LOOK_SECS)) is None:
                if ended:
                    raise Expired
                if gone:  # And it has left nothing more in the stream.
                    yield cut_short(
                        calls, f"The worker {self._worker} was lost in mid-turn. {_ONCE}"
                    )
                    return
                gone = await self._is_gone(life)
            for event in events or []:
                calls += [event] if isinstance(event, PreExecutedToolCall) else []
                yield event
                if isinstance(event, Final):
                    return
        yield cut_short(calls, f"Given up while NATS was away; its worker may not know. {_ONCE}")

    def _interruption(self, turn: str) -> Interrupt:
        return Interrupt(turn, agent=self._agent.name, session=self._id)

    async def _choose(self) -> Presence | None:
        """The conversation's own worker while it lives, or else any that has room."""
        try:
            if self._worker and self._link.up and (own := await self._link.presence(self._worker)):
                return None if own.draining else own
        except PASSING:
            return None
        receipt = await self._agent.tell(None, Place(agent=self._agent.name, session=self._id))
        return receipt.presence if receipt and receipt.taken else None

    def _moved_to(self, presence: Presence, turn: Turn, moved: bool) -> tuple[Turn, dict[str, str]]:
        self._worker = presence.worker
        state = {key: "" for key in turn.state if moved and not key.startswith(PORTABLE)}
        state |= {
            WORKER: presence.worker,
            _SESSION: self._id,
            _PLACED: f"{turn.id} {presence.life}",
        }
        state[MAY_HAVE_ACTED] = turn.id
        if moved and turn.message.content:
            turn = replace(
                turn, message=Message("user", [TextPart(f"[{_MOVED}]"), *turn.message.parts])
            )
        return replace(turn, state=turn.state | state), state

    async def _is_gone(self, life: str) -> bool:
        with suppress(*PASSING):
            if self._link.up:
                presence = await self._link.presence(self._worker)
                return presence is None or presence.life != life
        return False

    def _insist(self, order: Order) -> None:
        async def repeat() -> None:
            with suppress(CauceError):
                while not await self._agent.tell(self._worker, order):
                    await asyncio.sleep(RETRY_SECS)

        if self._turn:
            self._orders.add(task := asyncio.create_task(repeat()))
            task.add_done_callback(self._orders.discard)
