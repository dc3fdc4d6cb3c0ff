"""The latest turn of each room or thread, if it failed."""

from dataclasses import dataclass
from typing import Literal

from cauce.core.incoming import Address
from cauce.store.database import Change, Database, statement

Ending = Literal["error", "timeout", "interrupted", "not_begun"]


@dataclass(frozen=True)
class FailedTurn:
    """How the latest turn at one place failed."""

    place: Address
    ending: Ending
    cause: str
    """Plain text, masked and then shortened."""
    at: float
    """Seconds since 1970."""
    conversation: str = ""
    """Its id, whose deletion removes this too. Empty if none could be loaded."""
    origin: str = ""
    """The trigger, as in `webhook ci`, if the turn was in a firing's conversation."""


class StoredFailures:
    """A view of the failed turns of one channel. It keeps nothing itself."""

    def __init__(self, db: Database, channel: str) -> None:
        self._db = db
        self._channel = channel

    async def all(self) -> list[FailedTurn]:
        rows = await self._db.query(
            "SELECT room, thread, ending, cause, at, conversation, origin FROM failed_turns"
            " WHERE channel = ?",
            (self._channel,),
        )
        return [FailedTurn(Address(room, thread), *rest) for room, thread, *rest in rows]

    def saving(self, failed: FailedTurn) -> Change:
        return statement(
            "REPLACE INTO failed_turns VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(self._channel, failed.place.room, failed.place.thread),
            *(failed.ending, failed.cause, failed.at, failed.conversation, failed.origin),
        )

    def removing(self, place: Address) -> Change:
        return statement(
            "DELETE FROM failed_turns WHERE channel = ? AND room = ? AND thread = ?",
            *(self._channel, place.room, place.thread),
        )
