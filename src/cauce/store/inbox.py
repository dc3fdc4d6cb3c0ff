"""Incoming messages, and the outbox of each one's reply.

A message is `queued`, then `started` once its turn has begun, `answered` once the whole reply is
known and stored, and `done` once the reply is delivered. Of a done one, only the id is kept.
"""

import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import json

from cauce.core.channel import Incoming
from cauce.store.database import Database

REMEMBERED_SECS = 7 * 24 * 3600
"""Longer than any platform takes to deliver a message again."""


@dataclass
class Job:
    number: int
    message: Incoming
    tries: int = 0
    turn: str | None = None
    pages: bytes | None = None
    slots: list[bytes] = field(default_factory=list)
    stopped: bool = False


class StoredInbox:
    def __init__(self, db: Database, channel: str) -> None:
        self._db = db
        self._channel = channel

    async def add(self, message: Incoming, done: bool = False) -> Job | None:
        """None if it has been here before."""
        rows = await self._db.query(
            "INSERT INTO inbox (channel, room, id, received, message) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING RETURNING number",
            (
                *(self._channel, message.address.room, message.id, time.time()),
                None if done else json.encode(message),
            ),
        )
        return Job(rows[0][0], message) if rows else None

    async def unfinished(self) -> list[Job]:
        def read(db: sqlite3.Connection) -> list[Job]:
            rows = db.execute(
                "SELECT number, message, tries, turn, pages FROM inbox"
                " WHERE channel = ? AND message IS NOT NULL ORDER BY number",
                (self._channel,),
            ).fetchall()
            jobs = [Job(n, json.decode(m, type=Incoming), *rest) for n, m, *rest in rows]
            for job in jobs:
                slots = "SELECT slot FROM outbox WHERE job = ? ORDER BY place"
                job.slots = [slot for (slot,) in db.execute(slots, (job.number,))]
            return jobs

        return await self._db.transact(read)

    def starting(self, job: Job, turn: str) -> Callable[[sqlite3.Connection], object]:
        job.tries, job.turn = job.tries + 1, turn
        change = "UPDATE inbox SET tries = ?, turn = ? WHERE number = ?"
        return lambda db: db.execute(change, (job.tries, turn, job.number))

    def answering(self, job: Job, pages: bytes) -> Callable[[sqlite3.Connection], object]:
        change = "UPDATE inbox SET pages = ? WHERE number = ?"
        return lambda db: db.execute(change, (pages, job.number))

    async def save_slot(self, job: Job, place: int, slot: bytes | None) -> None:
        if slot is None:
            await self._db.query(
                "DELETE FROM outbox WHERE job = ? AND place = ?", (job.number, place)
            )
        else:
            await self._db.query("REPLACE INTO outbox VALUES (?, ?, ?)", (job.number, place, slot))

    async def done(self, job: Job) -> None:
        def change(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM outbox WHERE job = ?", (job.number,))
            db.execute(
                "UPDATE inbox SET message = NULL, pages = NULL WHERE number = ?", (job.number,)
            )
            db.execute(
                "DELETE FROM inbox WHERE received < ? AND message IS NULL",
                (time.time() - REMEMBERED_SECS,),
            )

        await self._db.transact(change)
