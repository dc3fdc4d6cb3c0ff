"""Sets up all that one storm runs on: the model, the platforms, the folders, NATS and cauce."""

import sys
from collections import Counter
from pathlib import Path

from tests.chaos import folders, triggers
from tests.chaos.leaks import Leaks
from tests.chaos.machine import Disk
from tests.chaos.model import Model
from tests.chaos.platforms.matrix import Matrix
from tests.chaos.platforms.web import Web
from tests.chaos.services import Service, agent_config, channel_config
from tests.chaos.store import Store
from tests.chaos.weather import Weather
from tests.support.agents import api_environment
from tests.support.command import CAUCE
from tests.support.model_server import serving
from tests.support.nats import PASSWORDS, Nats
from tests.support.synapse import homeserver

ROOT = Path(__file__).parents[2]


class Stage:
    """`nats`, `worker` and `firings_room` are None unless the plan needs them."""

    def __init__(self, plan, top):
        self.plan = plan
        self.top = top
        self.tally = Counter()
        self.weather = Weather(plan, self.tally)
        self.leaks = Leaks(self.tally)
        self.model = Model(plan, self.weather, self.leaks)
        self.triggers = triggers.Triggers(plan.deliveries, self.tally)
        self.disk = Disk(top / "disk", megabytes=32 + len(plan.tasks) // 50)
        self.store = Store(top / "state", self.disk)
        self.folders = {agent: folders.prepare(top, agent, self.leaks) for agent in plan.agents}
        self.repositories = [self.folders[agent] for agent in plan.agents if agent.has_repository]
        self.platforms = []
        self.nats = self.worker = self.firings_room = None

    async def set_up(self, stack, sabotage=None):
        """Nothing of cauce runs yet. `stack` ends the rest."""
        env = api_environment(await stack.enter_async_context(serving(self.model.server.app)))
        env |= {"PASSPHRASE": self.leaks.password, **PASSWORDS, **self.triggers.env}
        await self._open_platforms(stack)
        for platform in self.platforms:
            env |= platform.env
        command = CAUCE
        if sabotage:
            command = (sys.executable, "-m", "tests.chaos.sabotage", sabotage)
            env["PYTHONPATH"] = str(ROOT)
        self.gateway = Service(self.top, [*command, "serve"], env)
        if remote := [agent for agent in self.plan.agents if agent.is_on_a_worker]:
            self.nats = Nats(self.top)
            self.nats.port = triggers.PORT - 1
            await self.nats.start()
            stack.push_async_callback(self.nats.stop)
            self.worker = Service(self.top / "worker", [*command, "worker", "--label", "far"], env)
            self.worker.configure(
                agents=[agent_config(agent, self.folders[agent]) for agent in remote],
                cluster=self.nats.settings("worker", capacity=64),
            )
        if self.plan.deliveries:
            self.firings_room = self.platforms[0].open_room(triggers.ROOM)

    def configure_gateway(self, with_schedule):
        config = {"agents": [], "channels": list(map(channel_config, self.platforms))}
        for agent, folder in self.folders.items():
            config["agents"].append(agent_config(agent, folder))
            if agent.is_on_a_worker:
                config["agents"][-1]["runs_on"] = "far"
                config["cluster"] = self.nats.settings("gateway")
        if self.firings_room:
            config |= self.triggers.config(config["channels"][0]["id"], with_schedule)
        self.gateway.configure(**config)

    @property
    def rooms(self):
        """Those that people write in."""
        every_room = [room for platform in self.platforms for room in platform.rooms.values()]
        return [room for room in every_room if room is not self.firings_room]

    async def _open_platforms(self, stack):
        synapse = None
        for number, lane in enumerate(self.plan.lanes):
            parts = (number, lane, self.weather, self.leaks)
            if lane.platform == "matrix":
                if synapse is None:
                    (self.top / "synapse").mkdir()
                    synapse = stack.enter_context(homeserver(self.top / "synapse"))
                platform = Matrix(*parts)
                await stack.enter_async_context(platform.running(synapse))
            elif lane.platform == "web":
                platform = Web(*parts)
                await stack.enter_async_context(platform.running())
            else:
                from tests.chaos.platforms.telegram import Telegram  # aiogram takes seconds.

                platform = Telegram(*parts)
                await stack.enter_async_context(platform.running())
            self.platforms.append(platform)
