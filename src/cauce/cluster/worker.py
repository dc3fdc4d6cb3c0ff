"""A worker: takes orders for its agents, and holds their sessions."""

import asyncio
import logging
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from cauce.cluster import messages
from cauce.cluster.connection import TRANSIENT_ERRORS, Connection
from cauce.cluster.hosted_turn import HostedTurn
from cauce.cluster.link import Link, Mismatch
from cauce.cluster.masking import StandIns, TurnMask
from cauce.cluster.messages import (
    Ack,
    AnyOrder,
    Diff,
    Interrupt,
    Join,
    ListCommands,
    Place,
    Prepare,
    Presence,
    Release,
    Respond,
    Start,
    Withdraw,
)
from cauce.core.errors import CauceError
from cauce.core.events import FileSent
from cauce.core.session import Changes, Host, HostSession
from cauce.core.state import WorktreeRecord
from cauce.output.policy import OutputPolicy
from cauce.tasks import Tasks
from cauce.waiting import ends_within

log = logging.getLogger(__name__)

_RESERVATION_SECS = 2.0
_REMEMBERED_TURNS = 100_000
_REMEMBERED_STOPS = 1000
_INTERRUPT_SECS = 5.0


@dataclass
class _HeldSession:
    """A conversation's session, which the worker keeps for a while after each turn."""

    session: HostSession
    keep_until: float = 0.0
    turn: HostedTurn | None = None


