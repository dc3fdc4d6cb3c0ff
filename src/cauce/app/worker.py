"""A worker: hosts sessions for a gateway elsewhere."""

import asyncio
import re
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cauce.app.change import Change, Reread
from cauce.app.lock import only_service
from cauce.app.reloads import Reloads
from cauce.app.roster import Roster
from cauce.config.load import Config
from cauce.config.schema import LABEL
from cauce.core.errors import ConfigError, StartError
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import Scanner
from cauce.process.launcher import PlainLauncher

if TYPE_CHECKING:
    from cauce.cluster.link import Link
    from cauce.cluster.worker import Worker


@asynccontextmanager
async def working(
    config: Config, labels: list[str], scanner: Scanner, reread: Reread
) -> AsyncIterator[Reloads]:
    """It works while the block runs. Leaving it gives running turns `shutdown_grace` to end."""
    labels = [label.strip().lower() for label in labels]
    if not all(re.fullmatch(LABEL, label) for label in labels):
        raise ConfigError("a label is made of letters, digits, `-` and `_`.")
    _agents_for(labels, config)  # Raises for a wrong label, before a folder is made for it.
    async with AsyncExitStack() as stack:
        worker_dir, owner = _claim_worker_dir(config.state_dir, labels[0], stack)
        roster = Roster(PlainLauncher(owner), scanner, worker_dir=worker_dir)
        stack.push_async_callback(roster.close)
        hosting = _Hosting(labels, roster, scanner, worker_dir)
        reloads = Reloads(config, scanner, roster, reread, hosting.apply)
        stack.push_async_callback(reloads.close)
        await reloads.start()
        assert hosting.worker
        async with asyncio.TaskGroup() as tasks:
            running = tasks.create_task(hosting.worker.run())
            yield reloads
            await reloads.close()
            await hosting.worker.drain(reloads.config.settings.shutdown_grace)
            running.cancel()


class _Hosting:
    """Applies each config to the worker, which the first one makes."""

    def __init__(
        self, labels: list[str], roster: Roster, scanner: Scanner, worker_dir: Path
    ) -> None:
        self.worker: Worker | None = None
        self._labels = labels
        self._roster = roster
        self._scanner = scanner
        self._worker_dir = worker_dir
        self._capacity = 0

    async def apply(self, config: Config, change: Change) -> None:
        names = _agents_for(self._labels, config)
        link = await self._roster.link(config, change)
        lineup = self._roster.prepare(config, change)
        for name in names:
            await lineup.add(name)
        assert config.settings.cluster
        capacity = config.settings.cluster.capacity
        self.worker = self.worker or self._new_worker(link)
        change.commit()
        if capacity != self._capacity:
            change.report.applied.append("cluster.capacity: changed")
            self._capacity = capacity
        started = self._roster.started
        self.worker.configure([started[name] for name in names], capacity, self._scanner.secrets)

    def _new_worker(self, link: "Link") -> "Worker":
        from cauce.cluster.masking import StandIns
        from cauce.cluster.worker import Worker

        name, key = _identity(self._worker_dir)
        policy = OutputPolicy(self._scanner)
        return Worker(link, name, self._labels, [], 0, policy, StandIns([], key))


def _agents_for(labels: list[str], config: Config) -> list[str]:
    """An agent that has no `runs_on` runs on any worker."""
    names = [
        agent.name
        for agent in config.agents
        if not agent.entry.runs_on or agent.entry.runs_on.lower() in labels
    ]
    with config.blame("agents"):
        if not names:
            raise ConfigError(f"no agent has `runs_on: {labels[0]}`. Check `--label`.")
    return names


def _claim_worker_dir(state_dir: Path, label: str, stack: AsyncExitStack) -> tuple[Path, str]:
    """Workers that share a machine and a config get a state folder each.

    Also returns the mark that this worker's processes carry.
    """
    number = 1
    while True:
        worker_dir = state_dir / f"worker-{label}-{number}"
        try:
            return worker_dir, stack.enter_context(only_service(worker_dir))
        except StartError:
            number += 1


def _identity(worker_dir: Path) -> tuple[str, bytes]:
    """Its name, and the key of the stand-ins for its secrets."""
    if not (file := worker_dir / "identity").exists():
        host = re.sub(r"[^A-Za-z0-9-]", "-", socket.gethostname())[:30]
        (fresh := worker_dir / "identity.new").touch(mode=0o600)
        fresh.write_text(f"{host}-{secrets.token_hex(3)} {secrets.token_hex(16)}")
        fresh.replace(file)
    name, key = file.read_text().split()
    return name, key.encode()
