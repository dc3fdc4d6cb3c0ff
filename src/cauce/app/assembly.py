"""The parts of a service, and how a config is applied to them, at the start and at each reload."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol, runtime_checkable

from cauce.app.change import Change, Reread
from cauce.app.gateways import Gateways, refuse_if_no_channel
from cauce.app.lock import only_service
from cauce.app.log import Entry
from cauce.app.reloads import Reloads
from cauce.app.roster import Roster
from cauce.app.send_socket import listening
from cauce.app.setup import hook_function, unmaskable_secrets
from cauce.app.status import Health, Status
from cauce.app.triggers import Triggers, served_triggers
from cauce.app.voice import Voice
from cauce.config.load import Config
from cauce.core.channel import Channel
from cauce.core.errors import StartError
from cauce.core.monitor import Monitor
from cauce.core.overview import Overview
from cauce.core.processes import Launcher
from cauce.core.session import Host
from cauce.delivery.hook import guarded
from cauce.gateway.gateway import Gateway
from cauce.gateway.overview import RoomsOverview
from cauce.output.policy import OutputPolicy
from cauce.process.launcher import PlainLauncher
from cauce.store.conversations import Conversations
from cauce.store.database import Database

log = logging.getLogger(__name__)


@runtime_checkable
class KeepsOwnMessages(Protocol):
    """A channel with no platform behind it, such as the web page, which so needs the store."""

    def attach(
        self, db: Database, status: Status, overview: Overview, launcher: Launcher
    ) -> None: ...


class Assembly:
    """The agents, gateways, triggers and transcriber of a service. `assemble` starts them."""

    def __init__(
        self,
        config: Config,
        policy: OutputPolicy,
        errors: Sequence[Entry],
        folder: Path | None,
        reread: Reread,
        db: Database,
        launcher: Launcher,
    ) -> None:
        assert policy.scanner
        self._db = db
        self._launcher = launcher
        self._policy = policy
        self._hook = hook_function(config)
        self._monitor = Monitor()
        self._roster = Roster(launcher, policy.scanner, folder)
        self._voice = Voice(launcher)
        self.gateways = Gateways(self._roster, self._open_gateway, self._attach)
        self.reloads = Reloads(config, policy.scanner, self._roster, reread, self._apply)
        self._triggers = Triggers(config, self.gateways.current)
        self._status = Status(config, self._roster, self.gateways, db, policy, errors)

    async def start(self, stack: AsyncExitStack) -> None:
        """They run until `stack` unwinds."""
        config = self.reloads.config
        stack.push_async_callback(self._roster.close)
        stack.push_async_callback(self._voice.close)
        await self._start_monitoring(config, stack)
        stack.push_async_callback(self._triggers.close)
        sends = await stack.enter_async_context(AsyncExitStack())
        stack.push_async_callback(self.gateways.close)
        stack.push_async_callback(self.reloads.close)
        await self.reloads.start()
        try:
            await sends.enter_async_context(listening(config.state_dir, self._triggers.send))
        except StartError as error:
            log.warning("`cauce send` will not work: %s", error)
        await self._roster.repeat_stops(Conversations(self._db))
        self.gateways.start()

    async def _apply(self, config: Config, change: Change) -> None:
        old = self.reloads.config
        hook = hook_function(config)
        lineup = self._roster.prepare(config, change)
        await self.gateways.prepare(config, change, lineup)
        for name in dict.fromkeys(target.agent for _, target in served_triggers(config)):
            await lineup.add_or_leave_out(name)  # Its firings then say so in their room.
        self._voice.prepare(config, change)
        if not change.is_start:
            for warning in unmaskable_secrets(config):
                change.warn(warning)
            change.report.applied += self._triggers.changes_in(config)
            change.undo.push_async_callback(self._triggers.apply, old, self._roster.started)
        with change.blame(config, "webhooks"):
            await self._triggers.prepare(config)
        change.on_commit(partial(self._take_over, config, hook, change))
        was_connected = self.gateways.any_connected
        change.commit()
        await self._triggers.apply(config, self._roster.started)
        if change.is_start:
            return
        with self.gateways.changing():
            self.gateways.start()
            for warning in await self.gateways.not_connected():
                change.warn(warning)
            if was_connected and self.gateways.all_failed:
                await self.reloads.go_back_to(old, change)

    def _take_over(
        self, config: Config, hook: Callable[..., object] | None, change: Change
    ) -> None:
        if hook != self._hook:
            change.report.applied.append("output.on_message_sending: changed")
            self._hook = hook
            self._policy = replace(self._policy, hook=guarded(hook) if hook else None)
        self._status.config = config
        for gateway in self.gateways.current:
            gateway.context.policy = self._policy
            gateway.context.transcriber = self._voice.transcriber

    def _open_gateway(self, channel: Channel, agent: Host) -> Gateway:
        path = self.reloads.config.path
        gateway = Gateway(channel, agent, self._policy, self._db, self._monitor, config_path=path)
        gateway.context.reload = self.reloads.reload_for_a_room
        return gateway

    def _attach(self, channel: Channel, gateway: Gateway) -> None:
        if isinstance(channel, KeepsOwnMessages):
            overview = RoomsOverview(gateway.context, gateway.rooms)
            channel.attach(self._db, self._status, overview, self._launcher)

    async def _start_monitoring(self, config: Config, stack: AsyncExitStack) -> None:
        if settings := config.settings.monitoring:
            from cauce.app.monitoring import Metrics

            self._monitor = metrics = Metrics()
            self._policy = replace(self._policy, count_masks=metrics.masked)
            health = Health(self._db, self._roster, self.gateways)
            await stack.enter_async_context(metrics.served(settings, health))


async def assemble(
    config: Config,
    policy: OutputPolicy,
    errors: Sequence[Entry],
    folder: Path | None,
    reread: Reread,
    stack: AsyncExitStack,
) -> Assembly:
    """Take the state folder, and start all that the config describes, until `stack` unwinds."""
    refuse_if_no_channel(config)
    launcher = PlainLauncher(stack.enter_context(only_service(config.state_dir)))
    db = await stack.enter_async_context(Database(config.state_dir))
    assembly = Assembly(config, policy, errors, folder, reread, db, launcher)
    await assembly.start(stack)
    return assembly
