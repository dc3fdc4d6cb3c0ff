"""What people have chosen in a room. It outlasts the room's conversations."""

from msgspec import json

from cauce.core.incoming import Address
from cauce.core.modes import Mode
from cauce.store.channel_values import ChannelValues
from cauce.store.database import Change, Database, as_json


class Choices:
    """A view of the choices of one room or thread."""

    def __init__(self, db: Database, channel: str, address: Address) -> None:
        self._values = ChannelValues(db, channel)
        self._address = address
        self._room = Address(address.room)

    async def agent(self) -> str:
        """Empty if none was chosen."""
        return await self._values.recall(_key(self._address, "agent")) or ""

    async def agent_of_room(self) -> str:
        """That of the room which this thread is in."""
        return await self._values.recall(_key(self._room, "agent")) or ""

    async def choose_agent(self, name: str) -> None:
        await self._values.remember(_key(self._address, "agent"), name)

    async def mode(self, agent: str) -> Mode:
        """A firing or a thread with no mode of its own is as strict as what it lies in."""
        for address in dict.fromkeys([self._address, self._address.place, self._room]):
            if stored := await self._values.recall(_key(address, "mode", agent)):
                mode = json.decode(stored, type=Mode)
                return mode if address == self._address else mode.without_auto()
        return Mode()

    async def choose_mode(self, agent: str, mode: Mode) -> None:
        await self._values.remember(_key(self._address, "mode", agent), as_json(mode))

    async def end_auto(self, agent: str) -> None:
        """Like a grant, `auto` ends with its conversation. A stricter mode stays for the next."""
        if (mode := await self.mode(agent)).asking == "auto":
            await self.choose_mode(agent, mode.without_auto())

    def choosing_agent(self, name: str) -> Change:
        return self._values.remembering(_key(self._address, "agent"), name)

    def choosing_mode(self, agent: str, mode: Mode) -> Change:
        key = _key(self._address, "mode", agent)
        return self._values.remembering(key, as_json(mode))


async def agents_chosen_in(db: Database, channel: str) -> dict[str, str]:
    """By room. Threads and firings are left out."""
    # The keys that begin with `["agent",`. In a GLOB, `[[]` stands for a bracket.
    sql = "SELECT key, value FROM channel_values WHERE channel = ? AND key GLOB '[[]\"agent\",*'"
    chosen = {}
    for key, agent in await db.query(sql, [channel]):
        room = json.decode(key)[2]
        if key == _key(Address(room), "agent"):
            chosen[room] = agent
    return chosen


def _key(address: Address, choice: str, agent: str = "") -> str:
    parts = [choice, agent.casefold(), address.room, address.thread]
    if address.firing:
        parts.append(address.firing)
    return as_json(parts)
