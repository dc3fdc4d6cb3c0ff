"""Fires the schedules of one channel.

A firing and its schedule's next time are stored in one write, so a crash neither loses nor doubles
one. A schedule fires only when its last firing has been answered. However many of its times have
passed by then, or while cauce was down, it fires once.
"""

import asyncio
import logging
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from cauce.core.channel import Channel
from cauce.core.errors import CauceError
from cauce.core.incoming import Firing
from cauce.gateway.triggers.firings import Firings
from cauce.gateway.triggers.submissions import Submit, Trigger, submitted
from cauce.gateway.triggers.wording import LATE_SECS
from cauce.output.fences import code_span, literal
from cauce.store.database import Database
from cauce.store.schedules import Schedule, ScheduleSpec, StoredSchedules
from cauce.waiting import is_set_within

log = logging.getLogger(__name__)

MAX_FAILURES = 3
"""So many firings in a row that fail pause their schedule."""
MAX_IN_A_ROOM = 20
MAX_ON_A_CHANNEL = 200
"""Both count only those that are added in a chat."""
_LOOK_AGAIN_SECS = 15.0
"""A timer does not notice that the clock was set, or that the machine slept."""


class WallClock:
    """The time of day. A test puts its own in this one's place."""

    def now(self) -> float:
        return time.time()

    async def wait(self, event: asyncio.Event, seconds: float) -> None:
        await is_set_within(event, seconds)


