"""`cauce worker`: a worker, until a signal."""

from cauce.app import worker
from cauce.app.setup import config_scanner
from cauce.cli import process
from cauce.cli.logs import Log
from cauce.config.load import Config
from cauce.output.policy import OutputPolicy


async def work(config: Config, labels: list[str]) -> None:
    scanner = config_scanner(config)
    Log(config.settings.log_format, OutputPolicy(scanner).redact)
    await worker.work(config, labels, scanner, process.asked_to_end)
