"""Conversations and their turns."""

import secrets
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import json

from cauce.core.channel import Address
from cauce.core.events import Final
from cauce.core.messages import Message, PreExecutedToolCall
from cauce.store.database import Database

Change = Callable[[sqlite3.Connection], object]
"""Something else that must be stored in the same transaction."""

_TITLE_CHARS = 500


@dataclass
class StoredConversation:
    id: str
    state: dict[str, str]
    created: float


class StoredTurn(NamedTuple):
    id: str
    model: str
    started: float
    message: Message
    final: Final | None
    calls: list[PreExecutedToolCall]
    """Of a turn that has not ended: the tools that may have run."""


class Listed(NamedTuple):
    id: str
    channel: str
    room: str
    thread: str
    agent: str
    current: bool
    turns: int
    last_active: float
    title: str

    @property
    def title_is_cut(self) -> bool:
        return len(self.title) >= _TITLE_CHARS


class Conversations:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def current(self, channel: str, address: Address, agent: str) -> StoredConversation:
        """The conversation going on at that address, begun now if there is none."""
        place = (channel, address.room, address.thread, agent)

        def find(db: sqlite3.Connection) -> StoredConversation:
            db.execute(
                "INSERT INTO conversations (id, created, channel, room, thread, agent)"
                " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                (secrets.token_hex(6), time.time(), *place),
            )
            found, state, created = db.execute(
                "SELECT id, state, created FROM conversations"
                " WHERE channel = ? AND room = ? AND thread = ? AND agent = ? AND current",
                place,
            ).fetchone()
            return StoredConversation(found, json.decode(state), created)

        return await self._db.transact(find)

    async def set_current(self, conversation: str, current: bool) -> None:
        await self._db.query(
            "UPDATE conversations SET current = ? WHERE id = ?", (current, conversation)
        )

    async def state(self, conversation: str) -> dict[str, str]:
        rows = await self._db.query("SELECT state FROM conversations WHERE id = ?", (conversation,))
        return json.decode(rows[0][0], type=dict[str, str]) if rows else {}

    async def latest_states(self, channel: str) -> dict[str, dict[str, str]]:
        """For each room, where its latest conversation that had a folder worked."""
        rows = await self._db.query(
            "SELECT room, json_extract(state, '$.workdir') AS folder,"
            " coalesce(json_extract(state, '$.worktree_repo'), '')"
            " FROM conversations WHERE channel = ? AND folder != '' ORDER BY created",
            (channel,),
        )
        return {room: {"workdir": folder, "worktree_repo": repo} for room, folder, repo in rows}

    async def save_state(self, conversation: StoredConversation) -> None:
        await self._db.query(
            "UPDATE conversations SET state = ? WHERE id = ?",
            (_json(conversation.state), conversation.id),
        )

    async def listing(
        self, channel: str | None = None, address: Address | None = None
    ) -> list[Listed]:
        """Those that have had a turn, the most recent first."""
        where = {
            "channel": channel,
            "room": address and address.room,
            "thread": address and address.thread,
        }
        given = {key: value for key, value in where.items() if value is not None}
        rows = await self._db.query(
            "SELECT c.id, channel, room, thread, agent, current, count(*), max(started), c.title"
            " FROM conversations c JOIN turns ON conversation = c.id"
            f" WHERE {' AND '.join(f'{key} = ?' for key in given) or 'TRUE'}"
            " GROUP BY c.id ORDER BY max(started) DESC",
            list(given.values()),
        )
        return [Listed(*row) for row in rows]

    async def turns(self, conversation: str) -> list[StoredTurn]:
        def read(db: sqlite3.Connection) -> list[StoredTurn]:
            rows = db.execute(
                "SELECT id, model, started, message, final FROM turns"
                " WHERE conversation = ? ORDER BY number",
                (conversation,),
            )
            return [_turn(db, *row) for row in rows.fetchall()]

        return await self._db.transact(read)

    async def has_turn(self, turn: str) -> bool:
        return bool(await self._db.query("SELECT 1 FROM turns WHERE id = ?", (turn,)))

    async def begin_turn(
        self,
        conversation: str,
        turn: str,
        model: str,
        message: Message,
        title: str,
        also: Change | None,
    ) -> None:
        def change(db: sqlite3.Connection) -> None:
            db.execute(
                "INSERT INTO turns (id, conversation, model, message, started)"
                " VALUES (?, ?, ?, ?, ?)",
                (turn, conversation, model, _json(message), time.time()),
            )
            db.execute(
                "UPDATE conversations SET title = ? WHERE id = ? AND title = ''",
                (title[:_TITLE_CHARS], conversation),
            )
            if also:
                also(db)

        await self._db.transact(change)

    async def intend(self, turn: str, call: PreExecutedToolCall) -> None:
        await self._db.query(
            "INSERT OR IGNORE INTO intents VALUES (?, ?, ?)", (turn, call.seq, _json(call))
        )

    async def end_turn(self, turn: str, final: Final | None, also: Change | None = None) -> None:
        """Without a `final`, the turn leaves no trace."""

        def change(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM intents WHERE turn = ?", (turn,))
            if final is None:
                db.execute("DELETE FROM turns WHERE id = ?", (turn,))
            else:
                ending = (_json(final), time.time(), turn)
                db.execute("UPDATE turns SET final = ?, ended = ? WHERE id = ?", ending)
            if also:
                also(db)

        await self._db.transact(change)

    async def delete(self, conversation: str) -> bool:
        """Unless a message of it is still being answered."""
        return bool(
            await self._db.query(
                "DELETE FROM conversations WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM inbox"
                " JOIN turns ON turn = turns.id WHERE conversation = ?1"
                " AND inbox.message IS NOT NULL) RETURNING id",
                (conversation,),
            )
        )


def _turn(
    db: sqlite3.Connection, turn: str, model: str, started: float, message: Any, final: Any
) -> StoredTurn:
    intents = (
        [] if final else db.execute("SELECT call FROM intents WHERE turn = ? ORDER BY seq", (turn,))
    )
    return StoredTurn(
        turn,
        model,
        started,
        json.decode(message, type=Message),
        json.decode(final, type=Final) if final else None,
        [json.decode(call, type=PreExecutedToolCall) for (call,) in intents],
    )


def _json(value: object) -> str:
    return json.encode(value).decode()