class Worker:
    """What `cauce worker` runs. It owns the sessions that it opens, until `run` is cancelled."""

    def __init__(
        self,
        link: Link,
        name: str,
        labels: list[str],
        agents: list[Host],
        capacity: int,
        policy: OutputPolicy,
        stand_ins: StandIns,
    ) -> None:
        self._link = link
        self._name, self._life, self._labels = name, uuid.uuid4().hex, labels
        self._agents = {agent.name.casefold(): agent for agent in agents}
        self._offered = list(self._agents)
        """The agents that take new conversations."""
        self._joined_for = self._offered
        """Those whose queue groups it has last joined."""
        self._capacity = capacity
        self._policy, self._stand_ins = policy, stand_ins
        self._now = asyncio.get_running_loop().time
        self._held: dict[str, _HeldSession] = {}
        self._reserved: dict[str, float] = {}
        """The sessions that were promised a slot, and until when."""
        self._has_ended: dict[str, bool] = {}
        """Each turn that was begun here, the oldest first, and whether it has ended."""
        self._stopped_early: deque[str] = deque(maxlen=_REMEMBERED_STOPS)
        """Turns whose `Interrupt` came before any `Start`."""
        self._subscribed_on: Connection | None = None
        self._epoch = 0
        self._groups: list[Subscription] = []
        self._joining = asyncio.Lock()
        self._tasks = Tasks()
        self._renewed_at = -float("inf")
        self._draining = False
        self._closed = False

    @property
    def _turns(self) -> list[HostedTurn]:
        return [held.turn for held in self._held.values() if held.turn]

    @property
    def _presence(self) -> Presence:
        return Presence(
            self._name, self._life, self._labels, len(self._turns), self._capacity, self._draining
        )

    @property
    def _leased(self) -> bool:
        return self._now() < self._renewed_at + messages.HEARTBEAT_SECS + messages.LEASE_SECS

    @property
    def _has_capacity(self) -> bool:
        self._reserved = {
            session: until for session, until in self._reserved.items() if until > self._now()
        }
        return not self._draining and len(self._turns) + len(self._reserved) < self._capacity

    def configure(self, agents: list[Host], capacity: int, secrets: list[str]) -> None:
        """An agent that is left out gets no new conversation, and its running turns go on."""
        self._agents |= {agent.name.casefold(): agent for agent in agents}
        self._offered = [agent.name.casefold() for agent in agents]
        self._capacity = capacity
        self._stand_ins.set_secrets(secrets)

    async def run(self) -> None:
        """Until cancelled."""
        await self._link.ready.wait()
        self._epoch = self._link.epoch
        try:
            await self._renew()
            await self._update_queue_groups()
            log.info("ready as %s, for %s", self._name, ", ".join(self._agents))
            self._tasks.spawn(self._keep_lease())
            while True:
                await asyncio.sleep(messages.HEARTBEAT_SECS / 4)
                await self._tidy()
        finally:
            self._closed = True
            await self._tasks.close()
            for held in self._held.values():
                await held.session.close()
            with suppress(*TRANSIENT_ERRORS):
                await self._link.withdraw(self._name)

    async def drain(self, grace: float) -> None:
        self._draining = True
        await self._update_queue_groups()
        for seconds in (grace, _INTERRUPT_SECS):
            await ends_within(lambda: self._turns, seconds)
            for turn in self._turns:
                await turn.stop("Interrupted, because its worker is shutting down.")

    async def _keep_lease(self) -> None:
        while True:
            await asyncio.sleep(messages.HEARTBEAT_SECS if self._link.up else 0.1)
            await self._renew()

    async def _renew(self) -> None:
        asked_at = self._now()
        with suppress(*TRANSIENT_ERRORS):
            await self._link.announce(self._presence)
            self._stop_turns_if_lease_lost()  # After a freeze, it may have run out unnoticed.
            self._renewed_at = asked_at

    def _stop_turns_if_lease_lost(self) -> None:
        if not self._leased:
            for turn in self._turns:
                self._tasks.spawn(
                    turn.stop("Interrupted, because its worker was cut off from NATS.")
                )

    async def _tidy(self) -> None:
        self._stop_turns_if_lease_lost()
        if self._epoch != self._link.epoch:
            self._epoch = self._link.epoch
            for turn in self._turns:
                turn.mark_position()
        for key, held in list(self._held.items()):
            if not held.turn and held.keep_until < self._now():
                del self._held[key]
                self._tasks.spawn(held.session.close())
        await self._update_queue_groups()

    async def _update_queue_groups(self) -> None:
        """A worker is in the queue groups only while it has capacity."""
        async with self._joining:
            with suppress(*TRANSIENT_ERRORS):
                if self._link.up:
                    await self._subscribe(self._link.client)

    async def _subscribe(self, client: Connection) -> None:
        prefix = self._link.name
        if client is not self._subscribed_on:  # The last one took its subscriptions with it.
            await client.subscribe(f"{prefix}.worker.{self._name}", cb=self._receive)
            self._subscribed_on, self._groups = client, []
        while self._groups and not (self._has_capacity and self._joined_for == self._offered):
            await self._groups.pop().unsubscribe()
        if not self._groups and self._has_capacity:
            self._joined_for = self._offered
            for label, agent in product(self._labels, self._offered):
                subject = f"{prefix}.place.{messages.group_of(label, agent)}"
                self._groups.append(await client.subscribe(subject, "workers", self._receive))

    async def _receive(self, message: Msg) -> None:
        if not self._closed:  # The subscriptions last until the link closes.
            self._tasks.spawn(self._reply(message))

    async def _reply(self, message: Msg) -> None:
        with suppress(*TRANSIENT_ERRORS):  # The gateway asks again.
            try:
                ack = await self._carry_out(await self._link.unpack(message, AnyOrder))
            except CauceError as error:
                log.log(logging.ERROR if isinstance(error, Mismatch) else logging.INFO, "%s", error)
                ack = Ack(self._presence, error=self._policy.redact(str(error)))
            payload, headers = await self._link.pack(ack)
            await self._link.client.publish(message.reply, payload, headers=headers)
            await self._update_queue_groups()

    async def _carry_out(self, order: AnyOrder) -> Ack:
        if (agent := self._agents.get(order.agent.casefold())) is None:
            raise CauceError(
                f"The worker {self._name} has no agent {order.agent}. Check its config."
            )
        held = self._held.get(order.session)
        running = held.turn if held else None
        match order:
            case Place():
                taken = self._has_capacity and order.agent.casefold() in self._offered
                if taken:
                    self._reserved[order.session] = self._now() + _RESERVATION_SECS
                return Ack(self._presence, taken)
            case Start():
                taken = order.turn.id in self._has_ended or self._start(order, agent)
                return Ack(self._presence, taken, self._has_ended.get(order.turn.id, False))
            case Respond() if running:
                await running.answer(order.answer)
            case Join() if held and running and running.id == order.turn:
                await held.session.steer(order.steer)
            case Withdraw() if held and running and running.id == order.turn:
                await held.session.withdraw(order.steer_id)
            case Interrupt():
                if running and running.id == order.turn:
                    await running.stop()
                elif order.turn not in self._has_ended:
                    self._stopped_early.append(order.turn)
                return Ack(self._presence, order.turn in self._has_ended)
            case Prepare() if not (self._draining or running):
                held = self._hold(order.session, agent, fresh=False)
                await held.session.prepare(order.state)
            case Diff():
                changes = await agent.changes(order.state, order.since, order.path, order.between)
                file = FileSent("changes.diff", changes.patch)
                patch = await self._policy.file(file, asyncio.to_thread)
                summary = self._policy.redact(changes.summary)
                return Ack(self._presence, changes=Changes(summary, patch.data, patch.altered))
            case ListCommands():
                commands = self._stand_ins.mask(await agent.own_commands(order.state))
                return Ack(self._presence, commands=commands)
            case Release() if not running:
                if held:
                    del self._held[order.session]
                    await held.session.close()
                return Ack(self._presence, branches=await agent.release(order.state, order.removal))
            case Release() if branch := WorktreeRecord.read(order.state).branch:
                return Ack(self._presence, branches=[branch])  # A turn still works there.
        return Ack(self._presence)

    def _start(self, order: Start, agent: Host) -> bool:
        if order.life != self._life or self._draining or not self._leased:
            return False
        held = self._held.get(order.session)
        if held and held.turn:
            # A conversation has one turn at a time, so its gateway has given the other one up.
            if order.turn.id not in self._stopped_early:
                self._tasks.spawn(held.turn.stop())
            return False
        self._reserved.pop(order.session, None)
        is_fresh = not (order.turn.history or order.turn.race_step)
        held = self._hold(order.session, agent, is_fresh)
        mask = TurnMask(self._policy, self._stand_ins)
        held.turn = turn = HostedTurn(
            self._link, held.session, self._stand_ins.restore(order.turn), mask
        )
        self._has_ended[turn.id] = False
        if len(self._has_ended) > _REMEMBERED_TURNS:
            del self._has_ended[next(iter(self._has_ended))]

        async def run() -> None:
            try:
                if turn.id in self._stopped_early:
                    await turn.stop()
                await turn.run()
            finally:
                self._has_ended[turn.id] = True
                held.turn, held.keep_until = None, self._now() + agent.linger_secs
            await self._update_queue_groups()

        self._tasks.spawn(run())
        return True

    def _hold(self, session: str, agent: Host, fresh: bool) -> _HeldSession:
        if session not in self._held:
            self._held[session] = _HeldSession(agent.open_session(fresh))
        self._held[session].keep_until = self._now() + agent.linger_secs
        return self._held[session]
