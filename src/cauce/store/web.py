"""The web channel's messages and files. For that channel, this is the platform."""

import time
from collections.abc import Collection
from typing import Literal

import msgspec

from cauce.store.database import Database

SHOWN_MESSAGES = 2000
SHOWN_ROOMS = 500


class WebMessage(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    author: Literal["person", "agent"]
    text: str
    choices: list[tuple[str, str]] = msgspec.field(default_factory=list)
    """Key and label."""
    files: list[tuple[str, str]] = msgspec.field(default_factory=list)
    """Id and name."""


class WebStore:
    def __init__(self, db: Database, channel: str) -> None:
        self._db = db
        self._channel = channel

    async def put(self, room: str, message: WebMessage) -> None:
        await self._db.query(
            "INSERT INTO web_messages (channel, room, id, at, message) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET message = excluded.message",
            (self._channel, room, message.id, time.time(), msgspec.json.encode(message).decode()),
        )

    async def delete(self, room: str, message_id: str) -> None:
        await self._db.query(
            "DELETE FROM web_messages WHERE channel = ? AND room = ? AND id = ?",
            (self._channel, room, message_id),
        )

    async def messages(self, room: str) -> list[WebMessage]:
        rows = await self._db.query(
            "SELECT message FROM web_messages WHERE channel = ? AND room = ?"
            " ORDER BY number DESC LIMIT ?",
            (self._channel, room, SHOWN_MESSAGES),
        )
        return [msgspec.json.decode(message, type=WebMessage) for (message,) in reversed(rows)]

    async def rooms(self, leaving_out: Collection[str] = ()) -> list[tuple[str, str]]:
        """Each with the start of its first message, the most recently used first."""
        return await self._db.query(
            "SELECT room, substr(json_extract(message, '$.text'), 1, 80) FROM web_messages JOIN"
            " (SELECT min(number) AS first, max(number) AS last FROM web_messages"
            " WHERE channel = ? AND room NOT IN (SELECT value FROM json_each(?))"
            " GROUP BY room) ON number = first ORDER BY last DESC LIMIT ?",
            (self._channel, msgspec.json.encode(list(leaving_out)).decode(), SHOWN_ROOMS),
        )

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
