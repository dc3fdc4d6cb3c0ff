"""The web channel's messages and files. For that channel, this is the platform."""

import time
from collections.abc import Collection
from typing import Literal

import msgspec

from cauce.core.incoming import Address
from cauce.store.choices import Choices
from cauce.store.database import Change, Database, statement

SHOWN_MESSAGES = 2000
SHOWN_ROOMS = 500
_TITLE_CHARS = 80


class WebMessage(msgspec.Struct, frozen=True, omit_defaults=True):
    """One message as the page shows it. It is stored as JSON."""

    id: str
    author: Literal["person", "agent"]
    text: str
    choices: list[tuple[str, str]] = msgspec.field(default_factory=list)
    """Key and label."""
    files: list[tuple[str, str]] = msgspec.field(default_factory=list)
    """Id and name."""
    needs_replies: bool = False


class WebStore:
    """The history of one web channel, which owns it.

    On a full disk, messages are held and are read as if they were stored. Files are refused.
    """

    def __init__(self, db: Database, channel: str) -> None:
        self._db = db
        self._channel = channel
        self._held: dict[str, dict[str, WebMessage | None]] = {}
        """By room and id, what was written since the store last worked. None is a deletion."""

    async def chosen_agent(self, room: str) -> str:
        """Empty if `/agent` has chosen none there."""
        return await Choices(self._db, self._channel, Address(room)).agent()

    async def put(self, room: str, message: WebMessage) -> None:
        upsert = statement(
            "INSERT INTO web_messages (channel, room, id, at, message) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET message = excluded.message",
            *(self._channel, room, message.id, time.time(), msgspec.json.encode(message).decode()),
        )
        await self._write(upsert, room, message.id, message)

    async def delete(self, room: str, message_id: str) -> None:
        sql = "DELETE FROM web_messages WHERE channel = ? AND room = ? AND id = ?"
        await self._write(statement(sql, self._channel, room, message_id), room, message_id, None)

    async def messages(self, room: str) -> list[WebMessage]:
        held = self._still_held().get(room, {})
        rows = await self._db.query(
            "SELECT message FROM web_messages WHERE channel = ? AND room = ?"
            " ORDER BY number DESC LIMIT ?",
            (self._channel, room, SHOWN_MESSAGES),
        )
        stored = [msgspec.json.decode(message, type=WebMessage) for (message,) in reversed(rows)]
        latest = {message.id: message for message in stored} | held
        return [message for message in latest.values() if message]

    async def rooms(self, leaving_out: Collection[str] = ()) -> list[tuple[str, str]]:
        """Each with the start of its first message, the most recently used first.

        One that a trigger has begun goes by the name that the trigger gives it.
        """
        held = self._still_held()
        left_out = msgspec.json.encode(list(leaving_out)).decode()
        stored = await self._db.query(
            "SELECT room, iif(json_extract(message, '$.author') = 'agent', room,"
            " substr(json_extract(message, '$.text'), 1, ?)) FROM web_messages JOIN"
            " (SELECT min(number) AS first, max(number) AS last FROM web_messages"
            " WHERE channel = ? AND room NOT IN (SELECT value FROM json_each(?))"
            " GROUP BY room) ON number = first ORDER BY last DESC LIMIT ?",
            (_TITLE_CHARS, self._channel, left_out, SHOWN_ROOMS),
        )
        titles = dict(stored)
        recent = {}
        for room, messages in reversed(held.items()):
            first = next(filter(None, messages.values()), None)
            if first and room not in leaving_out:
                title = room if first.author == "agent" else first.text[:_TITLE_CHARS]
                recent[room] = titles.get(room, title)
        return list((recent | titles).items())

    async def put_file(self, room: str, file_id: str, data: bytes) -> None:
        await self._db.query(
            "INSERT OR IGNORE INTO web_files VALUES (?, ?, ?, ?)",
            (file_id, self._channel, room, data),
        )

    async def file(self, file_id: str) -> bytes | None:
        rows = await self._db.query(
            "SELECT data FROM web_files WHERE id = ? AND channel = ?", (file_id, self._channel)
        )
        return bytes(rows[0][0]) if rows else None

    async def _write(
        self, change: Change, room: str, message_id: str, message: WebMessage | None
    ) -> None:
        # A held write that is replaced goes to the back. The first one sets the message's place
        # in the room, so only its later edits replace each other.
        first = ("web_messages", self._channel, room, message_id)
        await self._db.write(change, (*first, "edit") if self._db.holds(first) else first)
        held = self._still_held()
        if self._db.failure:
            held[room] = held.pop(room, {})  # The most recently used room goes last.
            held[room][message_id] = message

    def _still_held(self) -> dict[str, dict[str, WebMessage | None]]:
        if not self._db.failure:
            self._held = {}
        return self._held
