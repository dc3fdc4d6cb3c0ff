"""What the web channel's status view shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from cauce.agent.agent import Agent
from cauce.app.agents import Agents
from cauce.config.load import Config
from cauce.core.events import Usage
from cauce.core.wire import Json
from cauce.gateway.gateway import Gateway
from cauce.store.accounts import Accounts, today

DAYS = 14


@dataclass
class Status:
    config: Config
    agents: Agents
    gateways: Sequence[Gateway]
    accounts: Accounts
    errors: Sequence[dict[str, str]]

    async def __call__(self) -> Json:
        spent: defaultdict[str, Usage] = defaultdict(Usage)
        for day, _, _, usage in await self.accounts.by_day(DAYS):
            spent[day] += usage
        days = {day: spent[day] for day in map(today, reversed(range(DAYS)))}
        return {
            "channels": [
                {
                    "name": g.channel.name,
                    "agent": g.channel.settings.agent,
                    "connected": g.connected,
                    "running": g.running,
                }
                for g in self.gateways
            ],
            "agents": [
                {
                    "name": name,
                    "model": host.model_names[0],
                    "runs_on": self.config.agent(name).entry.runs_on,
                    "pool": host.processes if isinstance(host, Agent) else {},
                }
                for name, host in self.agents.started.items()
            ],
            "workers": msgspec.to_builtins(await self.agents.nats.workers())
            if self.agents.nats
            else [],
            "errors": list(self.errors),
            "spend": [
                {
                    "day": day,
                    "usd": each.cost_usd,
                    "tokens": each.input + each.output,
                    "unpriced": each.unpriced,
                }
                for day, each in days.items()
            ],
        }
