"""The web channel's messages and files. For that channel, this is the platform."""

import re
import sqlite3
import time
from collections.abc import Collection
from typing import Literal

import msgspec

from cauce.core.channel import Form
from cauce.core.overview import RoomSummary
from cauce.store.database import Change, Database, as_json, statement

SHOWN_MESSAGES = 2000
SHOWN_ROOMS = 500
OPENING_CHARS = 500

_ROOMS = """
    SELECT room, title, unread, last_at,
        json_extract(message, '$.author'), substr(json_extract(message, '$.text'), 1, ?)
    FROM (
        SELECT min(number) AS first, max(number) AS last FROM web_messages
        WHERE channel = ? AND {which}
        GROUP BY room ORDER BY last DESC LIMIT ?
    )
    JOIN web_messages ON number = first
    JOIN (SELECT number AS last, at AS last_at FROM web_messages) USING (last)
    LEFT JOIN web_rooms USING (channel, room)
    ORDER BY last DESC
"""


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
    form: Form = ""


class WebStore:
    """The history of one web channel, which owns it.

    On a full disk, messages are held and are read as if they were stored. Files are refused.
    """

    def __init__(self, db: Database, channel: str) -> None:
        self._db = db
        self._channel = channel
        self._held: dict[str, dict[str, WebMessage | None]] = {}
        """By room and id, what was written since the store last worked. None is a deletion."""

    async def put(self, room: str, message: WebMessage) -> None:
        upsert = statement(
            "INSERT INTO web_messages (channel, room, id, at, message) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET message = excluded.message",
            *(self._channel, room, message.id, time.time(), as_json(message)),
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

    async def times(self, room: str) -> dict[str, float]:
        """By id, when each message was first written."""
        sql = "SELECT id, at FROM web_messages WHERE channel = ? AND room = ?"
        return dict(await self._db.query(sql, (self._channel, room)))

    async def has_room(self, room: str) -> bool:
        sql = "SELECT 1 FROM web_messages WHERE channel = ? AND room = ? LIMIT 1"
        return room in self._still_held() or bool(await self._db.query(sql, (self._channel, room)))

    async def rooms(self, leaving_out: Collection[str] = (), only: str = "") -> list[RoomSummary]:
        """The most recently used first. One that a trigger has begun is named as its room is."""
        held = self._still_held()
        if only:
            which, value = "room = ?", only
            held = {only: held[only]} if only in held else {}
        else:
            which = "room NOT IN (SELECT value FROM json_each(?))"
            value = as_json(list(leaving_out))
        values = (OPENING_CHARS, self._channel, value, SHOWN_ROOMS)
        rows = await self._db.query(_ROOMS.format(which=which), values)
        stored = {}
        for room, title, unread, at, author, opening in rows:
            name = title or (room if author == "agent" else "")
            stored[room] = RoomSummary(room, name, opening, at, bool(unread))
        recent = {}
        for room, messages in reversed(held.items()):
            first = next(filter(None, messages.values()), None)
            if first and room not in leaving_out:
                name = room if first.author == "agent" else ""
                recent[room] = RoomSummary(room, name, first.text[:OPENING_CHARS], time.time())
        return list((recent | stored).values())

    async def outside_version(self) -> int:
        """It changes whenever another process has written to the store."""
        return int((await self._db.query("PRAGMA data_version"))[0][0])

    async def rename(self, room: str, title: str) -> None:
        await self._db.query(
            "INSERT INTO web_rooms (channel, room, title) VALUES (?, ?, ?)"
            " ON CONFLICT DO UPDATE SET title = excluded.title",
            (self._channel, room, title),
        )

    async def mark(self, room: str, is_unread: bool) -> None:
        upsert = statement(
            "INSERT INTO web_rooms (channel, room, unread) VALUES (?, ?, ?)"
            " ON CONFLICT DO UPDATE SET unread = excluded.unread",
            *(self._channel, room, is_unread),
        )
        await self._db.write(upsert, ("web_rooms", self._channel, room))

    async def forget(self, room: str) -> None:
        def change(db: sqlite3.Connection) -> None:
            for table in ("web_messages", "web_files", "web_rooms"):
                sql = f"DELETE FROM {table} WHERE channel = ? AND room = ?"
                db.execute(sql, (self._channel, room))

        await self._db.transact(change)

    async def latest_with(self, pattern: re.Pattern[str], room: str) -> WebMessage | None:
        """It searches one room, so that other work on the store need not wait long."""
        sql = (
            "SELECT json_extract(message, '$.text'), message FROM web_messages"
            " WHERE channel = ? AND room = ? ORDER BY number DESC"
        )

        def find(db: sqlite3.Connection) -> WebMessage | None:
            for text, message in db.execute(sql, (self._channel, room)):
                if pattern.search(text):
                    return msgspec.json.decode(message, type=WebMessage)
            return None

        return await self._db.transact(find)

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
