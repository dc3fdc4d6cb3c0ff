"""The gateways of a service, from one config to the next."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import msgspec

from cauce.app.change import Change
from cauce.app.channel_plan import ChannelPlanner, LeftOutChannel, PlannedChannel
from cauce.app.connection import ReconnectingChannel
from cauce.app.roster import Lineup, Roster
from cauce.app.turn_slots import TurnSlots
from cauce.config.load import Config
from cauce.core.channel import Channel
from cauce.core.errors import CauceError, ConfigError
from cauce.core.session import Host
from cauce.core.settings import ChannelSettings
from cauce.gateway.gateway import Gateway
from cauce.gateway.outage import Outage
from cauce.tasks import Tasks
from cauce.waiting import ends_within

log = logging.getLogger(__name__)

_FINISHING_SECS = 3600.0
"""How long a removed channel may take to deliver its running turns."""
_CONNECTING_SECS = 10.0
"""How long a reload's report waits to hear whether a channel has connected."""
_POLL_SECS = 0.2
_REMOVED = "Interrupted, because this channel has left the config, and so cannot take an answer."
_NOT_RUN = "⚠ This channel has left the config. What waits here is run only if it comes back."
_TASKS_END = "⚠ This channel has left the config, so its background tasks end."


@dataclass(eq=False)
class _Served:
    """A gateway, with what it was last configured from."""

    gateway: Gateway
    channel: ReconnectingChannel
    planned: PlannedChannel
    slots: TurnSlots
    task: asyncio.Task[None] | None = None
    """None until it is started."""

    @property
    def has_ended(self) -> bool:
        return self.task is not None and self.task.done()

    @property
    def has_failed(self) -> bool:
        return self.has_ended or (self.channel.is_refused and not self.gateway.connected)