class Scheduler:
    """Keeps the schedules of one channel, and fires each at its time. Its gateway owns it."""

    def __init__(self, db: Database, channel: Channel, firings: Firings, submit: Submit) -> None:
        self.clock = WallClock()
        self._db = db
        self._channel = channel
        self._firings = firings
        self._submit = submit
        self._stored = StoredSchedules(db, channel.name)
        self._schedules: dict[int, Schedule] = {}
        self._configured: Sequence[ScheduleSpec] = ()
        self._is_loaded = False
        self._loaded_at = self._looked_at = 0.0
        self._ended: set[str] = set()
        """The origins whose latest firings are yet to be looked at for failures."""
        self._changing = asyncio.Lock()
        self._wake = asyncio.Event()
        firings.on_end = self._note_end

    def configure(self, specs: Sequence[ScheduleSpec]) -> None:
        """Those of the config, in place of any that it had before."""
        self._configured, self._is_loaded = specs, False
        self._wake.set()

    async def run(self) -> None:
        """Until it is cancelled."""
        while True:
            self._wake.clear()
            try:
                async with self._changing:
                    await self._look_at_all()
            except Exception as error:
                name, is_bug = self._channel.name, not isinstance(error, CauceError)
                log.error("%s: a schedule has to wait: %s", name, error, exc_info=is_bug)
            await self.clock.wait(self._wake, self._secs_to_wait())

    async def all(self) -> list[Schedule]:
        async with self._changing:
            await self._load()
            return list(self._schedules.values())

    async def refuse_if_full(self, room: str) -> None:
        async with self._changing:
            await self._load()
            self._refuse_if_full(room)

    async def add(self, spec: ScheduleSpec) -> Schedule:
        """One that is there already is not added again."""
        async with self._changing:
            await self._load()
            for schedule in self._schedules.values():
                if schedule.spec == spec:
                    return schedule
            self._refuse_if_full(spec.address.room)
            return await self._add(spec)

    async def pause(self, number: int) -> None:
        async with self._changing:
            if schedule := self._schedules.get(number):
                await self._save(replace(schedule, due=None))

    async def resume(self, number: int, by: str) -> Schedule:
        """The times that it has missed are not made up for, unless it has only one."""
        async with self._changing:
            if (schedule := self._schedules.get(number)) is None:
                raise CauceError("That schedule has been removed.")
            if schedule.due is not None:
                return schedule
            if schedule.spec.added_by:
                schedule = replace(
                    schedule, spec=msgspec.structs.replace(schedule.spec, added_by=by)
                )
            return await self._save(await self._begun_afresh(schedule))

    async def remove(self, number: int) -> None:
        async with self._changing:
            if schedule := self._schedules.get(number):
                await self._remove(schedule)

    def _note_end(self, origin: str) -> None:
        self._ended.add(origin)
        self._wake.set()

    def _secs_to_wait(self) -> float:
        """One that was due at the last look waits for its last firing, whose end wakes this."""
        times = [each.due for each in self._schedules.values() if each.due]
        now = self.clock.now()
        waits = [max(due - now, 0) for due in times if due > self._looked_at]
        return min([*waits, _LOOK_AGAIN_SECS])

    def _refuse_if_full(self, room: str) -> None:
        rooms = [each.spec.address.room for each in self._schedules.values() if not each.spec.name]
        how = "`/schedule remove` makes room for another."
        if rooms.count(room) >= MAX_IN_A_ROOM:
            raise CauceError(f"This room has {MAX_IN_A_ROOM} schedules, which is the limit. {how}")
        if len(rooms) >= MAX_ON_A_CHANNEL:
            raise CauceError(
                f"This bot has {MAX_ON_A_CHANNEL} schedules, which is the limit. {how}"
            )

    # What follows runs with `_changing` held.

    async def _look_at_all(self) -> None:
        now = self.clock.now()
        may_have_gone_back = now < self._looked_at or not self._looked_at
        self._looked_at = now
        await self._load()
        if may_have_gone_back:
            await self._follow_clock_back(now)
        ended, self._ended = self._ended, set()
        for schedule in list(self._schedules.values()):
            if schedule.due is not None and (schedule.due <= now or schedule.origin in ended):
                await self._fire_or_pause(schedule, schedule.due, now)

    async def _fire_or_pause(self, schedule: Schedule, due: float, now: float) -> None:
        latest = await self._firings.stored.latest(schedule.origin, MAX_FAILURES)
        outcomes = [outcome for number, outcome in latest if number > schedule.failures_after]
        added_by = schedule.spec.added_by
        is_answered = all(outcome is not None for _, outcome in latest)
        is_at_work = not is_answered or self._firings.count_with_tasks(schedule.origin)
        if outcomes == ["failed"] * MAX_FAILURES:
            await self._pause_because(schedule, f"it has failed {MAX_FAILURES} times in a row")
        elif due > now or is_at_work:
            return
        elif added_by and not self._channel.settings.is_approver(added_by):
            await self._pause_because(schedule, "whoever added it is no approver any more")
        else:
            await self._fire(schedule, due, now)

    async def _fire(self, schedule: Schedule, due: float, now: float) -> None:
        spec = schedule.spec
        was_missed = due < self._loaded_at
        leeway_secs = min(spec.timing.every or LATE_SECS, LATE_SECS)
        is_late = was_missed or now - due > leeway_secs
        firing = Firing(
            heading=f"⏰ **Schedule {literal(schedule.name)}**",
            fired_at=time.time(),
            late_secs=now - due if is_late else 0.0,
            may_be_quiet=not spec.timing.at,  # A reminder must arrive.
        )
        after = replace(schedule, due=spec.timing.following(due, now))
        change = self._stored.saving(after) if after.due else self._stored.removing(schedule)
        trigger = Trigger(schedule.origin, spec.prompt, spec.address, spec.agent)
        if not await self._firings.fire(trigger, f"{due:.3f}", firing, change):
            # It had fired for this time before the clock went back.
            await self._db.transact(change)
        if after.due:
            self._schedules[schedule.number] = after
        else:
            del self._schedules[schedule.number]

    async def _pause_because(self, schedule: Schedule, reason: str) -> None:
        paused, resume = replace(schedule, due=None), code_span(f"/schedule resume {schedule.name}")
        text = (
            f"⏸ **Schedule {literal(schedule.name)}** is paused, as {reason}. {resume} resumes it."
        )
        notice = submitted(schedule.spec.address, text, schedule.origin, uuid.uuid4().hex)
        announcement = msgspec.structs.replace(notice, is_announcement=True)
        await self._submit(announcement, [self._stored.saving(paused)])
        self._schedules[schedule.number] = paused
        log.warning("%s: %s is paused, as %s", self._channel.name, schedule.origin, reason)

    async def _follow_clock_back(self, now: float) -> None:
        """Otherwise a clock that was a year ahead for a moment would silence them for a year."""
        for schedule in list(self._schedules.values()):
            first = schedule.spec.timing.first_after(now)
            if first and schedule.due and first < schedule.due:
                await self._save(replace(schedule, due=first))

    async def _load(self) -> None:
        """Read the store, and bring it into line with the config."""
        if self._is_loaded:
            return
        self._is_loaded = True  # Set first, since the config may change again meanwhile.
        try:
            self._schedules = {each.number: each for each in await self._stored.all()}
            self._loaded_at = self._loaded_at or self.clock.now()
            self._ended |= {each.origin for each in self._schedules.values()}
            await self._match_config(self._configured)
        except BaseException:
            self._is_loaded = False
            raise

    async def _match_config(self, specs: Sequence[ScheduleSpec]) -> None:
        stored = {each.spec.name: each for each in self._schedules.values() if each.spec.name}
        for spec in specs:
            if (before := stored.pop(spec.name, None)) is None:
                await self._add(spec)
            elif before.spec != spec:
                await self._save(await self._changed(before, spec))
        for schedule in stored.values():
            await self._remove(schedule)

    async def _changed(self, before: Schedule, spec: ScheduleSpec) -> Schedule:
        """One that is paused stays so, unless it moves to a room that has not been told of that."""
        schedule = replace(before, spec=spec)
        if before.due is None:
            begins_afresh = spec.address != before.spec.address
        else:
            begins_afresh = spec.timing != before.spec.timing
        return await self._begun_afresh(schedule) if begins_afresh else schedule

    async def _begun_afresh(self, schedule: Schedule) -> Schedule:
        """With its next time from now, and none of its failures so far."""
        timing = schedule.spec.timing
        latest = await self._firings.stored.latest(schedule.origin, 1)
        due = timing.at or timing.first_after(self.clock.now())
        last_firing = max((number for number, _ in latest), default=0)
        return replace(schedule, due=due, failures_after=last_firing)

    async def _add(self, spec: ScheduleSpec) -> Schedule:
        schedule = await self._stored.add(await self._begun_afresh(Schedule(0, spec, None)))
        self._schedules[schedule.number] = schedule
        self._wake.set()
        return schedule

    async def _save(self, schedule: Schedule) -> Schedule:
        await self._db.transact(self._stored.saving(schedule))
        self._schedules[schedule.number] = schedule
        self._wake.set()
        return schedule

    async def _remove(self, schedule: Schedule) -> None:
        await self._db.transact(self._stored.removing(schedule))
        del self._schedules[schedule.number]
