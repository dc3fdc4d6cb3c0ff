"""`cauce worker`: a worker, until a signal."""

import asyncio
from pathlib import Path

from cauce.app.setup import config_scanner
from cauce.app.worker import working
from cauce.cli import process
from cauce.cli.exports import Exports
from cauce.cli.logs import Log
from cauce.cli.setup import required_path
from cauce.output.policy import OutputPolicy


async def work(path: Path | None, labels: list[str]) -> None:
    hangups, exports = process.Hangups(), Exports(channels=False)
    config = exports.read(required_path(path))
    scanner = config_scanner(config)
    log = Log(config.settings.log_format, OutputPolicy(scanner).redact)
    async with working(config, labels, scanner, log.following(exports.reread)) as reloads:
        asked = process.asked_to_end(hangups)
        async with asyncio.TaskGroup() as tasks:
            reloading = tasks.create_task(hangups.answer_with(reloads.reload))
            await asked.wait()
            reloading.cancel()
