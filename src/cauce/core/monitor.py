"""What a gateway tells an operator's metrics, and the ids that its log lines carry."""

from contextvars import ContextVar

from cauce.core.events import Usage

conversation_id: ContextVar[str] = ContextVar("conversation", default="")
turn_id: ContextVar[str] = ContextVar("turn", default="")


class Monitor:
    """Hears of what metrics count, and counts nothing.

    The service owns it, and puts a subclass in its place when metrics are on.
    """

    def first_text(self, channel: str, seconds: float) -> None:
        return None

    def turn_ended(self, agent: str, outcome: str, usage: Usage) -> None:
        return None

    def rate_limited(self, channel: str, seconds: float) -> None:
        return None

    def masked(self, count: int) -> None:
        return None
