"""What people have chosen in a room. It outlasts the room's conversations."""

from msgspec import json

from cauce.core.channel import Address
from cauce.core.modes import Mode
from cauce.store.channel_values import ChannelValues
from cauce.store.database import Database


class Choices:
    """A view of the choices of one room or thread."""

    def __init__(self, db: Database, channel: str, address: Address) -> None:
        self._values = ChannelValues(db, channel)
        self._address = address

    async def agent(self) -> str:
        """Empty if none was chosen."""
        return await self._values.recall(self._key("agent")) or ""

    async def choose_agent(self, name: str) -> None:
        await self._values.remember(self._key("agent"), name)

    async def mode(self, agent: str) -> Mode:
        stored = await self._values.recall(self._key("mode", agent.casefold()))
        return json.decode(stored or "{}", type=Mode)

    async def choose_mode(self, agent: str, mode: Mode) -> None:
        await self._values.remember(self._key("mode", agent.casefold()), json.encode(mode).decode())

    def _key(self, *what: str) -> str:
        return json.encode([*what, self._address.room, self._address.thread]).decode()
