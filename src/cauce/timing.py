"""When a schedule fires. Times are seconds since 1970, and nothing here reads a clock.

cronsim treats a change of clock as Debian's cron does. A fixed time that the change skips fires
right after it, and one that it repeats fires once. An expression with `*` for the hour or the
minute goes on by elapsed time.
"""

import math
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from functools import cache
from itertools import islice
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import msgspec
from cronsim import CronSim, CronSimError

from cauce.core.durations import spell_duration
from cauce.core.errors import ConfigError

LONGEST_SECS = 3660 * 86400.0
"""Ten years: the longest interval, and the farthest single time."""
_CRON_CHARS = 500
_SHORTHAND = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_CRON_FORM = 'Write minute, hour, day, month and weekday, as in "0 8 * * 1-5".'


class Timing(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A cron expression, an interval or a single time. It has exactly one of the three."""

    cron: str = ""
    every: float = 0.0
    at: float = 0.0
    timezone: str = ""
    """Empty for this machine's."""

    def times_after(self, moment: float) -> Iterator[float]:
        """An interval is counted from `moment`."""
        if self.cron:
            start = datetime.fromtimestamp(moment, zone_named(self.timezone))
            times = (each.timestamp() for each in CronSim(self.cron, start))
            # From within a repeated hour, cronsim begins with times of that hour's first pass.
            yield from (each for each in times if each > moment)
        elif self.every:
            while True:
                moment += self.every
                yield moment
        elif self.at > moment:
            yield self.at

    def first_after(self, moment: float) -> float | None:
        return next(self.times_after(moment), None)

    def following(self, due: float, now: float) -> float | None:
        """The first time after `now`, for a schedule that was `due`. An interval keeps its beat."""
        if self.every:
            return due + (math.floor((now - due) / self.every) + 1) * self.every
        return self.first_after(now)

    def next_times(self, moment: float, count: int) -> list[float]:
        return list(islice(self.times_after(moment), count))

    def spell(self, moment: float) -> str:
        """A time as it reads in this schedule's zone."""
        zone = ZoneInfo(self.timezone) if self.timezone else None
        local = datetime.fromtimestamp(moment, UTC).astimezone(zone)
        return local.strftime("%a %-d %b %Y, %H:%M %Z")

    def __str__(self) -> str:
        if self.cron:
            return f"{self.cron} {self.timezone}".strip()
        return f"every {spell_duration(self.every)}" if self.every else "once"


def zone_named(name: str) -> tzinfo:
    """This machine's, for an empty name."""
    if name:
        return ZoneInfo(name)
    from tzlocal import get_localzone  # It would slow every start.

    try:
        return get_localzone()
    except (ZoneInfoNotFoundError, ValueError):
        raise ConfigError(
            "this machine's time zone is unknown. Name one, such as Europe/Madrid or UTC."
        ) from None


def find_zone(written: str) -> str | None:
    """A zone's name as the database spells it."""
    return _zones().get(written.strip().casefold())


@cache
def _zones() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones()}


def read_zone(written: str) -> str:
    if name := find_zone(written):
        return name
    raise ConfigError(f"`{written}` is not a time zone. Write it as Europe/Madrid or UTC.")


def read_cron(written: str) -> str:
    """The expression with single spaces. Raises unless it ever fires."""
    cron = " ".join(written.split())
    cron = _SHORTHAND.get(cron.lower(), cron)
    if len(cron.split()) != 5 or len(cron) > _CRON_CHARS:
        raise ConfigError(f"a cron expression has five fields. {_CRON_FORM}")
    try:
        first = next(CronSim(cron, datetime(2000, 1, 1, tzinfo=UTC)), None)
    except CronSimError as error:
        raise ConfigError(f"`{cron}` has a {str(error).lower()}. {_CRON_FORM}") from None
    if first is None:
        raise ConfigError(f"`{cron}` names a day that never comes. {_CRON_FORM}")
    return cron
