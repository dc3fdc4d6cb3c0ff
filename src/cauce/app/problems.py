"""Finds all that is wrong with the service now, for the status view."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

from cauce.app import problem
from cauce.app.gateways import Gateways
from cauce.app.problem import APPLY, Kind, Problem
from cauce.app.roster import Roster
from cauce.core.errors import StoreError
from cauce.gateway.gateway import Gateway
from cauce.gateway.triggers.scheduler import MAX_FAILURES
from cauce.store.accounts import Accounts
from cauce.store.database import Database
from cauce.store.schedules import Schedule, StoredSchedules

LISTED_TURNS = 20

_CHECK_NETWORK = "cauce keeps trying. Check the network and the platform's status."


@dataclass
class Problems:
    """Looks at each part of the service. It keeps nothing itself."""

    roster: Roster
    gateways: Gateways
    db: Database
    without_worker: Sequence[tuple[str, str]] = ()
    """The agents whose label no worker has, each with that label."""

    async def all(self) -> list[Problem]:
        """The most pressing first, and of one kind, the latest."""
        found = [*await self._of_store(), *self._of_cluster(), *self._left_out()]
        for gateway in self.gateways.current:
            found += self._of_channel(gateway)
        with suppress(StoreError):  # `_of_store` has said so.
            found += await self._spent_budgets()
            for gateway in list(self.gateways.current):
                found += await self._paused_schedules(gateway)
        found += await self._failed_turns()
        return sorted(found, key=lambda each: (get_args(Kind).index(each.kind), -(each.at or 0)))

    async def _of_store(self) -> list[Problem]:
        try:
            await self.db.probe()
        except StoreError as error:
            remedy = "Free some space, or mend the permissions. Turns wait until then."
            return [Problem("store", "The store cannot be written to", str(error), remedy)]
        return []

    def _of_cluster(self) -> list[Problem]:
        nats = self.roster.nats
        if nats is None or nats.up:
            return [problem.of_missing_worker(*each) for each in self.without_worker]
        detail = "No agent on a worker can answer."
        remedy = "Check that the server runs, and the config's `cluster`. cauce keeps trying."
        since = time.time() - nats.down_secs
        return [Problem("cluster", "NATS cannot be used", detail, remedy, since)]

    def _left_out(self) -> list[Problem]:
        found = [problem.of_left_out_agent(*each) for each in self.roster.left_out.items()]
        for each in self.gateways.left_out:
            name = each.settings.id or each.settings.type
            found.append(problem.of_channel(name, each.outage, has_ended=True))
        return found

    def _of_channel(self, gateway: Gateway) -> list[Problem]:
        name = gateway.channel.name
        if outage := gateway.outage or self.gateways.refused_call(gateway):
            return [problem.of_channel(name, outage, gateway not in self.gateways.running)]
        if not gateway.connected:
            title, detail = f"{name} is not connected", "It is still connecting."
        elif failure := gateway.context.limited.failure:
            title, detail = f"Calls to {name} keep failing", str(failure)
        else:
            return []
        return [Problem("channel", title, detail, _CHECK_NETWORK, channel=name)]

    async def _spent_budgets(self) -> list[Problem]:
        found = []
        for name, build in self.roster.builds.items():
            if not (limit := build.host.budget.per_day_usd):
                continue
            spent = await Accounts(self.db).spent_today(name)
            if spent.cost_usd >= limit:
                title = f"Today's budget of {name} is spent"
                detail = f"It has spent ${spent.cost_usd:.2f} of ${limit:g}, and begins no turn."
                remedy = f"Go on tomorrow, or raise `per_day_usd` and then {APPLY}."
                found.append(Problem("budget", title, detail, remedy))
        return found

    async def _paused_schedules(self, gateway: Gateway) -> list[Problem]:
        """Those that have paused themselves, and not those that a person has."""
        channel, found = gateway.channel.name, []
        for schedule in await StoredSchedules(self.db, channel).all():
            if schedule.due is None and await _keeps_failing(gateway, schedule):
                title = f"Schedule {schedule.name} has paused itself"
                detail = f"It has failed {MAX_FAILURES} times in a row."
                remedy = f"Deal with the cause, then send `/schedule resume {schedule.name}` there."
                room = schedule.spec.address.room
                found.append(Problem("schedule", title, detail, remedy, None, channel, room))
        return found

    async def _failed_turns(self) -> list[Problem]:
        found = []
        for gateway in list(self.gateways.current):
            for failed in await gateway.context.failures.all():
                found.append(problem.of_failed_turn(gateway.channel.name, failed))
        found.sort(key=lambda each: each.at or 0, reverse=True)
        if len(found) <= LISTED_TURNS:
            return found
        return [*found[:LISTED_TURNS], problem.of_more_failed_turns(len(found) - LISTED_TURNS)]


async def _keeps_failing(gateway: Gateway, schedule: Schedule) -> bool:
    latest = await gateway.firings.stored.latest(schedule.origin, MAX_FAILURES)
    failed = [number for number, outcome in latest if outcome == "failed"]
    return len(failed) == MAX_FAILURES and min(failed) > schedule.failures_after
