"""`cauce serve`: the service, until a signal."""

import asyncio
import gc
from pathlib import Path

from cauce.app.service import running
from cauce.app.setup import output_policy
from cauce.cli import process
from cauce.cli.logs import Log
from cauce.config.load import Config


async def serve(config: Config, agents_in: Path | None = None) -> None:
    """`agents_in` is the folder of any agent that has no `working_dir`."""
    policy = output_policy(config)
    log = Log(config.settings.log_format, policy.redact)
    async with running(config, policy, log.recent, agents_in) as service:
        gc.freeze()
        gc.set_threshold(20_000, 20, 50)  # By default, a busy service stops for it too often.
        gc.enable()
        asked = process.asked_to_end()
        async with asyncio.TaskGroup() as tasks:
            failing = tasks.create_task(service.wait())
            await asked.wait()
            failing.cancel()
