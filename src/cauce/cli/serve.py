"""`cauce serve`: the service, until a signal."""

import asyncio
import gc
from pathlib import Path

from cauce.app.change import Reread
from cauce.app.service import running
from cauce.app.setup import output_policy
from cauce.cli import process
from cauce.cli.exports import Exports
from cauce.cli.logs import Log
from cauce.cli.setup import required_path
from cauce.config.load import Config


async def serve(path: Path | None) -> None:
    hangups, exports = process.Hangups(), Exports()
    await run_service(exports.read(required_path(path)), exports.reread, hangups)


async def run_service(
    config: Config,
    reread: Reread,
    hangups: process.Hangups | None = None,
    agents_in: Path | None = None,
) -> None:
    """Without `hangups`, SIGHUP ends it. `agents_in` is for any agent with no `working_dir`."""
    policy = output_policy(config)
    log = Log(config.settings.log_format, policy.redact)
    async with running(config, policy, log.recent, agents_in, log.following(reread)) as service:
        gc.freeze()
        # By default, a busy service stops for the collector too often. The middle generation is
        # kept small, since to walk a large one holds up every conversation.
        gc.set_threshold(10_000, 1, 100)
        gc.enable()
        asked = process.asked_to_end(hangups)
        async with asyncio.TaskGroup() as tasks:
            watching = [tasks.create_task(service.wait())]
            if hangups:
                watching.append(tasks.create_task(hangups.answer_with(service.reload)))
            await asked.wait()
            for task in watching:
                task.cancel()
