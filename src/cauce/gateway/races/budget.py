"""One budget for all of a race's attempts."""

from collections.abc import Sequence

from msgspec.structs import replace

from cauce.core.session import Host, Turn
from cauce.gateway.record import TurnRecord


class RaceBudget:
    """The lowest `per_turn_usd` among the agents that race. A `RaceRun` owns it."""

    def __init__(self, agents: Sequence[Host]) -> None:
        limits = [agent.budget.per_turn_usd for agent in agents]
        self.limit_usd = min(filter(None, limits), default=None)
        self.attempts = len(agents)
        self.records: list[TurnRecord] = []

    @property
    def left_usd(self) -> float | None:
        if self.limit_usd is None:
            return None
        return self.limit_usd - sum(each.progress.spent.cost_usd for each in self.records)


class SharingRecord(TurnRecord):
    """The record of an attempt's turn, which is stopped once the race's budget is spent.

    A worker goes on without its gateway, and cannot see what the others spend. So an attempt there
    gets an equal share, and no more.
    """

    _race_budget: RaceBudget
    _share_usd: float | None = None

    def draw_on(self, budget: RaceBudget) -> None:
        """Call it before the turn runs."""
        self._race_budget = budget
        budget.records.append(self)

    async def turn_to_run(self) -> Turn:
        turn, budget = await super().turn_to_run(), self._race_budget
        limits = [each for each in (turn.allowance_usd, budget.limit_usd) if each is not None]
        if limits and self._agent.outlives_gateway:
            self._share_usd = min(limits) / budget.attempts
        limits += [each for each in (self._share_usd, budget.left_usd) if each is not None]
        return replace(turn, allowance_usd=min(limits, default=None))

    async def over_budget(self) -> str | None:
        budget = self._race_budget
        if budget.left_usd is not None and budget.left_usd <= 0:
            return f"Stopped at the race's budget of ${budget.limit_usd:g}."
        if reason := await super().over_budget():
            return reason
        if self._share_usd is not None and self.progress.spent.cost_usd >= self._share_usd:
            return f"Stopped at its share of the budget, ${self._share_usd:.4f}."
        return None
