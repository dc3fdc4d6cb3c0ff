"""A room's new events as calls to the inbox: messages, edits, deletions and reactions."""

import math
from collections import OrderedDict, defaultdict, deque
from typing import Literal

import nio

from cauce.channels.matrix import members, reading
from cauce.channels.matrix.account import Account
from cauce.channels.matrix.event import Event
from cauce.channels.matrix.history import History
from cauce.channels.matrix.rooms import Rooms
from cauce.channels.unreadable import skipped_if_unreadable
from cauce.core import wire
from cauce.core.channel import Inbox, Press
from cauce.core.incoming import Address, Edit, Incoming, Quote

_KEPT_IDS = 1000


class Reader:
    """Puts decrypted events in the inbox's terms. The `Listener` owns it."""

    def __init__(self, account: Account, rooms: Rooms, history: History, inbox: Inbox) -> None:
        self._account = account
        self._rooms = rooms
        self._history = history
        self._inbox = inbox
        self._originals: OrderedDict[str, str] = OrderedDict()
        """What each recent edit replaced, by the edit's id."""
        self._keys_missed: deque[str] = deque(maxlen=_KEPT_IDS)

    async def hand_over(self, events: list[Event]) -> None:
        """Changes go first, so that no message starts in a form that its sender has taken back."""
        await self._load_members(events)
        deleted = {event.redacts for event in events if event.redacts}
        kept = [event for event in events if deleted.isdisjoint([event.id, event.replaces])]
        edits = {(each.replaces, each.sender): each for each in kept if _is_edit(each)}
        for event in events:
            if event.redacts:
                await self._delete(event.room_id, event.redacts)
        for edit in edits.values():
            with skipped_if_unreadable("Matrix"):
                await self._edit(edit)
        for event in kept:
            with skipped_if_unreadable("Matrix"):
                await self._take(event, edits.get((event.id, event.sender)))

    async def thread_before(self, message: Incoming) -> list[Quote]:
        room_id = self._rooms.current_id(message.address.room)
        sent_at_ms = round(message.sent_at * 1000) if message.sent_at else math.inf
        events = await self._history.thread(room_id, message.address.thread, message.id, sent_at_ms)
        return [quote for event in events if (quote := self._quote("thread", event))]

    async def _load_members(self, events: list[Event]) -> None:
        senders: defaultdict[str, set[str]] = defaultdict(set)
        for event in events:
            if not event.is_state:
                senders[event.room_id].add(event.sender)
        for room_id, in_room in senders.items():
            await members.load_if_unknown(self._account, self._room(room_id), in_room)

    async def _take(self, event: Event, edit: Event | None) -> None:
        if event.type == "m.reaction":
            await self._press(event)
        elif edit and event.is_edited_by(edit):
            await self._receive(event.edited(edit))
        else:
            await self._receive(event)

    async def _delete(self, room_id: str, event_id: str) -> None:
        await self._inbox.delete(self._rooms.first_id(room_id), event_id)
        # Deleting an edit brings back the version before it.
        original_id = self._originals.get(event_id)
        if original_id and (restored := await self._history.latest(room_id, original_id)):
            await self._change(restored)

    async def _edit(self, edit: Event) -> None:
        self._originals[edit.id] = edit.replaces
        if len(self._originals) > _KEPT_IDS:
            self._originals.popitem(last=False)
        # The original is not fetched. The inbox knows whether it has it, and from whom.
        original = Event(edit.room_id, edit.envelope | {"event_id": edit.replaces}, edit.type, {})
        await self._change(original.edited(edit))

    async def _change(self, event: Event) -> None:
        if said := reading.read(event):
            room, (text, _) = self._rooms.first_id(event.room_id), self._own_words(event, said)
            await self._inbox.edit(Edit(room, event.id, event.sender, text, said.attachments))

    async def _press(self, event: Event) -> None:
        room, relation = self._rooms.first_id(event.room_id), event.relation
        target, emoji = wire.text(relation, "event_id"), wire.text(relation, "key")
        sent_at = event.sent_at_ms / 1000
        await self._inbox.press(
            Press(room, event.sender, target, emoji, id=event.id, sent_at=sent_at)
        )

    async def _receive(self, event: Event) -> None:
        if reading.is_notice(event) or not (said := reading.read(event)):
            return
        room = self._room(event.room_id)
        text, mentioned = self._own_words(event, said)
        parent, quotes, unread = None, [], said.unread
        if event.follows and self._inbox.admits(event.sender):
            parent = await self._history.latest(event.room_id, event.follows)
            if event.replies_to:
                if parent and not parent.lacks_key and (quote := self._quote("reply", parent)):
                    quotes.append(quote)
                else:
                    unread = [*unread, "the message that it replies to"]
        follows_the_bot = parent is not None and parent.sender == room.own_user_id
        aimed = mentioned or members.is_pair(room) or (follows_the_bot and bool(event.replies_to))
        overheard = not aimed and (follows_the_bot or self._is_first_without_its_key(event))
        is_current = self._rooms.current_id(event.room_id) == event.room_id
        message = Incoming(
            id=event.id,
            address=Address(self._rooms.first_id(event.room_id), event.thread),
            sender=event.sender,
            text=text,
            addressed=aimed or overheard,
            overheard=overheard,
            sender_name=room.user_name(event.sender) or event.sender,
            reply_to=event.replies_to,
            attachments=said.attachments,
            quotes=quotes,
            unread=unread,
            # An event holds one file, and nothing marks the last of several.
            more_may_follow=said.is_captioned_file,
            sent_at=event.sent_at_ms / 1000,
            private=is_current and members.is_private(room, event.sender),
        )
        await self._inbox.receive(message)

    def _is_first_without_its_key(self, event: Event) -> bool:
        """In a group, nobody can tell whom it is for. Its sender hears of it once for each key."""
        key_id = wire.text(event.content, "session_id")
        if not event.lacks_key or key_id in self._keys_missed:
            return False
        self._keys_missed.append(key_id)
        return True

    def _own_words(self, event: Event, said: reading.Reading) -> tuple[str, bool]:
        room = self._room(event.room_id)
        name = room.user_name(room.own_user_id) or ""
        return reading.without_mention(said.text, event.content, room.own_user_id, name)

    def _quote(self, kind: Literal["reply", "thread"], event: Event) -> Quote | None:
        if not (said := reading.read(event)):
            return None
        room = self._room(event.room_id)
        gaps = [f"[Not read: {what}]" for what in said.unread]
        return Quote(
            kind=kind,
            text="\n".join([said.text, *gaps]).strip(),
            id=event.id,
            sender=event.sender,
            sender_name=room.user_name(event.sender) or event.sender,
            own=event.sender == room.own_user_id,
            attachments=said.attachments,
        )

    def _room(self, room_id: str) -> nio.MatrixRoom:
        """A new login knows no room until its first sync."""
        client = self._account.client
        return client.rooms.get(room_id) or nio.MatrixRoom(room_id, client.user_id)


def _is_edit(event: Event) -> bool:
    has_new_content = bool(wire.table(event.content, "m.new_content"))
    return bool(event.replaces) and has_new_content and not event.is_state
