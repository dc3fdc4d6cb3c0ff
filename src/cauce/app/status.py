"""How the service is doing: what `/healthz` and the web channel's status view show."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from cauce.agent.agent import Agent
from cauce.app.activity import schedules, tasks
from cauce.app.gateways import Gateways
from cauce.app.log import Entry
from cauce.app.problems import Problems
from cauce.app.roster import Roster
from cauce.config.load import Config
from cauce.core.errors import StoreError
from cauce.core.events import Usage
from cauce.core.wire import Json
from cauce.output.policy import OutputPolicy
from cauce.store.accounts import Accounts, today
from cauce.store.database import Database

DAYS = 14


@dataclass
class Health:
    """Whether a message would be answered now. The service owns it."""

    db: Database
    roster: Roster
    gateways: Gateways

    async def __call__(self) -> Json:
        gateways = self.gateways.current
        channels = {gateway.channel.name: gateway.connected for gateway in gateways}
        problems = [f"{name} is not connected" for name, up in channels.items() if not up]
        if left_out := len(self.gateways.left_out):
            problems.append(f"{left_out} of the channels could not start; see the log")
        for gateway in gateways:
            if gateway.is_failing:
                problems.append(f"calls to {gateway.channel.name} keep failing")
        if self.roster.nats and not self.roster.nats.up:
            problems.append("NATS cannot be used")
        try:
            await self.db.probe()
        except StoreError:
            problems.append("the store cannot be written to")
        report: Json = {"ok": not problems, "channels": channels}
        if problems:
            report["problems"] = problems
        return report


@dataclass
class Status:
    """What is wrong, what is due or running, the channels, the agents and the spend.

    The service owns it. It answers even if the store or NATS cannot be used.
    """

    config: Config
    roster: Roster
    gateways: Gateways
    db: Database
    policy: OutputPolicy
    errors: Sequence[Entry]

    async def __call__(self) -> Json:
        spent: defaultdict[str, Usage] = defaultdict(Usage)
        with suppress(StoreError):  # It is among the problems.
            for day, _, _, usage in await Accounts(self.db).by_day(DAYS):
                spent[day] += usage
        days = {day: spent[day] for day in map(today, reversed(range(DAYS)))}
        workers = await self.roster.nats.workers() if self.roster.nats else []
        without_worker = self._without_worker({label for each in workers for label in each.labels})
        problems = await Problems(self.roster, self.gateways, self.db, without_worker).all()
        gateways = list(self.gateways.current)
        return {
            "problems": [each.shown(self.policy) for each in problems],
            "schedules": await schedules(gateways, self.policy),
            "tasks": tasks(gateways, self.policy),
            "channels": [
                {
                    "name": gateway.channel.name,
                    "agent": gateway.agent_name,
                    "connected": gateway.connected,
                    "running": gateway.running,
                }
                for gateway in gateways
            ],
            "agents": [
                {
                    "name": name,
                    "model": build.host.model_names[0],
                    "runs_on": self.config.agent(name).entry.runs_on,
                    "pool": build.host.processes if isinstance(build.host, Agent) else {},
                }
                for name, build in self.roster.builds.items()
            ],
            "workers": msgspec.to_builtins(workers),
            "errors": list(self.errors),
            "spend": [
                {
                    "day": day,
                    "usd": each.cost_usd,
                    "tokens": each.input + each.output,
                    "unpriced": each.unpriced,
                    "estimated": each.estimated,
                }
                for day, each in days.items()
            ],
        }

    def _without_worker(self, labels: set[str]) -> list[tuple[str, str]]:
        wanted = {name: self.config.agent(name).entry.runs_on for name in self.roster.builds}
        return [
            (name, label) for name, label in wanted.items() if label and label.lower() not in labels
        ]