class Gateways:
    """Owns a gateway for each channel, and a removed one until its turns have ended."""

    def __init__(
        self,
        roster: Roster,
        open_gateway: Callable[[Channel, Host], Gateway],
        attach: Callable[[Channel, Gateway], None],
    ) -> None:
        """`attach` is called for each new connection, before it runs."""
        self.current: list[Gateway] = []
        """Those of the config in force. It is always this one list."""
        self.left_out: list[LeftOutChannel] = []
        self.none_left = asyncio.Event()
        self._roster = roster
        self._open_gateway = open_gateway
        self._attach = attach
        self._served: dict[str, _Served] = {}
        self._leaving: list[_Served] = []
        self._connecting: list[_Served] = []
        self._tasks = Tasks()
        self._is_closed = False
        self._is_changing = False

    @property
    def running(self) -> list[Gateway]:
        every = [*self._served.values(), *self._leaving]
        return [each.gateway for each in every if not each.has_ended]

    @property
    def any_connected(self) -> bool:
        return any(gateway.connected for gateway in self.current)

    @property
    def all_failed(self) -> bool:
        """One that is only slow to connect, or meets an outage, has not failed."""
        return all(each.has_failed for each in self._served.values())

    def refused_call(self, gateway: Gateway) -> Outage | None:
        """Set if the platform has refused the token of a call since the channel was ready."""
        return self._served[gateway.channel.name].channel.refused_call

    @contextmanager
    def changing(self) -> Iterator[None]:
        """In the block, the service does not end for want of a channel, as one may yet start."""
        self._is_changing = True
        try:
            yield
        finally:
            self._is_changing = False
            self._note_whether_any_is_left()

    async def prepare(self, config: Config, change: Change, lineup: Lineup) -> None:
        """After the commit, `start` runs the new ones."""
        refuse_if_no_channel(config)
        served = self._served.values()
        running = [each.planned for each in served if not each.has_ended]
        failed = [each.planned.settings for each in served if each.has_ended]
        planner = ChannelPlanner(config, change, lineup, running)
        left_out = [each.settings for each in self.left_out]
        await planner.plan([*left_out, *failed])
        change.on_commit(partial(self._take_over, planner, change))

    def start(self) -> None:
        for served in self._served.values():
            if served.task is None:
                served.task = self._tasks.spawn(self._run(served))
                served.task.add_done_callback(self._note_end)

    async def not_connected(self) -> list[str]:
        """Waits for the last reload's new connections. Returns a warning for each not ready."""

        def waiting() -> list[_Served]:
            return [each for each in self._connecting if not each.gateway.connected]

        def is_trying(served: _Served) -> bool:
            return not (served.has_failed or self._waits_for_turns(served))

        await ends_within(lambda: any(map(is_trying, waiting())), _CONNECTING_SECS)
        warnings = []
        for served in waiting():
            if self._waits_for_turns(served):
                warnings.append(f"{served.channel.name} listens once its earlier turns have ended.")
            else:
                warnings.append(f"{served.channel.name} is not connected. The log says why.")
        return warnings

    async def close(self) -> None:
        self._is_closed = True
        await self._tasks.close()
        for served in [*self._served.values(), *self._leaving]:
            await served.channel.close()  # A gateway that never ran has not closed its own.

    def _waits_for_turns(self, served: _Served) -> bool:
        """It was removed and has come back, while its earlier gateway is still at work."""
        earlier = [each for each in self._leaving if each.channel.name == served.channel.name]
        return any(room.busy for each in earlier for room in each.gateway.rooms)

    def _take_over(self, planner: ChannelPlanner, change: Change) -> None:
        old, self._served, self._connecting = self._served, {}, []
        applied, agents = change.report.applied, self._roster.started
        for name, planned in planner.planned.items():
            served = old.pop(name, None)
            if served is None or (served.has_ended and planned.fresh):
                applied.append(f"channel {name}: added")
                served = self._add(planned, agents)
            elif differences := self._update(served, planned):
                applied.append(f"channel {name}: {differences}")
            self._served[name] = served
            hosts = _hosts_of(planned.settings, agents)
            if hosts != served.gateway.context.agents:
                served.gateway.context.agents = hosts
            if not served.channel.settings.allow_from:
                change.warn(f"{name}: allow_from is empty, so nobody is admitted")
        for name, served in old.items():
            if not served.has_ended:
                applied.append(f"channel {name}: removed")
                self._remove(served)
        self.left_out = planner.left_out
        self.current[:] = [each.gateway for each in self._served.values()]

    def _add(self, planned: PlannedChannel, agents: Mapping[str, Host]) -> _Served:
        assert planned.fresh
        channel = ReconnectingChannel(planned.fresh)
        gateway = self._open_gateway(channel, agents[planned.settings.agent])
        self._attach(planned.fresh, gateway)
        gateway.context.turn_slots = slots = TurnSlots(planned.settings.max_concurrent_turns)
        served = _Served(gateway, channel, planned, slots)
        self._connecting.append(served)
        return served

    def _update(self, served: _Served, planned: PlannedChannel) -> str:
        """Returns what has changed, in words."""
        gateway, before = served.gateway, served.planned.settings
        served.planned, said = planned, []
        if keys := _changed_keys(before, planned.settings):
            said.append(f"changed ({', '.join(keys)})")
        if planned.fresh:
            self._attach(planned.fresh, gateway)
            served.channel.reconnect(planned.fresh)
            gateway.note_reconnection()
            self._connecting.append(served)
            said.append("connected anew")
        elif keys:
            served.channel.settings = planned.settings
        gateway.context.admission.configure(served.channel.settings)
        served.slots.resize(planned.settings.max_concurrent_turns)
        return ", ".join(said)

    def _remove(self, served: _Served) -> None:
        served.gateway.context.closing = True
        served.gateway.scheduler.configure([])
        served.channel.stop_listening()
        self._leaving.append(served)
        self._tasks.spawn(self._let_finish(served))

    async def _let_finish(self, served: _Served) -> None:
        rooms = served.gateway.rooms
        for room in rooms:
            if room.waiting:
                room.remark(_NOT_RUN)
            if room.follow_ups.background.running:
                room.remark(_TASKS_END)
            room.follow_ups.note_waiting(True)
        await asyncio.sleep(_POLL_SECS)  # A room is busy with a remark only once it has begun it.
        with suppress(TimeoutError):
            async with asyncio.timeout(_FINISHING_SECS):
                while not await ends_within(lambda: any(each.busy for each in rooms), _POLL_SECS):
                    for room in rooms:
                        if room.is_asking:
                            await room.stop_because(_REMOVED)
        if served.task:
            served.task.cancel()
            await asyncio.wait([served.task])
        self._leaving.remove(served)

    async def _run(self, served: _Served) -> None:
        """One channel's failure is not another's."""
        gateway, name = served.gateway, served.channel.name
        # Two gateways on one account would both take up its stored messages.
        for earlier in list(self._leaving):
            if earlier.channel.name == name and earlier.task:
                await asyncio.wait([earlier.task])
        try:
            await gateway.run()
        except Exception as error:
            gateway.outage = Outage.of(error)
            is_bug = not isinstance(error, CauceError)
            log.error("%s: %s", name, error, exc_info=is_bug)

    def _note_end(self, task: asyncio.Task[None]) -> None:
        for served in self._served.values():
            if served.has_ended:
                served.gateway.tried.set()
        self._note_whether_any_is_left()

    def _note_whether_any_is_left(self) -> None:
        if self.running:
            self.none_left.clear()
        elif not (self._is_closed or self._is_changing):
            self.none_left.set()


def refuse_if_no_channel(config: Config) -> None:
    with config.blame("channels"):
        if not config.channels:
            raise ConfigError("there is nothing to serve. Add a channel, or use `cauce chat`.")


def _hosts_of(settings: ChannelSettings, started: Mapping[str, Host]) -> list[Host]:
    """The channel's own agent, and then those of its `agents` that have started."""
    first = started[settings.agent]
    listed = [started[name] for name in settings.agents if name in started]
    return [first, *(each for each in listed if each is not first)]


def _changed_keys(old: ChannelSettings, new: ChannelSettings) -> list[str]:
    before = msgspec.structs.asdict(old)
    return [key for key, value in msgspec.structs.asdict(new).items() if before.get(key) != value]
