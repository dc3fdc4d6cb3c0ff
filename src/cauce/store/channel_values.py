"""What a channel keeps between runs: its cursor, its device id."""

from cauce.store.database import Database


class ChannelValues:
    def __init__(self, db: Database, channel: str) -> None:
        self._db = db
        self._channel = channel

    async def recall(self, key: str) -> str | None:
        rows = await self._db.query(
            "SELECT value FROM channel_values WHERE channel = ? AND key = ?", (self._channel, key)
        )
        return str(rows[0][0]) if rows else None

    async def remember(self, key: str, value: str) -> None:
        await self._db.query(
            "INSERT OR REPLACE INTO channel_values VALUES (?, ?, ?)", (self._channel, key, value)
        )
