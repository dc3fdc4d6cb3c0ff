"""A worker: hosts sessions for a gateway elsewhere."""

import asyncio
import re
import secrets
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from cauce.app.agents import Agents
from cauce.app.lock import only_service
from cauce.config.load import Config
from cauce.config.schema import LABEL
from cauce.core.errors import ConfigError, StartError
from cauce.core.session import Host
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import Scanner
from cauce.process.launcher import PlainLauncher


async def work(
    config: Config, labels: list[str], scanner: Scanner, once_ready: Callable[[], asyncio.Event]
) -> None:
    """Until the event that `once_ready` returns is set, and the running turns have ended."""
    labels = [label.strip().lower() for label in labels]
    if not all(re.fullmatch(LABEL, label) for label in labels):
        raise ConfigError("a label is made of letters, digits, `-` and `_`.")
    names = [a.name for a in config.agents if (a.entry.runs_on or labels[0]).lower() in labels]
    with config.blame("agents"):
        if not names:
            raise ConfigError(f"no agent has `runs_on: {labels[0]}`. Check `--label`.")
    policy = OutputPolicy(scanner)
    async with AsyncExitStack() as stack:
        home, owner = _free_home(config.state_dir, labels[0], stack)
        agents = Agents(config, stack, home=home, launcher=PlainLauncher(owner), can_schedule=True)
        link = await agents.link()
        from cauce.cluster.masking import StandIns
        from cauce.cluster.worker import Worker

        assert config.settings.cluster
        hosts: list[Host] = [await agents.get(name) for name in names]
        agents.keep_spares()
        name, key = _identity(home)
        capacity = config.settings.cluster.capacity
        worker = Worker(link, name, labels, hosts, capacity, policy, StandIns(scanner.secrets, key))
        asked = once_ready()
        async with asyncio.TaskGroup() as tasks:
            running = tasks.create_task(worker.run())
            await asked.wait()
            await worker.drain(config.settings.shutdown_grace)
            running.cancel()


def _free_home(state_dir: Path, label: str, stack: AsyncExitStack) -> tuple[Path, str]:
    """Workers that share a machine and a config get a folder each. Also returns its owner."""
    number = 1
    while True:
        home = state_dir / f"worker-{label}-{number}"
        try:
            return home, stack.enter_context(only_service(home))
        except StartError:
            number += 1


def _identity(home: Path) -> tuple[str, bytes]:
    """Its name, and the key of the stand-ins for its secrets."""
    if not (file := home / "identity").exists():
        host = re.sub(r"[^A-Za-z0-9-]", "-", socket.gethostname())[:30]
        (fresh := home / "identity.new").touch(mode=0o600)
        fresh.write_text(f"{host}-{secrets.token_hex(3)} {secrets.token_hex(16)}")
        fresh.replace(file)
    name, key = file.read_text().split()
    return name, key.encode()
