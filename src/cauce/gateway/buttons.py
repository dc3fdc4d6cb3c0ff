"""The buttons of receipts. Unlike a prompt's, they outlast their turn, and a restart."""

import asyncio
import uuid
from collections.abc import Sequence

import msgspec

from cauce.core.channel import Choice, Press
from cauce.core.incoming import Address, Incoming
from cauce.core.race import is_race_id
from cauce.core.session import spoken
from cauce.core.state import CLOSED_THROUGH, CONTINUING, SNAPSHOTS
from cauce.core.work import Seen
from cauce.gateway.conversation import Conversation
from cauce.gateway.usage_limit import GO_ON
from cauce.store.channel_values import ChannelValues

REMEMBERED_RECEIPTS = 200
"""In each room."""


class _Posted(msgspec.Struct):
    """A receipt in a room, as it is stored."""

    message: str
    thread: str
    seen: Seen
    commands: dict[str, str]
    """By the key or the emoji that a press names."""


class ReceiptButtons:
    """Knows the receipts of one channel. Its gateway owns it."""

    def __init__(self, values: ChannelValues) -> None:
        self._values = values
        self._writing = asyncio.Lock()

    async def add(
        self, address: Address, message_id: str, seen: Seen, choices: Sequence[Choice]
    ) -> None:
        commands = {_plain(name): each.key for each in choices for name in (each.key, each.emoji)}
        async with self._writing:
            posted = await self._posted_in(address.room)
            posted.append(_Posted(message_id, address.thread, seen, commands))
            stored = msgspec.json.encode(posted[-REMEMBERED_RECEIPTS:]).decode()
            await self._values.remember(_key(address.room), stored)

    async def command_of(self, press: Press) -> Incoming | None:
        """The message that the press stands for. None if it is on no receipt's button."""
        for posted in await self._posted_in(press.room):
            if posted.message == press.message_id and _plain(press.key) in posted.commands:
                return Incoming(
                    id=f"press:{press.id or uuid.uuid4().hex}",
                    address=Address(press.room, posted.thread),
                    sender=press.sender,
                    sender_name=press.sender_name,
                    text=posted.commands[_plain(press.key)],
                    reply_to=press.message_id,
                    seen=posted.seen,
                    sent_at=press.sent_at,
                )
        return None

    async def seen_in(self, room: str) -> dict[str, Seen]:
        """By its message's id, what each receipt is about. The latest comes last."""
        return {posted.message: posted.seen for posted in await self._posted_in(room)}

    async def _posted_in(self, room: str) -> list[_Posted]:
        stored = await self._values.recall(_key(room))
        return msgspec.json.decode(stored or "[]", type=list[_Posted])


def is_outdated(seen: Seen, conversation: Conversation, command: str) -> bool:
    """Whether the command would now act on other work than the receipt was about."""
    if is_race_id(seen.turn):
        return False  # The command itself looks whether that race is still open.
    if command == GO_ON:  # Its turn may have ended before a word was said.
        return not conversation.history or conversation.history[-1].id != seen.turn
    turns = [past.id for past in spoken(conversation.history)]
    if seen.turn not in turns:
        return True
    itself_and_later = turns[turns.index(seen.turn) :]
    later = itself_and_later[1:]
    if CLOSED_THROUGH.read(conversation.state) in itself_and_later:
        return True
    if command == "undo" and not set(later) <= set(CONTINUING.read(conversation.state)):
        return True
    recorded = SNAPSHOTS.read(conversation.state)
    return any(each.has_changes for each in recorded if each.turn in later)


def _key(room: str) -> str:
    return f"receipts/{room}"


def _plain(key: str) -> str:
    """Clients differ in whether they send the mark that makes a symbol an emoji."""
    return key.replace("\ufe0f", "")
