"""The agents of a service or a worker, from one config to the next."""

import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cauce.app.agents import Agents
from cauce.app.builds import Build, differences, local_recipe, remote_recipe
from cauce.app.change import Change
from cauce.app.named_agent import NamedAgent
from cauce.config.load import AgentConfig, Config
from cauce.core.errors import CauceError
from cauce.core.processes import Launcher
from cauce.core.session import Host
from cauce.core.state import STOP_OWED
from cauce.gateway.outage import Outage
from cauce.output.scanner import Scanner
from cauce.store.conversations import Conversations
from cauce.tasks import Tasks
from cauce.waiting import wait_out

if TYPE_CHECKING:
    from cauce.cluster.link import Link


class Roster:
    """Owns every build, the replaced ones too until nothing uses them, and the link to NATS."""

    def __init__(
        self,
        launcher: Launcher,
        scanner: Scanner,
        folder: Path | None = None,
        worker_dir: Path | None = None,
    ) -> None:
        """`folder` and `worker_dir` are as for `Agents`."""
        self.worker_dir = worker_dir
        self.nats: Link | None = None
        self.builds: dict[str, Build] = {}
        """Those of the config in force, by name."""
        self.left_out: dict[str, Outage] = {}
        """Why each of those that could not start did not, by name."""
        self.agents_for = partial(
            Agents,
            folder=folder,
            worker_dir=worker_dir,
            launcher=launcher,
            can_schedule=True,
            scanner=scanner,
        )
        self._link_stack = AsyncExitStack()
        self._named: dict[str, NamedAgent] = {}
        self._closers = Tasks()
        self._retired: dict[asyncio.Task[None], Build] = {}

    @property
    def started(self) -> dict[str, Host]:
        return {name: self._named[name.casefold()] for name in self.builds}

    def prepare(self, config: Config, change: Change) -> "Lineup":
        """Once `change` is committed, only the agents that the line-up was asked for remain."""
        lineup = Lineup(self, config, change)
        change.on_commit(partial(self._take_over, lineup, change))
        return lineup

    async def link(self, config: Config, change: Change) -> "Link":
        if self.nats is None:
            self.nats = await self.agents_for(config, self._link_stack).link()
            change.undo.push_async_callback(self._close_link)
        return self.nats

    async def repeat_stops(self, conversations: Conversations) -> None:
        """Those that an earlier process still owed to workers."""
        if self.nats is None:
            return
        from cauce.cluster.remote import RemoteAgent

        for name, build in self.builds.items():
            if isinstance(build.host, RemoteAgent):
                for state in await conversations.states_with(STOP_OWED, name):
                    build.host.repeat_stop(state)

    async def close(self) -> None:
        self._retire(self.builds.values())
        self.builds = {}
        for build in self._retired.values():
            build.uses.stop_waiting()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._close_link)
            for closing in self._retired:
                stack.push_async_callback(wait_out, closing)

    def _take_over(self, lineup: "Lineup", change: Change) -> None:
        old, self.builds = self.builds, lineup.builds
        self.left_out = {name: Outage.of(error) for name, error in lineup.failures.items()}
        applied = change.report.applied
        for name in sorted(old.keys() - self.builds.keys()):
            applied.append(f"agent {name}: removed")
            self._named[name.casefold()].become(None)
        for name, build in self.builds.items():
            if name not in old:
                applied.append(f"agent {name}: added")
            elif parts := differences(old[name].recipe, build.recipe):
                applied.append(f"agent {name}: changed ({', '.join(parts)})")
            self._named.setdefault(name.casefold(), NamedAgent(build)).become(build)
            build.keep_spares(name in lineup.asked_for)
        self._retire(build for name, build in old.items() if self.builds.get(name) is not build)

    def _retire(self, builds: Iterable[Build]) -> None:
        for build in builds:
            closing = self._closers.spawn(build.close_once_unused())
            self._retired[closing] = build
            closing.add_done_callback(self._retired.pop)

    async def _close_link(self) -> None:
        self.nats = None
        await self._link_stack.aclose()


class Lineup:
    """The builds of a config that is not yet in force. An unchanged agent keeps its own."""

    def __init__(self, roster: Roster, config: Config, change: Change) -> None:
        self.builds: dict[str, Build] = {}
        self.asked_for: set[str] = set()
        """The others are only delegated to, and so need no spares."""
        self.failures: dict[str, CauceError] = {}
        self._roster = roster
        self._config = config
        self._change = change

    async def add(self, name: str) -> None:
        """Raises if the agent cannot start."""
        agent = self._config.agent(name)
        if agent.name in self.failures:
            raise self.failures[agent.name]
        try:
            with self._change.blame(self._config, "agents", agent.index):
                await self._build(agent)
        except CauceError as error:
            self.failures[agent.name] = error
            raise
        self.asked_for.add(agent.name)

    async def add_or_leave_out(self, name: str) -> None:
        """For one that a channel can do without. A reload may leave out only what was left out."""
        try:
            await self.add(name)
        except CauceError as error:
            if not (self._change.is_start or name in self._roster.left_out):
                raise
            self._change.leave_out(error)

    async def _build(self, agent: AgentConfig) -> Build:
        if agent.name in self.builds:
            return self.builds[agent.name]
        roster, config = self._roster, self._config
        delegates = []
        if agent.entry.runs_on and not roster.worker_dir:
            await roster.link(config, self._change)
            recipe = remote_recipe(config, agent)
        else:
            delegates = [await self._build(config.agent(name)) for name in agent.delegates]
            recipe = local_recipe(config, agent, roster.worker_dir, delegates)
        build = roster.builds.get(agent.name)
        if build is None or build.recipe != recipe:
            async with AsyncExitStack() as stack:
                agents = roster.agents_for(config, stack)
                agents.nats = roster.nats
                agents.started = {each.host.name: each.host for each in delegates}
                host = await agents.get(agent.name)
                build = Build(agent, host, recipe, stack.pop_all(), delegates)
            self._change.undo.push_async_callback(build.close_once_unused)
        self.builds[agent.name] = build
        return build
