"""Races, and the conversations that stand for their attempts."""

import sqlite3
import time
from collections.abc import Mapping, Sequence

from msgspec import json

from cauce.core.incoming import Address
from cauce.core.race import Attempt, Race
from cauce.core.state import GRANTS, RACE
from cauce.store.conversations import OF_ATTEMPTS, Conversations
from cauce.store.database import Change, Database, as_json, statement

_IN_CHANNEL = "races JOIN conversations c ON conversation = c.id WHERE channel = ?"
_IN_ROOM = f"{_IN_CHANNEL} AND room = ? AND thread = ? AND firing = ?"
_HAS_LEFTOVERS = "json_array_length(race, '$.leftovers') > 0"


class Races:
    """A view of the store's races. It keeps nothing itself."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._conversations = Conversations(db)

    async def latest(self, channel: str, address: Address) -> Race | None:
        """Only this one can be open."""
        sql = f"SELECT race FROM {_IN_ROOM} ORDER BY number DESC LIMIT 1"
        rows = await self._db.query(sql, _place(channel, address))
        return json.decode(rows[0][0], type=Race) if rows else None

    async def with_id(self, race: str) -> Race | None:
        rows = await self._db.query("SELECT race FROM races WHERE id = ?", [race])
        return json.decode(rows[0][0], type=Race) if rows else None

    async def titles(self, channel: str) -> dict[str, str]:
        """By room, that of the latest race of its current conversation."""
        sql = f"SELECT room, json_extract(race, '$.title') FROM {_IN_CHANNEL} AND current"
        return dict(await self._db.query(f"{sql} ORDER BY number", [channel]))

    async def with_leftovers(self, channel: str) -> list[Race]:
        sql = f"SELECT race FROM {_IN_CHANNEL} AND {_HAS_LEFTOVERS}"
        return [json.decode(race, type=Race) for (race,) in await self._db.query(sql, [channel])]

    async def begin(self, race: Race, states: Sequence[Mapping[str, str]], also: Change) -> None:
        """Each attempt gets a conversation with one of the `states`."""

        def change(db: sqlite3.Connection) -> None:
            db.execute(
                f"DELETE FROM races WHERE conversation = ? AND NOT {_HAS_LEFTOVERS}",
                [race.conversation],
            )
            db.execute(
                "INSERT INTO races (id, conversation, race) VALUES (?, ?, ?)",
                (race.id, race.conversation, as_json(race)),
            )
            for attempt, state in zip(race.attempts, states, strict=True):
                db.execute(
                    "INSERT INTO conversations (id, channel, room, thread, agent, current, state,"
                    " created) VALUES (?, ?, '', '', ?, 0, ?, ?)",
                    (attempt.conversation, OF_ATTEMPTS, attempt.agent, as_json(state), time.time()),
                )
            self._conversations.merging(race.conversation, RACE.entry(race.id))(db)
            also(db)

        await self._db.transact(change)

    async def save(self, race: Race) -> None:
        await self._db.write(_saving(race), ("race", race.id))

    async def end(self, race: Race) -> None:
        """What its attempts have spent and were allowed counts as its conversation's."""
        saving = _saving(race)

        def change(db: sqlite3.Connection) -> None:
            for table in ("spend", "approvals"):
                db.executemany(
                    f"UPDATE {table} SET conversation = ? WHERE conversation = ?",
                    [(race.conversation, each.conversation) for each in race.attempts],
                )
            saving(db)

        await self._db.write(change, ("race", race.id))

    async def close(self, race: Race, also: Sequence[Change] = ()) -> None:
        """In one transaction, so that a crash leaves it either open or closed."""

        def change(db: sqlite3.Connection) -> None:
            for each in also:
                each(db)
            db.executemany(
                "DELETE FROM conversations WHERE id = ?",
                [(each.conversation,) for each in race.attempts],
            )
            self._conversations.merging(race.conversation, RACE.entry(""))(db)
            _saving(race)(db)

        await self._db.transact(change)

    async def displaced_by(
        self, agent: str, conversation: str, channel: str, address: Address
    ) -> str | None:
        """The id of another conversation that the agent has going on in the same room."""
        rows = await self._db.query(
            "SELECT id FROM conversations WHERE channel = ? AND room = ? AND thread = ?"
            " AND firing = ? AND agent = ? AND current AND id != ?",
            (*_place(channel, address), agent, conversation),
        )
        return str(rows[0][0]) if rows else None

    def picking(
        self, race: Race, attempt: Attempt, state: Mapping[str, str], displaced: str | None
    ) -> Change:
        """The race's conversation gets the attempt's turn, its agent and that `state`."""

        def change(db: sqlite3.Connection) -> None:
            if displaced:
                db.execute("UPDATE conversations SET current = 0 WHERE id = ?", [displaced])
                self._conversations.merging(displaced, GRANTS.entry([]))(db)
            db.execute(
                "UPDATE conversations SET agent = ?, state = ?, title = coalesce(nullif(title, ''),"
                " (SELECT title FROM conversations WHERE id = ?)) WHERE id = ?",
                (attempt.agent, as_json(state), attempt.conversation, race.conversation),
            )
            db.execute(
                "UPDATE turns SET conversation = ? WHERE id = ?", (race.conversation, attempt.turn)
            )

        return change


def _place(channel: str, address: Address) -> tuple[str, str, str, str]:
    return channel, address.room, address.thread, address.firing


def _saving(race: Race) -> Change:
    return statement("UPDATE races SET race = ? WHERE id = ?", as_json(race), race.id)
