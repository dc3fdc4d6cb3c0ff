"""A turn's events from the stream, in order and each once, across any break.

After a break the turn is read from its start, and the batches that were seen are passed over.
Their numbers can be trusted where the stream's cannot: a server that lost its storage counts anew.
"""

import asyncio
from contextlib import suppress

from nats.aio.msg import Msg
from nats.js.client import JetStreamContext
from nats.js.errors import ObjectNotFoundError

from cauce.cluster.connection import RETRY_SECS, TRANSIENT_ERRORS
from cauce.cluster.link import Link
from cauce.cluster.messages import BATCH_ID, Batch
from cauce.core.errors import CauceError
from cauce.core.events import Request, RequestWithdrawn, SessionEvent


class EventsLost(CauceError):
    """The stream lacks events that a worker has published."""

    def __init__(self) -> None:
        super().__init__(
            "Some of this turn's events expired, or NATS lost them, before they were read. "
            "A tool may have run, so the turn is not run again."
        )


class OpenRequests:
    """Keeps a gateway that is catching up from asking what was answered. A `Feed` owns it."""

    def __init__(self) -> None:
        self._held: list[SessionEvent] = []

    def without_answered(self, events: list[SessionEvent], backlog: bool) -> list[SessionEvent]:
        """A request, and all that follows it, waits until it is known to be still open."""
        held = self._held
        for event in events:
            if isinstance(event, RequestWithdrawn) and (request := self._request(event.id)):
                held.remove(request)
            else:
                held.append(event)
        end = len(held)
        if backlog:
            end = next((at for at, each in enumerate(held) if isinstance(each, Request)), end)
        self._held = held[end:]
        return held[:end]

    def _request(self, request_id: str) -> Request | None:
        for event in self._held:
            if isinstance(event, Request) and event.id == request_id:
                return event
        return None


class Feed:
    """Reads one turn's events. The `RemoteTurn` owns it, and closes it."""

    def __init__(self, link: Link, turn: str) -> None:
        self._link = link
        self._subject = f"{link.name}.events.{turn}"
        self._consumer: JetStreamContext.PushSubscription | None = None
        self._epoch = 0
        """The link's, when the consumer was made. A consumer does not outlast its server."""
        self._received = 0
        """How many messages the consumer has given."""
        self._last_batch = 0
        self._missing_batch = 0
        self._requests = OpenRequests()

    async def next(self, seconds: float) -> list[SessionEvent] | None:
        """None if nothing came for so long, or NATS cannot be asked. Raises `EventsLost`."""
        try:
            consumer = await self._open()
            try:
                message = await consumer.next_msg(seconds)
            except TimeoutError:
                return None
            metadata = message.metadata
            self._received = metadata.sequence.consumer
            events = await self._unseen_in(message)
        except ObjectNotFoundError:
            raise EventsLost from None
        except TRANSIENT_ERRORS:
            await self.close()
            await asyncio.sleep(RETRY_SECS)
            return None
        return self._requests.without_answered(events, backlog=metadata.num_pending > 0)

    async def is_drained(self) -> bool:
        """Whether the server confirms that it has nothing more. Silence alone does not show it."""
        with suppress(*TRANSIENT_ERRORS):
            if self._consumer and self._epoch == self._link.epoch:
                async with self._link.call():
                    info = await self._consumer.consumer_info()
                sent = info.delivered.consumer_seq if info.delivered else 0
                if sent == self._received and not info.num_pending:
                    return True
        await self.close()
        return False

    async def close(self) -> None:
        consumer, self._consumer = self._consumer, None
        with suppress(*TRANSIENT_ERRORS):
            if consumer:
                await consumer.unsubscribe()

    async def _open(self) -> JetStreamContext.PushSubscription:
        if self._consumer is None or self._epoch != self._link.epoch:
            await self.close()
            self._epoch, self._received = self._link.epoch, 0
            async with self._link.call():
                self._consumer = await self._link.js.subscribe(
                    self._subject, stream=self._link.stream, ordered_consumer=True
                )
        return self._consumer

    async def _unseen_in(self, message: Msg) -> list[SessionEvent]:
        number = int((message.headers or {})[BATCH_ID].rpartition(".")[2])
        wanted = self._last_batch + 1
        if number < wanted:
            return []
        if number > wanted:
            if self._missing_batch == wanted:
                raise EventsLost
            self._missing_batch = wanted
            await self.close()  # It may have been lost only on the way, so it is read again.
            return []
        batch: Batch = await self._link.unpack(message, Batch)
        self._last_batch = number
        return batch.events
