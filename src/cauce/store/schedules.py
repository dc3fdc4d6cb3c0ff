"""Schedules: those that people have added, and how far those of the config have come."""

from dataclasses import dataclass, replace

import msgspec

from cauce.core.incoming import Address
from cauce.store.database import Change, Database, as_json, statement
from cauce.timing import Timing


class ScheduleSpec(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a schedule does, where and when. It is stored as JSON."""

    timing: Timing
    prompt: str
    address: Address
    agent: str
    name: str = ""
    """That of its trigger, if it comes from the config."""
    added_by: str = ""
    """Otherwise, the approver who added or allowed it."""


@dataclass(frozen=True)
class Schedule:
    """A schedule's row."""

    number: int
    spec: ScheduleSpec
    due: float | None
    """Its next time, in seconds since 1970. None while it is paused."""
    failures_after: int = 0
    """The number of the last firing before it was resumed. Only later failures count."""

    @property
    def name(self) -> str:
        """What `/schedule` calls it."""
        return self.spec.name or str(self.number)

    @property
    def origin(self) -> str:
        return f"schedule {self.name}"


class StoredSchedules:
    """A view of the schedules of one channel. It keeps nothing itself."""

    def __init__(self, db: Database, channel: str) -> None:
        self._db = db
        self._channel = channel

    async def all(self) -> list[Schedule]:
        rows = await self._db.query(
            "SELECT number, spec, due, failures_after FROM schedules WHERE channel = ?"
            " ORDER BY number",
            (self._channel,),
        )
        return [
            Schedule(number, msgspec.json.decode(spec, type=ScheduleSpec), *rest)
            for number, spec, *rest in rows
        ]

    async def add(self, schedule: Schedule) -> Schedule:
        """Returns it with the number that it is given."""
        rows = await self._db.query(
            "INSERT INTO schedules (channel, spec, due, failures_after) VALUES (?, ?, ?, ?)"
            " RETURNING number",
            (self._channel, as_json(schedule.spec), schedule.due, schedule.failures_after),
        )
        return replace(schedule, number=rows[0][0])

    def saving(self, schedule: Schedule) -> Change:
        return statement(
            "UPDATE schedules SET spec = ?, due = ?, failures_after = ? WHERE number = ?",
            *(as_json(schedule.spec), schedule.due, schedule.failures_after, schedule.number),
        )

    def removing(self, schedule: Schedule) -> Change:
        return statement("DELETE FROM schedules WHERE number = ?", schedule.number)
