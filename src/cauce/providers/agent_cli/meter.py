"""What a turn of Codex or of an ACP agent costs."""

from msgspec.structs import replace

from cauce.core.events import Usage
from cauce.core.settings import PriceSettings
from cauce.prices import priced_now

_STAND_IN = "claude-opus-4-5"


def estimate(
    usage: Usage, model: str, price: PriceSettings | None, url: str | None = None
) -> Usage:
    """A model with no known price counts as an expensive one, so that a budget still holds."""
    if not (priced := priced_now(usage, model, price, url)).unpriced:
        return priced
    return replace(priced_now(usage, _STAND_IN), estimated=priced.unpriced)


class Meter:
    """Prices the tokens of one turn, which owns it. `load_prices` must have been called."""

    def __init__(self, price: PriceSettings | None, url: str | None, allowance: float | None):
        self._price = price
        self._url = url
        self._allowance = allowance
        self._spent_usd = 0.0

    @property
    def is_over_budget(self) -> bool:
        return self._allowance is not None and self._spent_usd >= self._allowance

    def count_at_the_proxy(self, usage: Usage, model: str) -> Usage:
        """For `ApiProxy`. These CLIs are priced alike with and without one."""
        return self.count(usage, model)

    def count(self, usage: Usage, model: str) -> Usage:
        """Without a budget, a cost that is unknown stays so."""
        if not usage.cost_usd:
            find_price = priced_now if self._allowance is None else estimate
            usage = find_price(usage, model, self._price, self._url)
        self._spent_usd += usage.cost_usd
        return usage
