"""What a channel keeps between runs: its cursor, its device id."""

from cauce.store.database import Change, Database, statement


class ChannelValues:
    """The values of one channel. Its gateway owns it."""

    def __init__(self, db: Database, channel: str) -> None:
        self._db = db
        self._channel = channel
        self._latest: dict[str, str] = {}

    async def recall(self, key: str) -> str | None:
        if key in self._latest and self._db.holds(self._held_as(key)):
            return self._latest[key]
        rows = await self._db.query(
            "SELECT value FROM channel_values WHERE channel = ? AND key = ?", (self._channel, key)
        )
        return str(rows[0][0]) if rows else None

    async def remember(self, key: str, value: str) -> None:
        """Writes keep their order, so a cursor is never stored ahead of its messages."""
        self._latest[key] = value
        await self._db.write(self.remembering(key, value), self._held_as(key))

    def remembering(self, key: str, value: str) -> Change:
        sql = "INSERT OR REPLACE INTO channel_values VALUES (?, ?, ?)"
        return statement(sql, self._channel, key, value)

    def _held_as(self, key: str) -> tuple[str, ...]:
        return "channel_values", self._channel, key
