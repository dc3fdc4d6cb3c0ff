"""A gateway's `Overview`: what the web page shows of its rooms, beside their messages."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from cauce.core.errors import CauceError
from cauce.core.incoming import Address
from cauce.core.overview import Activity, Diff, Entry, Heading, RoomSummary
from cauce.core.session import Host
from cauce.gateway import catalog
from cauce.gateway.context import ChannelContext
from cauce.gateway.conversation import model_of
from cauce.gateway.deletion import delete_room
from cauce.gateway.diffs import Diffs
from cauce.gateway.rooms import Rooms
from cauce.store.choices import Choices
from cauce.store.conversations import Conversations

_FAILED: Activity = "failed"


class RoomsOverview:
    """Looks at a gateway's rooms without opening them. The channel that it is given to owns it."""

    def __init__(self, context: ChannelContext, rooms: Rooms) -> None:
        self._context = context
        self._rooms = rooms
        self._channel = context.channel.name
        self._store = Conversations(context.db)

    @property
    def agents(self) -> list[str]:
        return [each.name for each in self._context.agents]

    @property
    def working(self) -> list[str]:
        return [room for room, activity in self._activities().items() if activity == "working"]

    def follow(self, on_activity: Callable[[str], None]) -> None:
        self._context.on_activity = on_activity

    async def rooms_elsewhere(self) -> set[str]:
        return await catalog.rooms_elsewhere(self._context)

    async def entries(self, rooms: Sequence[RoomSummary]) -> list[Entry]:
        entries = await catalog.entries(self._context, rooms)
        # In this order, since a turn's failure is recorded before it ceases to be at work.
        at_work = self._activities()
        activities = dict.fromkeys(await self._context.failures.rooms(), _FAILED) | at_work
        return [
            each if each.earlier_id else replace(each, activity=activities.get(each.room, ""))
            for each in entries
        ]

    async def heading(self, room: str, agent: str = "") -> Heading:
        host = self._named(agent or await self.agent_in(room))
        stored = await self._store.find_current(self._channel, Address(room), host.name)
        state = stored.state if stored else {}
        mode = await self._choices(room).mode(host.name)
        return Heading(host.name, model_of(state, host), mode.name, await host.workplace(state))

    async def agent_in(self, room: str) -> str:
        return await self._choices(room).agent() or self.agents[0]

    async def choose_agent(self, room: str, agent: str) -> None:
        host = self._named(agent)
        if host.name == await self.agent_in(room):
            return
        opened = self._rooms.open(Address(room))
        opened.expect_message()
        await opened.current.switch_to(host)

    async def diff(self, room: str, receipt: str = "", attempt: str = "") -> Diff:
        diffs = Diffs(self._context, room)
        if attempt:
            return await diffs.of_attempt(receipt, attempt)
        if receipt:
            return await diffs.of_receipt(receipt, await self.agent_in(room))
        return await diffs.of_room(self._named(await self.agent_in(room)))

    async def delete(self, room: str) -> list[str]:
        return await delete_room(self._context, self._rooms, room)

    async def redact(self, text: str, cut_short: bool = False) -> str:
        policy = self._context.policy
        return policy.redact(text, cut_short) if cut_short else await policy.redact_paced(text)

    def _activities(self) -> dict[str, Activity]:
        """A room and the firings in it count as one, which waits if any of them does."""
        activities: dict[str, Activity] = {}
        for room in self._rooms:
            if room.is_asking:
                activities[room.address.room] = "waiting"
            elif room.has_work:
                activities.setdefault(room.address.room, "working")
        return activities

    def _choices(self, room: str) -> Choices:
        return Choices(self._context.db, self._channel, Address(room))

    def _named(self, agent: str) -> Host:
        if (host := self._context.agent_named(agent)) is None:
            raise CauceError(f"The agent {agent} is not available. `/agent` chooses another.")
        return host
