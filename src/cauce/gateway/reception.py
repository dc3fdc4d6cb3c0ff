"""What becomes of a message as it arrives: refused, heeded at once, or stored and queued."""

import asyncio
import logging
import time

from cauce.core.errors import StoreError
from cauce.core.incoming import Address, Incoming
from cauce.gateway import pieces
from cauce.gateway.commands import read_command
from cauce.gateway.context import ChannelContext
from cauce.gateway.intake import why_unreadable
from cauce.gateway.room import Room
from cauce.gateway.rooms import Rooms, wait_for_prompts
from cauce.gateway.speakers import Speaker
from cauce.gateway.unaddressed import Unaddressed
from cauce.store.inbox import Job

log = logging.getLogger(__name__)

_ONLY_WORDS = "⚠ An answer carries only words. Send the rest of that message again."
_AMBIGUOUS = (
    "That could be meant for several things here, so it decided nothing. "
    "Use a button, or reply to the message that you mean."
)
_STILL_WAITS = "A request further up still waits. To answer it, use a button or reply to it."


class Reception:
    """Takes one channel's messages, and hands each to its room. The `Gateway` owns it."""

    def __init__(self, context: ChannelContext, rooms: Rooms) -> None:
        self._context = context
        self._admission = context.admission
        self._rooms = rooms
        self._unaddressed = Unaddressed()

    async def receive(self, message: Incoming) -> None:
        arrived_at = time.monotonic()
        message = await self._routed(message)
        if await self._took_as_stop_or_answer(message, arrived_at):
            return
        if self._admission.admits(message.sender):
            await self._take(message)
        elif message.addressed:
            log.warning(
                "%s: ignored a message from %r. To admit them, add that id to allow_from.",
                self._context.channel.name,
                message.sender,
            )

    async def queue(self, message: Incoming) -> None:
        if job := await self.store(message):
            await self._rooms.open(message.conversation).accept(job)

    async def store(self, message: Incoming) -> Job | None:
        """None if it has been here before, or is past a limit. The room is told of the limit."""
        refusal = self._refusal(message)
        job = await self._context.inbox.add(message, done=bool(refusal))
        if job is None:
            return None
        if refusal:
            self._rooms.open(message.conversation).remark(f"⚠ {refusal}")
            return None
        self._admission.count(message)
        return job

    async def revise(self, room: str, message_id: str, revision: pieces.Revision) -> None:
        self._unaddressed.revise(room, message_id, revision)
        for each in self._rooms.threads_of(room):
            await each.revise(message_id, revision)

    async def _take(self, message: Incoming) -> None:
        """Anything but a command may be a piece of what its sender sent last."""
        command, _ = read_command(message)
        if command:
            self._unaddressed.note_command(message)
            if message.addressed:
                await self.queue(message)
            return
        for piece in self._unaddressed.for_the_bot(message):
            if not await self._gather(piece):
                await self.queue(piece)

    async def _gather(self, piece: Incoming) -> bool:
        """Of a long reply to a firing, only the first piece may be marked as a reply."""
        for room in [self._rooms.get(piece.conversation), *self._firings_beside(piece)]:
            if room and await room.gather(piece):
                return True
        return False

    async def _routed(self, message: Incoming) -> Incoming:
        sender = message.sender
        if self._admission.admits(sender) or self._context.settings.is_approver(sender):
            return await self._context.firings.routed(message)
        return message

    def _firings_beside(self, message: Incoming) -> list[Room]:
        """Those at its place, unless it is meant for one conversation in particular."""
        if message.home or message.chosen_reply_to:
            return []
        return self._rooms.firings_at(message.address)

    async def _took_as_stop_or_answer(self, message: Incoming, arrived_at: float) -> bool:
        """`stop` and the answers to prompts pass the queue. One that comes again does nothing."""
        command, _ = read_command(message)
        if command:
            return command.name == "stop" and await self._took_as_stop(message)
        if not (message.home or message.chosen_reply_to):
            return await self._took_as_bare_answer(message, arrived_at)
        if not (room := self._rooms.get(message.conversation)):
            return False
        await wait_for_prompts([room], message.sender)
        return await self._took_as_answer(room, message, arrived_at)

    async def _took_as_stop(self, message: Incoming) -> bool:
        """It stops the turn of its own conversation, or else every firing at its place."""
        own = self._rooms.get(message.conversation)
        rooms = [own] if own and own.stoppable else self._firings_beside(message)
        rooms = [room for room in rooms if room.stoppable]
        if not (rooms and self._admission.admits(message.sender)):
            return False
        if await self._is_new(message):
            await asyncio.gather(*(room.stop() for room in rooms))
        return True

    async def _took_as_bare_answer(self, message: Incoming, arrived_at: float) -> bool:
        """A “yes” that is no reply answers a request only if it can be meant for nothing else."""
        await wait_for_prompts(self._rooms.at(message.address), message.sender)
        # Rooms may have opened or closed during the wait.
        own, rooms = self._rooms.get(message.address), self._rooms.at(message.address)
        for room in rooms:
            if not (room.approvals and room.approvals.is_answered_by(message)):
                continue
            spoken_over_by = self._spoken_over_by(room, message.address)
            if not spoken_over_by and sum(each.is_asking for each in rooms) <= 1:
                return await self._took_as_answer(room, message, arrived_at)
            if message.address in spoken_over_by and not (own and own.is_asking):
                self._rooms.open(message.address).remark(_STILL_WAITS)
                return False  # The person's own agent has spoken since, so it is for that.
            if await self._is_new(message):
                self._rooms.open(message.address).remark(_AMBIGUOUS)
            return True
        return own is not None and await self._took_as_answer(own, message, arrived_at)

    def _spoken_over_by(self, room: Room, place: Address) -> set[Speaker]:
        """Who else has written at the place since the room's prompt, or is writing now."""
        speakers = self._context.speakers.writing_at(place) - {room.address}
        if room.approvals:
            speakers |= room.approvals.spoken_over_by
        return speakers

    async def _took_as_answer(self, room: Room, message: Incoming, arrived_at: float) -> bool:
        approvals = room.approvals
        if not (approvals and (heard := approvals.hear(message, arrived_at))):
            return False
        if not await self._is_new(message):
            return True
        if heard.verdict:
            name = message.shown_as or message.sender_name
            approvals.answer(heard.prompt_id, heard.verdict, message.sender, name)
            if message.attachments or message.forwards:
                room.remark(_ONLY_WORDS)
        else:
            room.remark(heard.hint)
        return True

    async def _is_new(self, message: Incoming) -> bool:
        try:
            return await self._context.inbox.add(message, done=True) is not None
        except StoreError:  # A broken store must not keep a person from stopping a turn.
            command, _ = read_command(message)
            return command is not None

    def _refusal(self, message: Incoming) -> str | None:
        room = self._rooms.get(message.conversation)
        past_a_limit = self._admission.refusal(message, room.waiting if room else 0)
        return past_a_limit or why_unreadable(self._context, message)
