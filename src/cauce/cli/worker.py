"""`cauce worker`: hosts sessions for a gateway elsewhere."""

import asyncio
import re
import secrets
import socket
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path

from cauce.app.agents import Agents
from cauce.app.setup import config_scanner
from cauce.cli import process
from cauce.cli.logs import Log
from cauce.config.load import Config
from cauce.config.schema import LABEL
from cauce.core.errors import ConfigError, StartError
from cauce.core.session import Host
from cauce.output.policy import OutputPolicy


async def work(config: Config, labels: list[str]) -> None:
    labels = [label.strip().lower() for label in labels]
    if not all(re.fullmatch(LABEL, label) for label in labels):
        raise ConfigError("a label is made of letters, digits, `-` and `_`.")
    names = [a.name for a in config.agents if (a.entry.runs_on or labels[0]).lower() in labels]
    with config.blame("agents"):
        if not names:
            raise ConfigError(f"no agent has `runs_on: {labels[0]}`. Check `--label`.")
    scanner = config_scanner(config)
    policy = OutputPolicy(scanner)
    Log(config.settings.log_format, policy.redact)
    async with AsyncExitStack() as stack:
        home = _free_home(config.state_dir, labels[0], stack)
        agents = Agents(config, stack, home=home)
        link = await agents.link()
        from cauce.cluster.masking import StandIns
        from cauce.cluster.worker import Worker

        assert config.settings.cluster
        hosts: list[Host] = [await agents.get(name) for name in names]
        agents.keep_spares()
        name, key = _identity(home)
        capacity = config.settings.cluster.capacity
        worker = Worker(link, name, labels, hosts, capacity, policy, StandIns(scanner.secrets, key))
        asked = process.asked_to_end()
        async with asyncio.TaskGroup() as tasks:
            running = tasks.create_task(worker.run())
            await asked.wait()
            await worker.drain(config.settings.shutdown_grace)
            running.cancel()


def _free_home(state_dir: Path, label: str, stack: AsyncExitStack) -> Path:
    """Workers that share a machine and a config get a folder each."""
    for seat in count(1):
        try:
            stack.enter_context(process.only_service(home := state_dir / f"worker-{label}-{seat}"))
        except StartError:
            continue
        break
    return home


def _identity(home: Path) -> tuple[str, bytes]:
    """Its name, and the key of the stand-ins for its secrets."""
    if not (file := home / "identity").exists():
        host = re.sub(r"[^A-Za-z0-9-]", "-", socket.gethostname())[:30]
        (fresh := home / "identity.new").touch(mode=0o600)
        fresh.write_text(f"{host}-{secrets.token_hex(3)} {secrets.token_hex(16)}")
        fresh.replace(file)
    name, key = file.read_text().split()
    return name, key.encode()
