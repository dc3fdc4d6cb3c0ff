"""The service: every configured channel with its agent, in the caller's event loop."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from cauce.app.assembly import assemble
from cauce.app.change import ReloadReport, Reread
from cauce.app.gateways import Gateways
from cauce.app.log import Entry, masked_log
from cauce.app.reloads import Reloads, read_again
from cauce.app.setup import output_policy, read_config
from cauce.config.load import Config
from cauce.core.errors import StartError
from cauce.output.policy import OutputPolicy
from cauce.waiting import wait_out

log = logging.getLogger(__name__)


class Service:
    """The running channels. `serve` owns it, and ends it when its block is left."""

    def __init__(self, gateways: Gateways, reloads: Reloads) -> None:
        self._gateways = gateways
        self._reloads = reloads

    async def wait(self) -> None:
        """Until it is cancelled. Raises `StartError` if every channel has failed for good."""
        await self._gateways.none_left.wait()
        raise StartError("no channel is left running. The log says why.")

    async def started(self) -> None:
        """Until each channel is ready, or has failed a first time."""
        for gateway in self._gateways.running:
            await gateway.tried.wait()
        if not self._gateways.running:
            await self.wait()

    async def reload(self) -> ReloadReport:
        """Apply the config file and its `.env` as they are now. Running turns go on.

        If any of it is wrong or cannot start, this raises a `CauceError`, and none of it applies.
        """
        return await self._reloads.reload()

    async def drain(self) -> None:
        """Start no more turns, and give those that run `shutdown_grace` to finish."""
        await self._reloads.close()
        config, gateways = self._reloads.config, self._gateways.running
        grace = config.settings.shutdown_grace
        if turns := sum(gateway.running for gateway in gateways):
            log.info("ending; %d running turns have %g s to finish", turns, grace)
        await asyncio.gather(*(gateway.drain(grace) for gateway in gateways))

    async def close(self) -> None:
        """End the channels and their turns at once, ahead of the block's end."""
        await self._reloads.close()
        await self._gateways.close()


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
    config: Config,
    policy: OutputPolicy,
    errors: Sequence[Entry],
    folder: Path | None = None,
    reread: Reread = read_again,
) -> AsyncIterator[Service]:
    """`folder` is where an agent with no `working_dir` works."""
    async with AsyncExitStack() as stack:
        assembly = await assemble(config, policy, errors, folder, reread, stack)
        service = Service(assembly.gateways, assembly.reloads)
        yield service
        await service.drain()
