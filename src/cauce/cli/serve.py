"""`cauce serve`: every configured channel, until a signal."""

import asyncio
import gc
import logging
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from cauce.app.agents import Agents
from cauce.app.setup import output_policy
from cauce.app.status import Status
from cauce.channels.registry import build_channel
from cauce.cli import process
from cauce.cli.logs import Log
from cauce.config.load import Config
from cauce.core.channel import Channel
from cauce.core.errors import CauceError, ConfigError, StartError
from cauce.core.monitor import Monitor
from cauce.core.session import Host
from cauce.gateway.gateway import Gateway
from cauce.store.accounts import Accounts
from cauce.store.database import Database

log = logging.getLogger(__name__)


async def serve(config: Config, agents_in: Path | None = None) -> None:
    """`agents_in` is the folder of any agent that has no `working_dir`."""
    with config.blame("channels"):
        if not config.channels:
            raise ConfigError("there is nothing to serve. Add a channel, or use `cauce chat`.")
    policy = output_policy(config)
    logs = Log(config.settings.log_format, policy.redact)
    async with AsyncExitStack() as stack:
        stack.enter_context(process.only_service(config.state_dir))
        db = await stack.enter_async_context(Database(config.state_dir))
        agents = Agents(config, stack, agents_in)
        gateways: list[Gateway] = []
        monitor = Monitor()
        if settings := config.settings.monitoring:
            from cauce.app.monitoring import Metrics

            monitor = Metrics()
            await stack.enter_async_context(monitor.served(settings, gateways))
        policy = replace(policy, count_masks=monitor.masked)
        for channel, agent in await _pairs(config, agents):
            gateways.append(gateway := Gateway(channel, agent, policy, db, monitor))
            if attach := getattr(channel, "attach", None):  # It keeps its own messages.
                status = Status(config, agents, gateways, Accounts(db), logs.recent)
                attach(db, status, gateway.rooms_elsewhere)
        agents.keep_spares()
        gc.freeze()
        gc.set_threshold(20_000, 20, 50)  # By default, a busy service stops for it too often.
        gc.enable()
        await _until_asked_to_end(gateways, config.settings.shutdown_grace)


async def _pairs(config: Config, agents: Agents) -> list[tuple[Channel, Host]]:
    """A channel or an agent that cannot start is left out, unless none can."""
    pairs: list[tuple[Channel, Host]] = []
    failures = []
    for index, settings in enumerate(config.channels):
        try:
            with config.blame("channels", index):
                channel = build_channel(settings, config.state_dir, config.environ)
                if any(other.name == channel.name for other, _ in pairs):
                    raise ConfigError("an earlier channel uses this account. Give each its own.")
            pairs.append((channel, await agents.get(settings.agent)))
        except CauceError as error:
            failures.append(error)
            continue
        if not channel.settings.allow_from:
            log.warning("%s: allow_from is empty, so nobody is admitted", channel.name)
    for failure in failures[not pairs :]:
        log.error("%s", failure)
    if not pairs:
        raise failures[0]
    return pairs


async def _until_asked_to_end(gateways: list[Gateway], grace: float) -> None:
    asked = process.asked_to_end()

    async def run(gateway: Gateway) -> None:
        """One channel's failure is not another's."""
        try:
            await gateway.run()
        except CauceError as error:
            log.error("%s: %s", gateway.channel.name, error)
        left.remove(gateway)
        if not left:
            asked.set()

    left = list(gateways)
    async with asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(run(gateway)) for gateway in gateways]
        await asked.wait()
        if turns := sum(gateway.running for gateway in left):
            log.info("ending; %d running turns have %g s to finish", turns, grace)
        await asyncio.gather(*(gateway.drain(grace) for gateway in left))
        for task in running:
            task.cancel()
    if not left:
        raise StartError("no channel is left running. See the errors above.")
