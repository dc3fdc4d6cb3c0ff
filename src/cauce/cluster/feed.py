"""A turn's events from the stream, in order and each once, across any break."""

import asyncio
from contextlib import suppress

from nats.js import api
from nats.js.client import JetStreamContext

from cauce.cluster.link import PASSING, RETRY_SECS, Link
from cauce.cluster.messages import Batch
from cauce.core.errors import CauceError
from cauce.core.events import ApprovalRequest, Question, RequestWithdrawn, SessionEvent


class Expired(CauceError):
    def __init__(self) -> None:
        super().__init__("This turn's events expired before they were read. It is not run again.")


class Feed:
    def __init__(self, link: Link, turn: str) -> None:
        self._link = link
        self._subject = f"{link.name}.events.{turn}"
        self._consumer: JetStreamContext.PushSubscription | None = None
        self._reconnects = self._number = self._position = 0
        self._requests: dict[str, SessionEvent] = {}

    async def next(self, seconds: float) -> list[SessionEvent] | None:
        """None if NATS has had nothing for so long; empty if it cannot be asked."""
        try:
            if not self._link.up:
                await asyncio.sleep(RETRY_SECS)
                return []
            consumer = await self.open()
            try:
                message = await consumer.next_msg(seconds)
            except TimeoutError:
                return None if self._is_current else []
            batch: Batch = await self._link.unpack(message, Batch)
        except PASSING:
            await self.close()
            await asyncio.sleep(RETRY_SECS)
            return []
        if batch.number > self._number + 1:
            if message.metadata.sequence.consumer == 1:
                raise Expired
            await self.close()  # One was lost on the way, and is read again.
            return []
        self._position = message.metadata.sequence.stream
        fresh = batch.events if batch.number > self._number else []
        self._number = max(self._number, batch.number)
        return self._without_answered(fresh, backlog=message.metadata.num_pending > 0)

    async def open(self) -> JetStreamContext.PushSubscription:
        if self._consumer is None or not self._is_current:
            await self.close()
            self._reconnects = self._link.client.stats["reconnects"]
            config = api.ConsumerConfig(
                deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE, opt_start_seq=self._position + 1
            )
            self._consumer = await self._link.js.subscribe(
                self._subject, stream=self._link.stream, config=config, ordered_consumer=True
            )
        return self._consumer

    async def close(self) -> None:
        consumer, self._consumer = self._consumer, None
        with suppress(*PASSING):
            if consumer:
                await consumer.unsubscribe()

    @property
    def _is_current(self) -> bool:
        """A consumer does not outlast its server."""
        return self._link.up and self._reconnects == self._link.client.stats["reconnects"]

    def _without_answered(self, events: list[SessionEvent], backlog: bool) -> list[SessionEvent]:
        """While catching up, a request waits until it is known to be still open."""
        passed: list[SessionEvent] = []
        for event in events:
            if isinstance(event, ApprovalRequest | Question):
                self._requests[event.id] = event
            elif isinstance(event, RequestWithdrawn) and event.id in self._requests:
                del self._requests[event.id]
            else:
                passed.append(event)
        if not backlog:
            passed += self._requests.values()
            self._requests = {}
        return passed
