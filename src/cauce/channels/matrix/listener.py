"""The sync loop: each room's new events, in order and with no gap.

nio keeps the rooms' state and the keys. The events are read from the homeserver's own JSON,
because in nio's objects a decrypted payload cannot be told from what the homeserver vouches for.
"""

import asyncio
import logging
from collections import deque
from typing import Literal

from cauce.channels.matrix import keys, reading, sync
from cauce.channels.matrix.account import Account
from cauce.channels.matrix.event import Event
from cauce.channels.matrix.history import History
from cauce.channels.matrix.missing_keys import MissingKeys
from cauce.channels.matrix.reader import Reader
from cauce.channels.matrix.rooms import Rooms
from cauce.channels.matrix.sender import Sender
from cauce.channels.matrix.sync import POLL_SECS, events_in
from cauce.channels.matrix.timeline import Timeline
from cauce.channels.matrix.verification import Verifications
from cauce.core import wire
from cauce.core.channel import Inbox
from cauce.core.incoming import Address, Incoming
from cauce.core.wire import Json

log = logging.getLogger(__name__)

_HEAD_START_SECS = 0.005
"""For a new message to reach its model, before the cursor and the next sync take their time."""


class Listener:
    """Feeds the inbox from `/sync`. The channel owns it, and keeps it across reconnections."""

    def __init__(self, account: Account, rooms: Rooms, sender: Sender, inbox: Inbox) -> None:
        self._account = account
        self._rooms = rooms
        self._inbox = inbox
        self._history = History(account)
        self._missing_keys = MissingKeys(self._history)
        self._verifications = Verifications(account, sender, self._history, inbox)
        self._timeline = Timeline()
        self.reader = Reader(account, rooms, self._history, inbox)
        self.deleted: deque[str] = deque(maxlen=1000)

    async def run(self) -> None:
        await self._account.log_in(self._inbox)
        await self._rooms.load(self._inbox)
        since = stored = await self._inbox.recall("since")
        news = await sync.with_full_state(self._account, since)
        await keys.cross_sign(self._account)
        self._account.knows_its_rooms = True
        while True:
            await self._read(news, since)
            await asyncio.sleep(_HEAD_START_SECS)
            since = wire.text(news, "next_batch")
            # An event that waits for its key is only in memory. A restart must read it again.
            if since != stored and self._missing_keys.secs_left is None:
                await self._inbox.remember("since", stored := since)
            # Stored messages run from here on, so what has changed them must have been read.
            if not self._missing_keys.holds_an_edit:
                self._inbox.ready()
            wait = self._missing_keys.secs_left
            news = await sync.await_news(self._account, since, POLL_SECS if wait is None else wait)

    def came_after(self, message: Incoming, event_id: str) -> bool:
        return self._timeline.follows(message.address.room, message.id, event_id)

    async def _read(self, news: Json, since: str | None) -> None:
        rooms = wire.table(news, "rooms")
        for envelope in events_in(news, "to_device"):
            await self._verifications.take_from_device(envelope)
        for room_id, room in wire.table(rooms, "invite").items():
            await self._rooms.answer_invitation(
                room_id, events_in(room, "invite_state"), self._inbox
            )
        events: list[Event] = []
        for room_id, room in wire.table(rooms, "join").items():
            events += await self._new_events(room_id, room, since)
        for event in events:
            self._timeline.add(self._rooms.first_id(event.room_id), event.id, event.sent_at_ms)
            if event.redacts:
                self.deleted.append(event.redacts)
            if event.is_state_of("m.room.tombstone", ""):
                await self._rooms.follow_upgrade(event, self._inbox)
        events = self._missing_keys.sift([event for event in events if self._is_of_use(event)])
        await self.reader.hand_over(events)
        for event in events:
            await self._verifications.take_from_room(event)
        for room_id, room in wire.table(rooms, "join").items():
            self._notice_typing(room_id, room)

    async def _new_events(self, room_id: str, room: Json, since: str | None) -> list[Event]:
        timeline = wire.table(room, "timeline")
        events = [Event.from_envelope(room_id, each) for each in events_in(room, "timeline")]
        if since is None:
            self._pass_over(events, "the first start")
            return []
        if timeline.get("limited"):
            gap = await self._history.gap(room_id, wire.text(timeline, "prev_batch"), since)
            events = [*gap, *events]
        self._rooms.just_joined.discard(room_id)
        steps = [self._membership_step(event) for event in events]
        is_replacement = False
        if "accepted" in steps or "entered" in steps:
            is_replacement = await self._rooms.link_to_predecessor(room_id, self._inbox)
        # A room that was just joined comes with history. What followed the invitation is ours,
        # and so is all of a room to which the bot has followed an upgrade.
        for index in reversed(range(len(events))):
            if steps[index] == "invited" or (steps[index] == "entered" and not is_replacement):
                self._pass_over(events[:index], "the invitation")
                return events[index + 1 :]
        return events

    def _membership_step(self, event: Event) -> Literal["invited", "accepted", "entered", None]:
        """The bot has `entered` if it joined with no invitation."""
        if not event.is_state_of("m.room.member", self._account.client.user_id):
            return None
        before = wire.table(event.unsigned, "prev_content").get("membership")
        now = event.content.get("membership")
        if now == "invite":
            return "invited"
        if now != "join" or before == "join":
            return None
        return "accepted" if before == "invite" else "entered"

    def _pass_over(self, events: list[Event], moment: str) -> None:
        if old := [
            each for each in events if self._inbox.admits(each.sender) and reading.read(each)
        ]:
            log.info("%r: messages from before %s are not answered", old[0].room_id, moment)

    def _is_of_use(self, event: Event) -> bool:
        """Only an admitted person's event is worth a wait for its key, and a notice."""
        if event.sender == self._account.client.user_id:
            return False
        return self._inbox.admits(event.sender) or not self._history.decrypt(event).lacks_key

    def _notice_typing(self, room_id: str, room: Json) -> None:
        if self._account.client.rooms[room_id].member_count > 2:
            return
        for notice in events_in(room, "ephemeral"):
            for sender in wire.table(notice, "content").get("user_ids", ()):
                self._inbox.stirring(Address(self._rooms.first_id(room_id)), sender)
