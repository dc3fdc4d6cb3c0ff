"""What an ACP agent says that it has spent. In a sandbox the proxy counts, and this is not used."""

from msgspec.structs import replace

from cauce.core import wire
from cauce.core.events import ContextFill, Usage
from cauce.core.wire import Json
from cauce.providers.acp.quirks import Quirks
from cauce.providers.agent_cli.launch import Launch
from cauce.providers.agent_cli.turn import LiveTurn


class Spending:
    """Follows one session's figures. Its client owns it."""

    def __init__(self, launch: Launch, quirks: Quirks) -> None:
        self.model = launch.model
        self._launch = launch
        self._quirks = quirks
        self._total_usd: float | None = None
        """The session's cost so far, as last reported."""
        self._booked_usd: float | None = 0.0
        """The same, before the running turn. None if that is not known."""

    def forget_total(self) -> None:
        """The session was resumed, and its figure includes turns that are booked already."""
        self._booked_usd = None

    def note(self, turn: LiveTurn, update: Json) -> None:
        turn.context = ContextFill(wire.number(update, "used"), wire.number(update, "size") or None)
        cost = wire.table(update, "cost")
        if cost.get("currency") == "USD" and isinstance(amount := cost.get("amount"), int | float):
            self._total_usd = amount

    def end_turn(self, turn: LiveTurn, counts: Json) -> None:
        """The tokens come only now, and from some agents never."""
        if self._launch.upstream:
            return
        usage, cost = self._tokens(counts), self._take_cost()
        if cost and not self._launch.settings.price:
            turn.note(replace(usage, cost_usd=cost))
        elif not counts:
            turn.note(Usage(unpriced=1))  # So that it is not shown as free.
        else:
            turn.spend(usage, self.model.rpartition("/")[2])
            if self._quirks.usage_is_of_last_request and turn.has_called:
                turn.note(Usage(unpriced=1))

    def _take_cost(self) -> float:
        booked, total = self._booked_usd, self._total_usd
        if total is None:
            return 0.0
        self._booked_usd = total
        return 0.0 if booked is None else max(total - booked, 0.0)

    def _tokens(self, counts: Json) -> Usage:
        read = wire.number(counts, "cachedReadTokens")
        written = wire.number(counts, "cachedWriteTokens")
        tokens_in = wire.number(counts, "inputTokens")
        if not self._quirks.cache_is_in_input:
            tokens_in += read + written
        tokens_out = wire.number(counts, "outputTokens") + wire.number(counts, "thoughtTokens")
        return Usage(tokens_in, tokens_out, read, written)
