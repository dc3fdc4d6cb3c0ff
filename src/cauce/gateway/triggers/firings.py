"""A firing: one turn that a trigger starts, in a conversation of its own.

Its message goes through the inbox as a person's does. Its conversation lives at an `Address` with
a `firing`, so it has a `Room` of its own beside the person's, and posts to the same place.
"""

import asyncio
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from msgspec.structs import replace

from cauce.core.incoming import Address, Firing, Incoming
from cauce.delivery.outbox import any_refused
from cauce.gateway.triggers.submissions import Submit, Trigger, submitted
from cauce.store.conversations import Conversations
from cauce.store.database import Change, Database
from cauce.store.firings import Outcome, StoredFirings
from cauce.store.inbox import Job, StoredInbox

AT_ONCE = 3
"""How many firings of one trigger run at a time. The others wait."""
MAX_UNANSWERED = 50
"""With so many running or waiting, a webhook or `cauce send` starts no more."""
_LOOK_AGAIN_SECS = 0.5


class Firings:
    """Starts the firings of one channel, and knows their messages again. Its gateway owns it."""

    def __init__(self, db: Database, channel: str, inbox: StoredInbox, submit: Submit) -> None:
        self.stored = StoredFirings(db, channel)
        self.on_end: Callable[[str], None] = lambda origin: None
        self.with_tasks: Callable[[], list[Address]] = list
        """Gives those whose background tasks are still running."""
        self._db = db
        self._inbox = inbox
        self._submit = submit
        self._slots: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(AT_ONCE)
        )
        self._running: list[Incoming] = []

    async def fire(
        self, trigger: Trigger, key: str, firing: Firing, also: Change | None = None
    ) -> bool:
        """Store it, in one write with `also`. False if the trigger has fired for `key` before."""
        home = replace(trigger.address, firing=f"{trigger.origin} {uuid.uuid4().hex}")
        message = submitted(trigger.address, trigger.prompt, trigger.origin, key)
        changes = [self.stored.adding(home, trigger.origin, trigger.agent)]
        if also:
            changes.append(also)
        return await self._submit(replace(message, firing=firing, home=home), changes)

    async def has_fired(self, trigger: Trigger, key: str) -> bool:
        return await self._inbox.has(submitted(trigger.address, "", trigger.origin, key))

    @asynccontextmanager
    async def slot_for(self, message: Incoming) -> AsyncIterator[None]:
        """Waits until the firing may run."""
        async with self._slots[message.origin]:
            while self.count_with_tasks(message.origin) >= AT_ONCE:
                await asyncio.sleep(_LOOK_AGAIN_SECS)
            self._running.append(message)
            try:
                yield
            finally:
                self._running.remove(message)

    def running_at(self, place: Address) -> list[str]:
        """The origins of those that run there."""
        homes = dict.fromkeys([*(each.conversation for each in self._running), *self.with_tasks()])
        return [home.trigger for home in homes if home.place == place]

    def count_with_tasks(self, origin: str) -> int:
        return sum(home.trigger == origin for home in self.with_tasks())

    async def done(self, job: Job, was_stopped: bool) -> None:
        """Its answer is delivered. Takes it out of the inbox, and stores how it ended."""
        message, outcome = job.message, await self._outcome(job, was_stopped)
        ending = self.stored.ending(message.conversation.firing, message.origin, outcome)
        await self._inbox.done(job, ending)
        self.on_end(message.origin)

    async def routed(self, message: Incoming) -> Incoming:
        """With its `home`, if it replies to a firing's message, or is in a thread below one."""
        for parent in filter(None, [message.chosen_reply_to, message.address.thread]):
            if home := await self.stored.home_of(message.address.room, parent):
                return replace(message, home=home)
        return message

    async def _outcome(self, job: Job, was_stopped: bool) -> Outcome:
        """From what is stored, since the turn may have ended before a restart."""
        await self._db.flushed()
        final = await Conversations(self._db).final_of(job.turn) if job.turn else None
        if final is None:
            return "stopped" if was_stopped else "failed"
        if final.finish_reason == "cancelled":
            return "stopped"
        if final.finish_reason != "stop" or any_refused(job.slots):
            return "failed"
        return "answered" if job.slots else "quiet"
