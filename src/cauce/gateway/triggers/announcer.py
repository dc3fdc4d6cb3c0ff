"""Posts what needs no model: a line of `cauce send`, or the notice that a schedule is paused."""

import asyncio
from weakref import WeakValueDictionary

import msgspec

from cauce.core.events import Notice
from cauce.core.incoming import Address, Incoming
from cauce.delivery.outbox import any_refused
from cauce.gateway.context import ChannelContext
from cauce.output.transcript import Page
from cauce.store.inbox import Job
from cauce.tasks import Tasks

REFUSED = "the platform refused the message. Check the room, and see the service's log."
CANCELLED = "the hook `on_message_sending` withheld the message."


class Announcer:
    """Delivers a channel's stored announcements, in order in each room. Its gateway owns it.

    They wait for no turn. Each goes through the output policy and the outbox, as an answer does.
    """

    def __init__(self, context: ChannelContext) -> None:
        self._context = context
        self._tasks = Tasks()
        self._in_order: WeakValueDictionary[Address, asyncio.Lock] = WeakValueDictionary()
        self._deliveries: dict[tuple[Address, str], asyncio.Task[str]] = {}

    @property
    def waiting(self) -> int:
        return len(self._deliveries)

    def put(self, job: Job) -> None:
        identity = job.message.address, job.message.id
        self._deliveries[identity] = task = self._tasks.spawn(self._deliver(job))
        task.add_done_callback(lambda task: self._deliveries.pop(identity))

    def delivery_of(self, message: Incoming) -> asyncio.Task[str] | None:
        """While it is on its way. It gives the reason if the message did not arrive."""
        return self._deliveries.get((message.address, message.id))

    async def close(self) -> None:
        """What has not arrived stays in the store, for the next start."""
        await self._tasks.close()

    async def _deliver(self, job: Job) -> str:
        context, address = self._context, job.message.address
        async with self._in_order.setdefault(address, asyncio.Lock()):
            await context.connected.wait()
            reply = context.reply(address, context.agents[0].name, job)
            if job.pages is None:
                reply.add(Notice(job.message.text))
                pages = await reply.seal()
                await context.db.write(context.inbox.answering(job, msgspec.json.encode(pages)))
            else:
                pages = msgspec.json.decode(job.pages, type=list[Page])
            await reply.deliver(pages)
            if pages and not any_refused(job.slots):
                await context.inbox.done(job)
                return ""
            await context.inbox.forget(job)
            return REFUSED if pages else CANCELLED
