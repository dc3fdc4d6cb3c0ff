"""What a turn cost. The CLI tells only at the end, and as a sum over its whole session."""

from msgspec.structs import replace

from cauce.core.events import Final, Usage
from cauce.core.settings import PriceSettings
from cauce.core.state import State, TextKey
from cauce.prices import load_prices
from cauce.providers.agent_cli.meter import estimate
from cauce.providers.claude_code.history import SESSION, Resume

_TOTAL = TextKey("claude_spent")
"""The CLI's cost figure, which adds up over a session, its resumptions and its forks."""
_UNKNOWN = "unknown"


def session_total(resume: Resume | None, state: State) -> float | None:
    """The CLI's figure before a turn. None if it includes what was spent in a terminal."""
    if resume is None:
        return 0.0
    key = _TOTAL if resume.session == SESSION.read(state) else _total_of_earlier(resume.session)
    total = key.read(state)
    return None if resume.file or total == _UNKNOWN else float(total or 0)


def total_entry(total: float | None) -> dict[str, str]:
    return _TOTAL.entry(_UNKNOWN if total is None else str(total))


def entry_on_leaving(state: State) -> dict[str, str]:
    """A session that is left keeps its figure, since `/undo` may fork it again."""
    return _total_of_earlier(SESSION.read(state)).entry(_TOTAL.read(state))


def _total_of_earlier(session: str) -> TextKey:
    return TextKey(f"claude_spent_{session}")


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
            usage = estimate(usage, model, self._price)
        self._counted += usage
        return usage

    def count_at_the_proxy(self, usage: Usage, model: str) -> Usage:
        """It is always estimated, since the CLI's figure lacks what its commands have spent."""
        self._at_the_proxy = True
        self._counted += (usage := estimate(usage, model, self._price))
        return usage

    def settle(self, final: Final) -> tuple[Usage, Final]:
        """The correction to what has been counted, and the `Final` with its cost."""
        rest = _tokens_beyond(final.usage, self._counted)
        counted = self._counted + rest
        if (total := final.metadata.get("total_cost_usd")) is None:
            unpriced = 0 if counted.cost_usd else counted.input + counted.output
            usage = replace(counted, unpriced=unpriced)
            return replace(rest, unpriced=unpriced), replace(final, usage=usage)
        cost = self._reported(total)
        estimated = 0
        if cost is None or (self._at_the_proxy and round(counted.cost_usd - cost, 9) > 0):
            cost, estimated = counted.cost_usd, counted.estimated
        usage = replace(counted, cost_usd=cost, estimated=estimated)
        final = replace(final, usage=usage, metadata=final.metadata | {"cost_usd": cost})
        correction = replace(
            rest, cost_usd=cost - counted.cost_usd, estimated=estimated - counted.estimated
        )
        return correction, final

    def _reported(self, total: float) -> float | None:
        """This turn's share of the CLI's sum, if that can be told."""
        if self._spent_before is None:
            return None
        if total < self._spent_before:
            return total  # A process that was killed may not have saved its figure.
        return total - self._spent_before


def _tokens_beyond(whole: Usage, counted: Usage) -> Usage:
    return Usage(
        input=max(whole.input - counted.input, 0),
        output=max(whole.output - counted.output, 0),
        cache_read=max(whole.cache_read - counted.cache_read, 0),
        cache_write=max(whole.cache_write - counted.cache_write, 0),
    )
