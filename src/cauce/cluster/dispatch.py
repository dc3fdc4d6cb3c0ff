"""How a gateway reaches the workers of one agent."""

import asyncio
import zlib
from contextlib import suppress

from cauce.cluster import messages
from cauce.cluster.connection import RETRY_SECS, TRANSIENT_ERRORS
from cauce.cluster.link import CALL_SECS, Link
from cauce.cluster.messages import Ack, Order, Place, Presence
from cauce.core.errors import CauceError


class Dispatcher:
    """Picks workers for one agent and gives them orders. Its `RemoteAgent` owns it."""

    def __init__(self, link: Link, agent: str, label: str) -> None:
        self.link = link
        self.agent = agent
        self.label = label

    async def tell(self, worker: str, order: Order, seconds: float = CALL_SECS) -> Ack | None:
        """One try. None if no answer came, though the order may have arrived."""
        return await self._request(f"worker.{worker}", order, seconds)

    async def insist(self, worker: str, life: str, order: Order) -> Ack | None:
        """Repeat an order until it is answered. None if the worker is gone, or refuses it."""
        try:
            while (ack := await self.tell(worker, order)) is None:
                if await self.is_gone(worker, life):
                    return None
                await asyncio.sleep(RETRY_SECS)
        except CauceError:
            return None
        return ack

    async def choose(self, own: str, session: str) -> Presence | None:
        """The conversation's `own` worker while it lives, or else any that has capacity."""
        if own:
            try:
                presence = await self.link.presence(own)
            except TRANSIENT_ERRORS:
                return None
            if presence:
                return None if presence.draining else presence
            if not self._absence_counts:
                return None
        group = messages.group_of(self.label, self.agent)
        order = Place(agent=self.agent, session=session)
        ack = await self._request(f"place.{group}", order, CALL_SECS)
        return ack.presence if ack and ack.taken else None

    async def choose_for_lane(self, race: str, lane: int, session: str) -> Presence | None:
        """A queue group picks at random, so a race deals its attempts out to the workers itself."""
        workers = [
            each.worker
            for each in await self.link.workers()
            if self.label.lower() in map(str.lower, each.labels) and not each.draining
        ]
        first = zlib.crc32(race.encode()) + lane
        for index in range(first, first + len(workers)):
            with suppress(CauceError):  # That worker lacks the agent.
                order = Place(agent=self.agent, session=session)
                ack = await self.tell(workers[index % len(workers)], order)
                if ack and ack.taken:
                    return ack.presence
        return None

    async def is_gone(self, worker: str, life: str) -> bool:
        """True only if it is certain that the worker no longer runs what it ran in that life."""
        try:
            presence = await self.link.presence(worker)
        except TRANSIENT_ERRORS:
            return False
        if presence is None:
            return self._absence_counts
        return presence.life != life

    @property
    def _absence_counts(self) -> bool:
        """After a break, NATS may have lost a living worker's lease. It gets the time to renew."""
        return self.link.up_secs > messages.EXPIRY_SECS

    async def _request(self, subject: str, order: Order, seconds: float) -> Ack | None:
        link = self.link
        if not link.up:
            return None
        try:
            payload, headers = await link.pack(order)
            async with link.call(seconds):
                reply = await link.client.request(
                    f"{link.name}.{subject}", payload, seconds, headers=headers
                )
            ack: Ack = await link.unpack(reply, Ack)
        except TRANSIENT_ERRORS:
            return None
        if ack.error:
            raise CauceError(ack.error)
        return ack
