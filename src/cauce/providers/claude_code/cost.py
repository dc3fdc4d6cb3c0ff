"""What a turn cost. The CLI tells only at the end, and as a sum over its whole session."""

import re

from msgspec.structs import astuple, replace

from cauce.core.events import Final, Usage
from cauce.core.settings import PriceSettings
from cauce.prices import load_prices, priced_now


class Meter:
    """Counts the cost of one turn. That turn's `LiveProcess.ask` owns it."""

    def __init__(
        self, price: PriceSettings | None, spent_before: float | None, allowance: float | None
    ) -> None:
        """`spent_before` is unknown if the session was last used in a terminal."""
        self._price = price
        self._allowance = allowance
        self._at_the_proxy = False
        self._spent_before = spent_before
        self._counted = Usage()

    @property
    def is_over_budget(self) -> bool:
        return self._allowance is not None and self._counted.cost_usd >= self._allowance

    async def count(self, usage: Usage, model: str) -> Usage:
        """With a budget, each step is estimated, so that a turn can be stopped on its way."""
        if self._allowance is not None or self._spent_before is None:
            await load_prices(self._price)
            usage = self._estimate(usage, model)
        self._counted += usage
        return usage

    def count_at_the_proxy(self, usage: Usage, model: str) -> Usage:
        """It is always estimated, since the CLI's figure lacks what its commands have spent."""
        self._at_the_proxy = True
        self._counted += (usage := self._estimate(usage, model))
        return usage

    def settle(self, final: Final) -> tuple[Usage, Final]:
        """The correction to what has been counted, and the `Final` with its cost."""
        counted, whole = self._counted, final.usage
        rest = Usage(
            *(max(a - b, 0) for a, b in zip(astuple(whole)[:4], astuple(counted)[:4], strict=True))
        )
        counted += rest
        if (total := final.metadata.get("total_cost_usd")) is None:
            unknown = 0 if counted.cost_usd else counted.input + counted.output
            return replace(rest, unpriced=unknown), replace(
                final, usage=replace(counted, unpriced=unknown)
            )
        if self._spent_before is None:
            cost = counted.cost_usd
        elif total >= self._spent_before:
            cost = total - self._spent_before
        else:  # A process that was killed may not have saved its figure, which then starts lower.
            cost = total
        if self._at_the_proxy:
            cost = max(cost, counted.cost_usd)
        metadata = final.metadata | {"cost_usd": cost}
        final = replace(final, usage=replace(counted, cost_usd=cost), metadata=metadata)
        return replace(rest, cost_usd=cost - counted.cost_usd), final

    def _estimate(self, usage: Usage, model: str) -> Usage:
        for like in _relatives(model):
            if not (estimate := priced_now(usage, like, self._price)).unpriced:
                return estimate
        return usage


def _relatives(model: str) -> list[str]:
    """The model, then earlier ones of its family, for a price list that does not have it yet."""
    found = re.search(r"(claude-[a-z]+)-(\d+)(?:-(\d)\b)?", model)
    earlier = range(int(found[3] or 0), 0, -1) if found else ()
    family = [f"{found[1]}-{found[2]}-{minor}" for minor in earlier] if found else []
    return [model, *family, "claude-opus-4-5"]
