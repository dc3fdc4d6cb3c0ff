"""Conversations and their turns."""

import secrets
import sqlite3
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from msgspec import json

from cauce.core.events import Final
from cauce.core.incoming import Address
from cauce.core.messages import Message, PreExecutedToolCall, PreExecutedToolResult
from cauce.core.progress import Progress, Step
from cauce.core.state import RACE, WORKDIR, WORKTREE_REPOSITORY, ListKey, TextKey
from cauce.store.database import Change, Database, as_json, statement

OF_ATTEMPTS = "(attempts)"
"""The channel of the conversations that are a race's attempts. No list shows them."""

_TITLE_CHARS = 500


@dataclass
class StoredConversation:
    """A conversation's row."""

    id: str
    state: dict[str, str]
    created: float
    channel: str
    address: Address


class StoredTurn(NamedTuple):
    """A turn's row. It has no `final` while it runs, or if a crash cut it off."""

    id: str
    model: str
    started: float
    message: Message
    final: Final | None
    steps: list[Step]
    """Of a turn that has not ended: the tools that it has called."""

    @property
    def outcome(self) -> Final:
        """Its `final`, or else one that is made from its steps."""
        return self.final or Progress(self.steps).cut_short(None)


class _StepFields(msgspec.Struct):
    """What a row of `intents` holds beside the fields of the call itself."""

    said_before: str = ""
    awaits_approval: bool = False
    result: PreExecutedToolResult | None = None
    taken_in: list[Message] = []


