"""The agent's request for a schedule: checked, put to the room with its times, and stored."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from cauce.core.errors import CauceError
from cauce.core.events import ApprovalRequest, Request
from cauce.core.incoming import Address
from cauce.core.requests import WantedSchedule
from cauce.core.session import Answer
from cauce.gateway.answers import Verdict
from cauce.gateway.triggers.scheduler import Scheduler
from cauce.gateway.triggers.wanted import timing_of
from cauce.store.schedules import ScheduleSpec

SHOWN_TIMES = 3
NEEDS_SERVICE = "Schedules need a room of `cauce serve` or `cauce web`."


@dataclass(frozen=True)
class Proposals:
    """Decides the requests for a schedule in one turn, whose `Approvals` owns it."""

    scheduler: Scheduler | None
    """None in a terminal."""
    place: Address
    agent: str

    async def decide(
        self, request: ApprovalRequest, ask: Callable[[Request], Awaitable[Verdict]]
    ) -> Verdict:
        """Nobody is asked about one that could not be added. The model is told why."""
        try:
            if self.scheduler is None:
                raise CauceError(NEEDS_SERVICE)
            wanted, now = _read(request), self.scheduler.clock.now()
            spec = ScheduleSpec(
                timing=timing_of(wanted, now),
                prompt=wanted.prompt.strip(),
                address=self.place,
                agent=self.agent,
            )
            await self.scheduler.refuse_if_full(self.place.room)
            verdict = await ask(_worded(request, spec, now))
            if verdict.answer and verdict.answer.allowed:
                await self.scheduler.add(replace(spec, added_by=verdict.person))
        except CauceError as error:
            return Verdict(Answer(request.id, False, f"Not scheduled: {error}"), "refused", "")
        return verdict


def _read(request: ApprovalRequest) -> WantedSchedule:
    try:
        return msgspec.json.decode(request.detail, type=WantedSchedule)
    except msgspec.DecodeError:  # A worker masks it as text.
        raise CauceError("leave any secret out of the prompt.") from None


def _worded(request: ApprovalRequest, spec: ScheduleSpec, now: float) -> ApprovalRequest:
    """The model's words come last, so that they cannot pass for the times."""
    times = [spec.timing.spell(each) for each in spec.timing.next_times(now, SHOWN_TIMES)]
    lines = [f"When: {spec.timing}", *(f"Next: {each}" for each in times), "", spec.prompt]
    reason = "Each time, a turn starts here by itself, until /schedule removes it."
    return replace(request, detail="\n".join(lines), language="", reason=reason)
