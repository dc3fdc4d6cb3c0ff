"""The service: every configured channel with its agent, in the caller's event loop."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from cauce.app.agents import Agents
from cauce.app.lock import only_service
from cauce.app.log import Entry, masked_log
from cauce.app.send_socket import listening
from cauce.app.setup import output_policy, read_config
from cauce.app.status import Health, Status
from cauce.app.triggers import Triggers, served_triggers
from cauce.app.voice import open_transcriber
from cauce.channels.registry import build_channel
from cauce.config.load import Config
from cauce.core.channel import Channel
from cauce.core.errors import CauceError, ConfigError, StartError
from cauce.core.monitor import Monitor
from cauce.core.session import Host
from cauce.gateway.gateway import Gateway
from cauce.output.policy import OutputPolicy
from cauce.process.launcher import PlainLauncher
from cauce.store.accounts import Accounts
from cauce.store.conversations import Conversations
from cauce.store.database import Database
from cauce.waiting import wait_out

log = logging.getLogger(__name__)


@runtime_checkable
class KeepsOwnMessages(Protocol):
    """A channel with no platform behind it, such as the web page, which so needs the store."""

    def attach(
        self, db: Database, status: Status, unlisted: Callable[[], Awaitable[set[str]]]
    ) -> None: ...


class Service:
    """The running channels. `serve` owns it, and ends it when its block is left."""

    def __init__(self, gateways: Sequence[Gateway], shutdown_grace: float) -> None:
        self._shutdown_grace = shutdown_grace
        self._running = list(gateways)
        self._none_left = asyncio.Event()
        self._tasks = [asyncio.create_task(self._run(gateway)) for gateway in gateways]

    async def wait(self) -> None:
        """Until it is cancelled. Raises `StartError` if every channel has failed for good."""
        await self._none_left.wait()
        raise StartError("no channel is left running. The log says why.")

    async def started(self) -> None:
        """Until each channel is ready, or has failed a first time."""
        for gateway in list(self._running):
            await gateway.tried.wait()
        if not self._running:
            await self.wait()

    async def drain(self) -> None:
        """Start no more turns, and give those that run `shutdown_grace` to finish."""
        grace = self._shutdown_grace
        if turns := sum(gateway.running for gateway in self._running):
            log.info("ending; %d running turns have %g s to finish", turns, grace)
        await asyncio.gather(*(gateway.drain(grace) for gateway in self._running))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)

    async def _run(self, gateway: Gateway) -> None:
        """One channel's failure is not another's."""
        try:
            await gateway.run()
        except Exception as error:
            is_bug = not isinstance(error, CauceError)
            log.error("%s: %s", gateway.channel.name, error, exc_info=is_bug)
        self._running.remove(gateway)
        gateway.tried.set()
        if not self._running:
            self._none_left.set()


@asynccontextmanager
async def serve(path: str | Path) -> AsyncIterator[Service]:
    """Run what the config file at `path` describes, for as long as the block runs.

    The block begins once each channel is ready or has failed a first time. Leaving it gives the
    running turns `shutdown_grace` to finish. An exception or a cancellation ends them at once, as
    a kill would. No signal handler is installed, and `os.environ` is not changed.
    """
    config = read_config(Path(path))
    policy = output_policy(config)
    started: asyncio.Future[Service] = asyncio.get_running_loop().create_future()
    block_ended = asyncio.Event()

    async def run() -> None:
        with masked_log(policy.redact) as errors:
            async with running(config, policy, errors) as service:
                await service.started()
                started.set_result(service)
                await block_ended.wait()

    # A task of its own is cancelled only once, so nothing that the caller does cuts its end short.
    task = asyncio.create_task(run())
    try:
        either: list[asyncio.Future[Any]] = [task, started]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()
        yield started.result()
        block_ended.set()
        await asyncio.shield(task)
    finally:
        task.cancel()
        await wait_out(task)


@asynccontextmanager
async def running(
    config: Config, policy: OutputPolicy, errors: Sequence[Entry], folder: Path | None = None
) -> AsyncIterator[Service]:
    """Assemble the service. `folder` is where an agent with no `working_dir` works."""
    with config.blame("channels"):
        if not config.channels:
            raise ConfigError("there is nothing to serve. Add a channel, or use `cauce chat`.")
    async with AsyncExitStack() as stack:
        launcher = PlainLauncher(stack.enter_context(only_service(config.state_dir)))
        db = await stack.enter_async_context(Database(config.state_dir))
        agents = Agents(config, stack, folder, launcher=launcher, can_schedule=True)
        gateways: list[Gateway] = []
        health = Health(db, agents, gateways)
        monitor = await _monitor(config, health, stack)
        policy = replace(policy, count_masks=monitor.masked)
        status = Status(config, agents, gateways, Accounts(db), errors)
        transcriber = open_transcriber(config, stack, launcher)
        for channel, (agent, *others) in await _channels_with_agents(config, agents):
            gateway = Gateway(
                channel,
                agent,
                policy,
                db,
                monitor,
                others,
                config_path=config.path,
                transcriber=transcriber,
            )
            gateways.append(gateway)
            if isinstance(channel, KeepsOwnMessages):
                channel.attach(db, status, gateway.rooms_elsewhere)
        health.left_out = len(config.channels) - len(gateways)
        triggers = Triggers(config, gateways)
        stack.push_async_callback(triggers.close)
        await _start_trigger_agents(config, agents)
        await triggers.apply(config, agents.started)
        await _listen_for_sends(config, triggers, stack)
        await agents.repeat_stops(Conversations(db))
        agents.keep_spares()
        service = Service(gateways, config.settings.shutdown_grace)
        stack.push_async_callback(service.close)
        yield service
        await service.drain()


async def _monitor(config: Config, health: Health, stack: AsyncExitStack) -> Monitor:
    settings = config.settings.monitoring
    if not settings:
        return Monitor()
    from cauce.app.monitoring import Metrics

    metrics = Metrics()
    await stack.enter_async_context(metrics.served(settings, health))
    return metrics


async def _start_trigger_agents(config: Config, agents: Agents) -> None:
    """The firings of one that cannot start say so in their room."""
    for name in dict.fromkeys(target.agent for _, target in served_triggers(config)):
        try:
            await agents.get(name)
        except CauceError as error:
            log.error("%s", error)


async def _listen_for_sends(config: Config, triggers: Triggers, stack: AsyncExitStack) -> None:
    try:
        await stack.enter_async_context(listening(config.state_dir, triggers.send))
    except StartError as error:
        log.warning("`cauce send` will not work: %s", error)


async def _channels_with_agents(config: Config, agents: Agents) -> list[tuple[Channel, list[Host]]]:
    """A channel or an agent that cannot start is left out, unless none can."""
    pairs: list[tuple[Channel, list[Host]]] = []
    failures = []
    for index, settings in enumerate(config.channels):
        try:
            with config.blame("channels", index):
                channel = build_channel(settings, config.state_dir, config.environ)
                if any(other.name == channel.name for other, _ in pairs):
                    raise ConfigError("an earlier channel uses this account. Give each its own.")
            hosts = [await agents.get(settings.agent)]
        except CauceError as error:
            failures.append(error)
            continue
        pairs.append((channel, hosts))
        for name in settings.agents:
            try:
                if name != settings.agent:
                    hosts.append(await agents.get(name))
            except CauceError as error:
                failures.append(error)
        if not channel.settings.allow_from:
            log.warning("%s: allow_from is empty, so nobody is admitted", channel.name)
    fatal = None if pairs else failures.pop(0)
    for failure in failures:
        log.error("%s", failure)
    if fatal:
        raise fatal
    return pairs