class Listed(NamedTuple):
    """A conversation as a list shows it."""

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
    """A view of the store's conversations and turns. It keeps nothing itself."""

    def __init__(self, db: Database) -> None:
        self._db = db

    async def current(self, channel: str, address: Address, agent: str) -> StoredConversation:
        """The conversation going on at that address, begun now if there is none."""
        if found := await self.find_current(channel, address, agent):
            return found
        place = (channel, address.room, address.thread, address.firing, agent)
        new = StoredConversation(secrets.token_hex(6), {}, time.time(), channel, address)
        insert = (
            "INSERT INTO conversations (id, created, channel, room, thread, firing, agent)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)"
        )
        await self._db.write(statement(insert, new.id, new.created, *place))
        return new

    async def find_current(
        self, channel: str, address: Address, agent: str
    ) -> StoredConversation | None:
        rows = await self._db.query(
            "SELECT id, state, created FROM conversations WHERE channel = ? AND room = ?"
            " AND thread = ? AND firing = ? AND agent = ? AND current",
            (channel, address.room, address.thread, address.firing, agent),
        )
        for found, state, created in rows:
            return StoredConversation(found, json.decode(state), created, channel, address)
        return None

    async def in_room(self, channel: str, room: str) -> list[tuple[str, StoredConversation]]:
        """Each with the name of its agent. Those of the room's firings are among them."""
        sql = "SELECT id, agent FROM conversations WHERE channel = ? AND room = ?"
        rows = await self._db.query(sql, (channel, room))
        return [(agent, found) for each, agent in rows if (found := await self.with_id(each))]

    async def of_turn(self, turn: str) -> tuple[str, StoredConversation] | None:
        """With the name of its agent."""
        sql = "SELECT c.id, agent FROM turns JOIN conversations c ON conversation = c.id"
        for conversation, agent in await self._db.query(f"{sql} WHERE turns.id = ?", (turn,)):
            if found := await self.with_id(conversation):
                return agent, found
        return None

    async def with_id(self, conversation: str) -> StoredConversation | None:
        rows = await self._db.query(
            "SELECT state, created, channel, room, thread, firing FROM conversations WHERE id = ?",
            (conversation,),
        )
        for state, created, channel, *address in rows:
            return StoredConversation(
                conversation, json.decode(state), created, channel, Address(*address)
            )
        return None

    async def value_of(self, conversation: str, key: TextKey) -> str | None:
        """None if the conversation has been deleted."""
        sql = "SELECT coalesce(json_extract(state, ?), '') FROM conversations WHERE id = ?"
        rows = await self._db.query(sql, (f"$.{key.name}", conversation))
        return str(rows[0][0]) if rows else None

    async def set_current(self, conversation: str, current: bool) -> None:
        """It is never held, since the next message looks the current conversation up."""
        await self._db.query(
            "UPDATE conversations SET current = ? WHERE id = ?", (current, conversation)
        )

    async def state(self, conversation: str) -> dict[str, str]:
        rows = await self._db.query("SELECT state FROM conversations WHERE id = ?", (conversation,))
        return json.decode(rows[0][0], type=dict[str, str]) if rows else {}

    async def latest_states(self, channel: str) -> dict[str, dict[str, str]]:
        """For each room, where its latest conversation that had a folder worked."""
        rows = await self._db.query(
            "SELECT room, json_extract(state, ?) AS folder, coalesce(json_extract(state, ?), '')"
            " FROM conversations WHERE channel = ? AND folder != '' AND firing = ''"
            " ORDER BY created",
            (f"$.{WORKDIR.name}", f"$.{WORKTREE_REPOSITORY.name}", channel),
        )
        return {
            room: WORKDIR.entry(folder) | WORKTREE_REPOSITORY.entry(repository)
            for room, folder, repository in rows
        }

    async def states_with(self, key: TextKey, agent: str) -> list[dict[str, str]]:
        """Of the agent's conversations, the state of each that has a value for `key`."""
        rows = await self._db.query(
            "SELECT state FROM conversations WHERE agent = ? AND json_extract(state, ?) != ''",
            (agent, f"$.{key.name}"),
        )
        return [json.decode(state) for (state,) in rows]

    async def with_entries_in(self, key: ListKey[Any], channel: str) -> list[StoredConversation]:
        """Those of the channel whose list under `key` is not empty."""
        rows = await self._db.query(
            "SELECT id FROM conversations"
            " WHERE channel = ? AND json_extract(state, ?) NOT IN ('', '[]')",
            (channel, f"$.{key.name}"),
        )
        return [found for (each,) in rows if (found := await self.with_id(each))]

    def merging(self, conversation: str, entries: Mapping[str, str]) -> Change:
        """It leaves the other entries of the state as they are stored."""
        sql = "UPDATE conversations SET state = json_patch(state, ?) WHERE id = ?"
        return statement(sql, as_json(dict(entries)), conversation)

    async def save_state(self, conversation: StoredConversation) -> None:
        sql = "UPDATE conversations SET state = ? WHERE id = ?"
        change = statement(sql, as_json(conversation.state), conversation.id)
        await self._db.write(change, ("state", conversation.id))

    async def listing(
        self, channel: str | None = None, address: Address | None = None, with_firings: bool = True
    ) -> list[Listed]:
        """Those that have had a turn, the most recent first."""
        where = {
            "channel": channel,
            "room": address and address.room,
            "thread": address and address.thread,
            "firing": address and address.firing,
        }
        if not with_firings:
            where["firing"] = ""
        given = {key: value for key, value in where.items() if value is not None}
        rows = await self._db.query(
            "SELECT c.id, channel, room, thread, agent, current, count(*), max(started), c.title"
            " FROM conversations c JOIN turns ON conversation = c.id"
            f" WHERE channel != ?{''.join(f' AND {key} = ?' for key in given)}"
            " GROUP BY c.id ORDER BY max(started) DESC",
            [OF_ATTEMPTS, *given.values()],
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

    async def turn_ids(self, conversation: str) -> list[str]:
        rows = await self._db.query("SELECT id FROM turns WHERE conversation = ?", (conversation,))
        return [turn for (turn,) in rows]

    async def final_of(self, turn: str) -> Final | None:
        sql = "SELECT final FROM turns WHERE id = ? AND final IS NOT NULL"
        rows = await self._db.query(sql, (turn,))
        return json.decode(rows[0][0], type=Final) if rows else None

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
                (turn, conversation, model, as_json(message), time.time()),
            )
            db.execute(
                "UPDATE conversations SET title = ? WHERE id = ? AND title = ''",
                (title[:_TITLE_CHARS], conversation),
            )
            if also:
                also(db)

        await self._db.write(change)

    async def save_step(self, turn: str, step: Step, also: Change | None = None) -> None:
        more = _StepFields(step.said_before, step.awaits_approval, step.result, step.taken_in)
        row = as_json(msgspec.to_builtins(step.call) | msgspec.to_builtins(more))

        def change(db: sqlite3.Connection) -> None:
            db.execute("REPLACE INTO intents VALUES (?, ?, ?)", (turn, step.call.seq, row))
            if also:
                also(db)

        # A held write is replaced by the next with its key, which would lose `also`.
        await self._db.write(change, None if also else ("step", turn, step.call.seq))

    async def end_turn(self, turn: str, model: str, final: Final, also: Change | None) -> None:
        """`model` is the one that answered in the end."""

        def change(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM intents WHERE turn = ?", (turn,))
            db.execute(
                "UPDATE turns SET model = ?, final = ?, ended = ? WHERE id = ?",
                (model, as_json(final), time.time(), turn),
            )
            if also:
                also(db)

        await self._db.write(change)

    async def forget_turn(self, turn: str, also: Change | None = None) -> None:
        def change(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM turns WHERE id = ?", (turn,))
            if also:
                also(db)

        await self._db.write(change)

    async def delete(self, conversation: str) -> bool:
        """Unless a message of it is still being answered, or attempts wait to be picked."""
        return bool(
            await self._db.query(
                "DELETE FROM conversations WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM inbox"
                " JOIN turns ON turn = turns.id WHERE conversation = ?1"
                " AND inbox.message IS NOT NULL)"
                " AND coalesce(json_extract(state, ?2), '') = '' RETURNING id",
                (conversation, f"$.{RACE.name}"),
            )
        )


def _turn(
    db: sqlite3.Connection, turn: str, model: str, started: float, message: Any, final: Any
) -> StoredTurn:
    steps = []
    if not final:
        intents = db.execute("SELECT call FROM intents WHERE turn = ? ORDER BY seq", (turn,))
        steps = [_step(row) for (row,) in intents]
    return StoredTurn(
        turn,
        model,
        started,
        json.decode(message, type=Message),
        json.decode(final, type=Final) if final else None,
        steps,
    )


def _step(row: str) -> Step:
    more = json.decode(row, type=_StepFields)
    call = json.decode(row, type=PreExecutedToolCall)
    return Step(call, more.said_before, more.awaits_approval, more.result, more.taken_in)
