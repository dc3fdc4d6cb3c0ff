"""What people have allowed an agent in all of its conversations."""

from collections.abc import Iterable

from msgspec import json

from cauce.core.grants import Grant
from cauce.store.database import Database, as_json, statement


class LastingGrants:
    """A view of one agent's lasting grants. It keeps nothing itself."""

    def __init__(self, db: Database, agent: str) -> None:
        self._db = db
        self._agent = agent.casefold()

    async def all(self) -> list[Grant]:
        """The oldest first."""
        rows = await self._db.query(
            "SELECT grant FROM lasting_grants WHERE agent = ? ORDER BY rowid", (self._agent,)
        )
        return [json.decode(grant, type=Grant) for (grant,) in rows]

    async def add(self, grants: Iterable[Grant]) -> None:
        for grant in grants:
            sql = "INSERT OR IGNORE INTO lasting_grants VALUES (?, ?)"
            await self._db.write(statement(sql, self._agent, as_json(grant)))

    async def revoke(self, grant: Grant) -> None:
        await self._db.query(
            "DELETE FROM lasting_grants WHERE agent = ? AND grant = ?",
            (self._agent, as_json(grant)),
        )
