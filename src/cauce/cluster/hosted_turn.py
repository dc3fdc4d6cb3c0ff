"""One turn on a worker. It goes on without a gateway; its events wait in the stream."""

import asyncio
import logging
import math
from contextlib import aclosing
from itertools import count

from msgspec.structs import replace

from cauce.cluster.connection import RETRY_SECS, TRANSIENT_ERRORS
from cauce.cluster.link import Link
from cauce.cluster.masking import TurnMask
from cauce.cluster.messages import BATCH_ID, Batch
from cauce.core.events import (
    ApprovalRequest,
    Checkpoint,
    FileSent,
    Final,
    Notice,
    Question,
    RequestWithdrawn,
    SessionEvent,
    TextDelta,
)
from cauce.core.messages import PreExecutedToolCall
from cauce.core.progress import Progress, ensure_final
from cauce.core.session import Answer, Session, Turn

log = logging.getLogger(__name__)

GATHER_SECS = 0.005
_MAX_UNSENT = 20_000


class HostedTurn:
    """Runs a turn and publishes its events. The `Worker` owns it until NATS has its `Final`."""

    def __init__(self, link: Link, session: Session, turn: Turn, mask: TurnMask) -> None:
        self.id = turn.id
        self._link = link
        self._session = session
        self._turn = turn
        self._mask = mask
        self._unsent: asyncio.Queue[SessionEvent] = asyncio.Queue(_MAX_UNSENT)
        self._open_requests: set[str] = set()
        self._progress = Progress()
        self._stop_reason: str | None = None
        self._stopped = False

    async def run(self) -> None:
        """Returns once the `Final` is in the stream."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._publish())
            final = await self._produce()
            if self._stop_reason and final.finish_reason == "cancelled":
                final = replace(final, finish_reason="error", error=self._stop_reason)
            await self._emit(final)

    async def answer(self, answer: Answer) -> None:
        if answer.request_id in self._open_requests:
            self._open_requests.remove(answer.request_id)
            if answer.allowed:
                self._progress.allow(answer.request_id)
            # A gateway that reads the turn again must not ask again.
            await self._emit(RequestWithdrawn(answer.request_id))
            await self._session.answer(answer)

    async def stop(self, because: str | None = None) -> None:
        self._stopped, self._stop_reason = True, self._stop_reason or because
        await self._session.interrupt()

    def mark_position(self) -> None:
        """Publish a batch that says nothing. By its number a gateway sees whether it lacks any."""
        if self._unsent.empty():
            self._unsent.put_nowait(Checkpoint({}))

    async def _produce(self) -> Final:
        if self._stopped:
            return Final(finish_reason="cancelled")
        progress = self._progress
        allowance = math.inf if self._turn.allowance_usd is None else self._turn.allowance_usd
        try:
            # Nobody may ever come back to answer a request, and the events expire anyway.
            async with (
                asyncio.timeout(self._link.retention),
                aclosing(ensure_final(self._session.run(self._turn), progress)) as events,
            ):
                while not isinstance(event := await anext(events), Final):
                    progress.note(event)
                    if isinstance(event, ApprovalRequest | Question | FileSent):
                        self._open_requests.add(event.id)
                    over_budget = progress.spent.cost_usd >= allowance
                    if over_budget and isinstance(event, PreExecutedToolCall):
                        await self.stop()
                    await self._emit(event)
                return event
        except TimeoutError:
            return progress.cut_short(None, "timeout")
        except Exception:
            log.exception("turn %s failed", self.id)
            return progress.cut_short("The worker hit a bug. Its log has the details.")

    async def _emit(self, event: SessionEvent) -> None:
        for each in await self._mask.take(event):
            await self._unsent.put(each)
            if isinstance(event, FileSent) and isinstance(each, Notice):  # It was held back here.
                await self.answer(Answer(event.id, False, each.text))

    async def _publish(self) -> None:
        """The first text goes out at once. After it, events gather into fewer batches."""
        seq, has_sent_text = count(1), False
        for number in count(1):
            events = [await self._unsent.get()]
            while not self._unsent.empty():
                events.append(self._unsent.get_nowait())
            await self._store(Batch(number, [replace(each, seq=next(seq)) for each in events]))
            if isinstance(events[-1], Final):
                return
            has_sent_text = has_sent_text or isinstance(events[-1], TextDelta)
            if has_sent_text:
                await asyncio.sleep(GATHER_SECS)

    async def _store(self, batch: Batch) -> None:
        """Repeated until the server has it."""
        link = self._link
        while True:
            try:
                if link.up:
                    payload, headers = await link.pack(batch)
                    headers[BATCH_ID] = f"{self.id}.{batch.number}"
                    await link.js.publish(f"{link.name}.events.{self.id}", payload, headers=headers)
                    return
            except TRANSIENT_ERRORS as error:
                log.debug("an event is not stored yet: %r", error)
            await asyncio.sleep(RETRY_SECS)
