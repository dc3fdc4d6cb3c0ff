"""Which of a config's channels keep their connection, and which need a new one."""

import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass

import msgspec

from cauce.app.change import Change
from cauce.app.roster import Lineup
from cauce.channels.registry import build_channel
from cauce.channels.web.settings import WebSettings
from cauce.config.load import Config, secret_names
from cauce.core.channel import Channel
from cauce.core.errors import CauceError, ConfigError
from cauce.core.settings import ChannelSettings, DraftSettings, ModeSettings
from cauce.gateway.outage import Outage

_READ_AT_EACH_USE = {*ModeSettings.__struct_fields__, *DraftSettings.__struct_fields__} - {"type"}
"""The keys that all channels share. Any other is a channel's own, and may shape its connection."""


@dataclass(frozen=True)
class PlannedChannel:
    """An entry of `channels` that can start."""

    name: str
    settings: ChannelSettings
    connection: dict[str, object]
    """All that its connection is made from."""
    fresh: Channel | None
    """None if the running connection stays."""


@dataclass(frozen=True)
class LeftOutChannel:
    """An entry of `channels` that cannot start."""

    settings: ChannelSettings
    outage: Outage


class ChannelPlanner:
    """Gets the channels of one config ready, with their agents. It connects none of them."""

    def __init__(
        self, config: Config, change: Change, lineup: Lineup, running: Iterable[PlannedChannel]
    ) -> None:
        self.planned: dict[str, PlannedChannel] = {}
        self.left_out: list[LeftOutChannel] = []
        self._config = config
        self._change = change
        self._lineup = lineup
        self._running = list(running)

    async def plan(self, left_out_before: list[ChannelSettings]) -> None:
        """At a start, one that fails is left out. At a reload, only if it was left out already."""
        change, failures = self._change, []
        for index, settings in enumerate(self._config.channels):
            try:
                planned = await self._channel_with_its_agent(index, settings)
            except CauceError as error:
                if not (change.is_start or self._was_left_out(settings, left_out_before)):
                    raise
                failures.append(error)
                self.left_out.append(LeftOutChannel(settings, Outage.of(error)))
                continue
            self.planned[planned.name] = planned
            for name in settings.agents:
                await self._lineup.add_or_leave_out(name)
        fatal = None if self.planned else failures.pop(0)
        for failure in failures:
            change.leave_out(failure)
        if fatal:
            raise fatal

    def _was_left_out(self, settings: ChannelSettings, left_out: list[ChannelSettings]) -> bool:
        """Its people and limits may have changed, as when someone is removed from every channel."""
        if settings in left_out:
            return True
        if any(_starts_alike(settings, each.settings) for each in self._running):
            return False
        return any(_starts_alike(settings, each) for each in left_out)

    async def _channel_with_its_agent(
        self, index: int, settings: ChannelSettings
    ) -> PlannedChannel:
        config, change = self._config, self._change
        async with AsyncExitStack() as stack:
            with change.blame(config, "channels", index), config.blame("channels", index):
                planned = await self._channel(settings, stack)
            await self._lineup.add(settings.agent)
            change.undo.push_async_exit(stack.pop_all())
        return planned

    async def _channel(self, settings: ChannelSettings, stack: AsyncExitStack) -> PlannedChannel:
        config, connection = self._config, _connection_of(settings, self._config)
        if kept := next((each for each in self._running if each.connection == connection), None):
            planned = PlannedChannel(kept.name, settings, connection, None)
        else:
            channel = build_channel(settings, config.state_dir, config.environ)
            stack.push_async_callback(channel.close)
            planned = PlannedChannel(channel.name, settings, connection, channel)
        if planned.name in self.planned:
            raise ConfigError("an earlier channel uses this account. Give each its own.")
        if planned.fresh and not self._change.is_start:
            await planned.fresh.check()
            if isinstance(settings, WebSettings) and settings.port:
                await self._try_port(settings)
        return planned

    async def _try_port(self, page: WebSettings) -> None:
        if page.port in _ports_of(self.planned.values()):
            raise ConfigError("an earlier channel has this port. Choose another.", ("port",))
        # One that a running page gives up is free by the time that this one listens.
        port = 0 if page.port in _ports_of(self._running) else page.port
        try:
            server = await asyncio.get_running_loop().create_server(
                asyncio.Protocol, page.host, port, start_serving=False
            )
        except OSError as error:
            raise ConfigError(f"{error.strerror}. Choose another `port` or `host`.") from None
        except UnicodeError:
            raise ConfigError("this is no host name. Correct it.", ("host",)) from None
        server.close()


def _ports_of(channels: Iterable[PlannedChannel]) -> set[int]:
    return {each.settings.port for each in channels if isinstance(each.settings, WebSettings)}


def _own_keys(settings: ChannelSettings) -> dict[str, object]:
    values = msgspec.structs.asdict(settings)
    return {key: value for key, value in values.items() if key not in _READ_AT_EACH_USE}


def _starts_alike(one: ChannelSettings, other: ChannelSettings) -> bool:
    return one.agent == other.agent and _own_keys(one) == _own_keys(other)


def _connection_of(settings: ChannelSettings, config: Config) -> dict[str, object]:
    own = _own_keys(settings)
    if isinstance(settings, WebSettings):
        own["agent"] = settings.agent  # Its rooms are stored under that name.
        return own | {"token": config.environ.get(settings.token_env or "")}
    proxies = [name for name in config.environ if name.lower().endswith("_proxy")]
    variables = [*secret_names(settings), *proxies]
    return own | {f"${name}": config.environ.get(name, "").strip() for name in variables}
