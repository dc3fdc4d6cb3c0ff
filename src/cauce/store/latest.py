"""Finding the conversation in which an agent last spoke, among all the threads of a room."""

from typing import NamedTuple

from cauce.store.database import Database


class Latest(NamedTuple):
    """A conversation, and the thread that it is in."""

    id: str
    thread: str


async def latest_conversation(db: Database, channel: str, room: str, agent: str) -> Latest | None:
    rows = await db.query(
        "SELECT c.id, thread FROM conversations c JOIN turns ON conversation = c.id"
        " WHERE channel = ? AND room = ? AND agent = ? ORDER BY number DESC LIMIT 1",
        (channel, room, agent),
    )
    return Latest(*rows[0]) if rows else None
