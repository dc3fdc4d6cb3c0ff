"""The rooms of one channel that have something to do, each with the task that runs it."""

import asyncio
import contextvars
import logging
from collections.abc import Iterator

from cauce.core.incoming import Address
from cauce.gateway.context import ChannelContext
from cauce.gateway.room import Room
from cauce.gateway.speakers import Speaker
from cauce.store.inbox import Job

log = logging.getLogger(__name__)

_CANCEL_AGAIN_SECS = 5.0


class Rooms:
    """Opens a room when it is needed, and forgets it when it ends. The `Gateway` owns it."""

    def __init__(self, context: ChannelContext) -> None:
        self._context = context
        context.speakers.on_spoken = self._note_spoken
        context.firings.with_tasks = self._firings_with_tasks
        self._by_address: dict[Address, Room] = {}
        self._of_firings: set[Room] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def __iter__(self) -> Iterator[Room]:
        """Over a copy, since rooms open and end meanwhile."""
        return iter(list(self._by_address.values()))

    def __len__(self) -> int:
        return len(self._by_address)

    def get(self, address: Address) -> Room | None:
        return self._by_address.get(address)

    def threads_of(self, room: str) -> list[Room]:
        return [each for each in self if each.address.room == room]

    def firings_at(self, place: Address) -> list[Room]:
        return [room for room in self._of_firings if room.place == place]

    def at(self, place: Address) -> list[Room]:
        """The people's own room if it is open, and then those of the firings there."""
        return [room for room in [self.get(place), *self.firings_at(place)] if room]

    def open(self, address: Address) -> Room:
        if address not in self._by_address:
            self._by_address[address] = room = Room(self._context, address)
            if address.firing:
                self._of_firings.add(room)
            task = asyncio.create_task(self._run(room), context=contextvars.Context())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return self._by_address[address]

    def put(self, job: Job) -> None:
        self.open(job.message.conversation).put(job)

    async def close(self) -> None:
        while self._tasks:  # A library may swallow a cancellation.
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=_CANCEL_AGAIN_SECS)

    def _firings_with_tasks(self) -> list[Address]:
        return [room.address for room in self._of_firings if room.follow_ups.background.running]

    def _note_spoken(self, speaker: Speaker, place: Address) -> None:
        for room in self.at(place):
            if room.address != speaker and room.approvals:
                room.approvals.note_spoken_over(speaker)

    async def _run(self, room: Room) -> None:
        try:
            await room.run()
        except Exception:
            log.exception("%s: the room %s failed", self._context.channel.name, room.address.room)
        finally:
            del self._by_address[room.address]
            self._of_firings.discard(room)


async def wait_for_prompts(rooms: list[Room], sender: str) -> None:
    """Wait briefly for the platform to confirm the prompts that the sender may already see.

    Call it once for an answer, before judging it. During a second wait, a prompt could open that
    the checks so far have not seen.
    """
    approvals = [room.approvals for room in rooms if room.approvals]
    unconfirmed = [each for each in approvals if each.is_unconfirmed_for(sender)]
    await asyncio.gather(*(each.wait_for_confirmation() for each in unconfirmed))
