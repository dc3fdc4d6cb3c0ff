"""Each firing of a trigger: its agent, how it ended, and the messages that it has posted."""

import sqlite3
from typing import Literal

from cauce.core.incoming import Address
from cauce.store.database import Change, Database, statement

KEPT_QUIET = 20
"""Of each trigger's firings that had nothing to report, the latest so many are kept.

So is any that was gone on with."""

Outcome = Literal["answered", "quiet", "stopped", "failed"]

_OF_TRIGGER = "FROM firings WHERE channel = ? AND origin = ?"


class StoredFirings:
    """A view of the firings of one channel. It keeps nothing itself."""

    def __init__(self, db: Database, channel: str) -> None:
        self._db = db
        self._channel = channel

    def adding(self, home: Address, origin: str, agent: str) -> Change:
        return statement(
            "INSERT INTO firings (id, channel, room, thread, origin, agent)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            *(home.firing, self._channel, home.room, home.thread, origin, agent),
        )

    def ending(self, firing: str, origin: str, outcome: Outcome) -> Change:
        def change(db: sqlite3.Connection) -> None:
            db.execute("UPDATE firings SET outcome = ? WHERE id = ?", (outcome, firing))
            db.execute(
                "DELETE FROM conversations WHERE firing != '' AND firing IN"
                f" (SELECT id {_OF_TRIGGER} AND outcome = 'quiet'"
                " ORDER BY number DESC LIMIT -1 OFFSET ?)"
                " AND (SELECT count(*) FROM turns WHERE conversation = conversations.id) < 2",
                (self._channel, origin, KEPT_QUIET),
            )

        return change

    async def agent_of(self, firing: str) -> str:
        """Empty if it has been forgotten."""
        rows = await self._db.query("SELECT agent FROM firings WHERE id = ?", (firing,))
        return str(rows[0][0]) if rows else ""

    async def unanswered(self, origin: str) -> int:
        sql = f"SELECT count(*) {_OF_TRIGGER} AND outcome IS NULL"
        return int((await self._db.query(sql, (self._channel, origin)))[0][0])

    async def latest(self, origin: str, most: int) -> list[tuple[int, Outcome | None]]:
        """The number and the outcome of each, the latest first."""
        sql = f"SELECT number, outcome {_OF_TRIGGER} ORDER BY number DESC LIMIT ?"
        return await self._db.query(sql, (self._channel, origin, most))

    async def add_message(self, firing: str, room: str, message_id: str) -> None:
        """A firing that has posted something is quiet no longer, and so is kept."""

        def change(db: sqlite3.Connection) -> None:
            db.execute(
                "INSERT OR IGNORE INTO firing_messages SELECT ?, ?, id FROM firings WHERE id = ?",
                (room, message_id, firing),
            )
            db.execute(
                "UPDATE firings SET outcome = 'answered' WHERE id = ? AND outcome = 'quiet'",
                (firing,),
            )

        await self._db.write(change)

    async def home_of(self, room: str, message_id: str) -> Address | None:
        """The address of the firing that posted this message, if one did."""
        rows = await self._db.query(
            "SELECT firings.room, thread, id FROM firing_messages JOIN firings ON firing = id"
            " WHERE channel = ? AND firing_messages.room = ? AND message = ?",
            (self._channel, room, message_id),
        )
        return Address(*rows[0]) if rows else None
