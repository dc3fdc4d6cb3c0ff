"""A turn's two clocks: its timeout and the silence watchdog. Time comes in as an argument."""

from typing import Literal

SILENCE_SECS = 360.0
"""The CLI sits out a stalled API stream for 300 s before it retries. A tool beats every 30 s."""
INTERRUPT_GRACE_SECS = 3.0

Cause = Literal["timeout", "cancelled", "silence"]


class Watch:
    def __init__(self, now: float, timeout: float) -> None:
        self._deadline = now + timeout
        self._heard = now
        self._paused_at: float | None = None
        self._give_up_at: float | None = None
        self.cause: Cause | None = None

    def heard(self, now: float) -> None:
        self._heard = now

    def pause(self, now: float, paused: bool) -> None:
        """Neither clock runs while a person is being asked."""
        if paused and self._paused_at is None:
            self._paused_at = now
        elif not paused and self._paused_at is not None:
            self._deadline += now - self._paused_at
            self._paused_at, self._heard = None, now

    def interrupted(self, now: float, cause: Cause) -> None:
        self.cause, self._give_up_at = cause, now + INTERRUPT_GRACE_SECS

    def due(self, now: float) -> Cause | None:
        """The cause for an interrupt, if it is time for one."""
        if self.cause or self._paused_at is not None:
            return None
        if now >= self._deadline:
            return "timeout"
        return "silence" if now >= self._heard + SILENCE_SECS else None

    def given_up(self, now: float) -> bool:
        return self._give_up_at is not None and now >= self._give_up_at

    def seconds_left(self, now: float) -> float | None:
        if self._give_up_at is not None:
            return self._give_up_at - now
        if self._paused_at is not None:
            return None
        return min(self._deadline, self._heard + SILENCE_SECS) - now
