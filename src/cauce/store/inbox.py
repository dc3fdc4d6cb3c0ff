"""Incoming messages, and the outbox of each one's reply.

A message is `queued`, then `started` once its turn has begun, `answered` once the whole reply is
known and stored, and `done` once the reply is delivered. Of a done one, only ids are kept.
"""

import asyncio
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import json

from cauce.core.errors import StoreUnavailable
from cauce.core.incoming import Address, Incoming
from cauce.store.database import Change, Database, as_json, statement

REMEMBERED_SECS = 7 * 24 * 3600
"""Longer than any platform takes to deliver a message again."""

_THE_MESSAGE = "channel = ? AND room = ? AND id = ?"
_ADD = (
    "INSERT OR IGNORE INTO inbox (channel, room, id, thread, received, message)"
    " VALUES (?, ?, ?, ?, ?, ?)"
)


@dataclass
class Job:
    """A message that is still to be answered, and how far its answer has come."""

    message: Incoming
    tries: int = 0
    turn: str | None = None
    pages: bytes | None = None
    """The whole reply, if an earlier process got so far."""
    slots: list[bytes] = field(default_factory=list)
    """The outbox: a record of each message of the reply."""


class StoredInbox:
    """The jobs of one channel. Its gateway owns it."""

    def __init__(self, db: Database, channel: str) -> None:
        self._db = db
        self._channel = channel
        self._adding = asyncio.Lock()

    async def add(self, message: Incoming, done: bool = False) -> Job | None:
        """None if it has been here before."""
        identity = self._identity(message)
        stored = None if done else json.encode(message)
        values = (*identity, message.address.thread, time.time(), stored)
        async with self._adding:
            if not self._db.failure:
                with suppress(StoreUnavailable):
                    is_new = await self._db.query(f"{_ADD} RETURNING 1", values)
                    return Job(message) if is_new else None
            # The disk is full, so the message is held with the other writes.
            if await self.has(message):
                return None
            await self._db.write(statement(_ADD, *values), ("inbox", identity))
        return Job(message)

    async def add_now(self, message: Incoming, if_new: Sequence[Change] = ()) -> Job | None:
        """As `add`, in one transaction with `if_new`. On a full disk, it raises."""
        if self._db.failure:
            raise StoreUnavailable(str(self._db.failure))
        values = (*self._identity(message), message.address.thread, time.time())

        def add(db: sqlite3.Connection) -> Job | None:
            if not db.execute(_ADD, (*values, json.encode(message))).rowcount:
                return None
            for change in if_new:
                change(db)
            return Job(message)

        return await self._db.transact(add)

    async def has(self, message: Incoming) -> bool:
        identity = self._identity(message)
        if self._db.holds(("inbox", identity)):
            return True
        return bool(await self._db.query(f"SELECT 1 FROM inbox WHERE {_THE_MESSAGE}", identity))

    async def known(self, address: Address, ids: list[str]) -> dict[str, bool]:
        """Those that came to this address, and whether each brought the thread before it."""
        rows = await self._db.query(
            "SELECT id, brought_thread FROM inbox WHERE channel = ? AND room = ? AND thread = ?"
            " AND id IN (SELECT value FROM json_each(?))",
            (self._channel, address.room, address.thread, as_json(ids)),
        )
        return {message_id: bool(brought) for message_id, brought in rows}

    async def update(self, job: Job, new_piece: Incoming | None = None) -> None:
        """Store the job's message as it is now. A `new_piece` of it counts as dealt with."""
        message = json.encode(job.message)
        identity = self._identity(job.message)
        piece = self._identity(new_piece) if new_piece else None

        def change(db: sqlite3.Connection) -> None:
            db.execute(
                f"UPDATE inbox SET message = ? WHERE {_THE_MESSAGE} AND message IS NOT NULL",
                (message, *identity),
            )
            if piece:
                db.execute(_ADD, (*piece, job.message.address.thread, time.time(), None))

        await self._db.write(change, ("inbox", piece) if piece else None)

    async def unfinished(self) -> list[Job]:
        def read(db: sqlite3.Connection) -> list[Job]:
            rows = db.execute(
                "SELECT number, message, tries, turn, pages FROM inbox"
                " WHERE channel = ? AND message IS NOT NULL ORDER BY number",
                (self._channel,),
            ).fetchall()
            jobs = []
            for number, message, tries, turn, pages in rows:
                outbox = db.execute(
                    "SELECT slot FROM outbox WHERE job = ? ORDER BY place", [number]
                )
                slots = [slot for (slot,) in outbox]
                jobs.append(Job(json.decode(message, type=Incoming), tries, turn, pages, slots))
            return jobs

        return await self._db.transact(read)

    def starting(self, job: Job, turn: str, brings_thread: bool = False) -> Change:
        job.tries, job.turn = job.tries + 1, turn
        sql = f"UPDATE inbox SET tries = ?, turn = ?, brought_thread = ? WHERE {_THE_MESSAGE}"
        return statement(sql, job.tries, turn, brings_thread, *self._identity(job.message))

    def answering(self, job: Job, pages: bytes) -> Change:
        sql = f"UPDATE inbox SET pages = ? WHERE {_THE_MESSAGE}"
        return statement(sql, pages, *self._identity(job.message))

    async def save_slot(self, job: Job, place: int, slot: bytes | None) -> None:
        """None removes it."""
        identity = self._identity(job.message)
        number = f"(SELECT number FROM inbox WHERE {_THE_MESSAGE})"
        if slot is None:
            change = statement(
                f"DELETE FROM outbox WHERE job = {number} AND place = ?", *identity, place
            )
        else:
            change = statement(
                f"REPLACE INTO outbox VALUES ({number}, ?, ?)", *identity, place, slot
            )
        await self._db.write(change, ("outbox", identity, place))

    async def done(self, job: Job, also: Change | None = None) -> None:
        await self._db.write(self.finishing(job, also))

    async def forget(self, job: Job) -> None:
        """In place of `done`, so that the same message is taken when it comes again."""
        sql = f"DELETE FROM inbox WHERE {_THE_MESSAGE}"
        await self._db.write(statement(sql, *self._identity(job.message)))

    def finishing(self, job: Job, also: Change | None = None) -> Change:
        identity = self._identity(job.message)

        def change(db: sqlite3.Connection) -> None:
            db.execute(
                f"DELETE FROM outbox WHERE job = (SELECT number FROM inbox WHERE {_THE_MESSAGE})",
                identity,
            )
            db.execute(
                f"UPDATE inbox SET message = NULL, pages = NULL WHERE {_THE_MESSAGE}", identity
            )
            db.execute(
                "DELETE FROM inbox WHERE received < ? AND message IS NULL",
                (time.time() - REMEMBERED_SECS,),
            )
            if also:
                also(db)

        return change

    def _identity(self, message: Incoming) -> tuple[str, str, str]:
        return self._channel, message.address.room, message.id
