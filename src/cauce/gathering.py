"""How long a stream's deltas may pile up unread.

Waking up costs more than decoding a delta does, and a room shows new text only with each draft.
So the more streams are open, the less often each is read, but always just before its next draft.
A reply tells the streams of its turn when that is, through `cadence`.
"""

import math
from contextvars import ContextVar
from dataclasses import dataclass

LEAD_SECS = 0.06
"""A stream is read so long before a draft, for its text to get there."""
_EAGER_READS = 30
_STREAMS_PER_STEP = 25
"""With each so many open streams, deltas wait once more their usual time."""
_MOST_STEPS = 40
_MOST_STEPS_WITH_NO_DRAFT = 5


@dataclass
class Cadence:
    """When a reply writes its next draft, by the event loop's clock. That reply owns it."""

    due_at: float = -math.inf
    interval_secs: float = 0.0

    def secs_until_needed(self, now: float) -> float | None:
        """Until a draft wants what comes after `now`. None if no draft is planned."""
        for draft_at in (self.due_at, self.due_at + self.interval_secs):
            if now < draft_at - 2 * LEAD_SECS:
                return draft_at - LEAD_SECS - now
        return None


cadence: ContextVar[Cadence | None] = ContextVar("cadence", default=None)


def secs_to_gather(usual_secs: float, streams: int, reads: int, now: float) -> float:
    """For one of `streams` open ones, after so many `reads`. The first words are never held up."""
    steps = min(1 + streams / _STREAMS_PER_STEP, _MOST_STEPS)
    steps_with_no_draft = min(steps, _MOST_STEPS_WITH_NO_DRAFT)
    if reads <= _EAGER_READS / steps_with_no_draft:
        return 0.0
    drafts = cadence.get()
    needed_in = drafts.secs_until_needed(now) if drafts else None
    if needed_in is None:
        return usual_secs * steps_with_no_draft
    return min(usual_secs * steps, needed_in)
