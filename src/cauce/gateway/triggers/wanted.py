"""A schedule that is wanted in a chat, by a person or by the agent, read and held to its limits."""

import re
from datetime import datetime, timedelta
from datetime import time as time_of_day
from itertools import pairwise

from cauce.core.durations import read_duration, spell_duration, split_duration
from cauce.core.errors import CauceError
from cauce.core.requests import WantedSchedule
from cauce.timing import LONGEST_SECS, Timing, find_zone, read_cron, read_zone, zone_named

LEAST_GAP_SECS = 300.0
"""Between two times of one schedule. The config's own are not held to this."""
MAX_PROMPT_CHARS = 4000
_TIMES_LOOKED_AT = 300
"""More than a day's worth at the least gap, so every gap of a cron expression is among them."""

_AT = re.compile(r"(?:\d{4}-\d\d-\d\d[ T])?\d\d?:\d\d(?::\d\d)?(?!\S)")
_FIELD = r"[\w*,/#-]+"
_CRON = re.compile(rf"[`\"'“”]?(@\w+|[\d*][\d*,/-]*(?: +{_FIELD}){{4}})[`\"'“”]?(?!\S)")
_LIKE_A_ZONE = re.compile(r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US)/")
_MORE_OF_A_TIME = re.compile(
    r"""(?i: [ap]\.?m | today | tonight | tomorrow )(?![\w'’])
    | (?i: (?:on\ |next\ )? (?:mon|tues|wednes|thurs|fri|satur|sun)day )(?![\w'’])
    | (?i: at | and )\ \d
    | (?:UTC|GMT)[+-] | (?:[CEMP]|CE|WE|EE)[SD]?T\b | [BIJ]ST\b  # An offset, or an abbreviation.
    | (?: \* | \d[,/-][\d,/-]+ )\s                               # A sixth field.
    """,
    re.VERBOSE,
)
_UNCLEAR = (
    "The prompt begins like more of the time, so nothing was added. Write the time by the 24-hour "
    "clock, as `at 2027-03-01 17:30 Europe/Madrid`, `in 1h30m` or `0 8 * * 1-5`. Or ask the agent."
)


def read_wanted(text: str) -> WantedSchedule | None:
    """What follows `/schedule add`. None unless it begins with a time."""
    wanted = _read_time_and_prompt(text)
    if wanted and _MORE_OF_A_TIME.match(wanted.prompt):
        raise CauceError(_UNCLEAR)
    return wanted


def _read_time_and_prompt(text: str) -> WantedSchedule | None:
    word, rest = first_word(text)
    word = word.lower()
    seconds, after_duration = split_duration(rest)
    if word in ("every", "in") and seconds is not None:
        duration, prompt = rest.removesuffix(after_duration), after_duration.strip()
        if word == "every":
            return WantedSchedule(prompt=prompt, every=duration)
        return WantedSchedule(prompt=prompt, after=duration)
    if word == "at" and (found := _AT.match(rest)):
        zone, prompt = _split_zone(rest[found.end() :])
        return WantedSchedule(prompt=prompt, at=found[0], timezone=zone)
    written = rest if word == "cron" else text.strip()
    if found := _CRON.match(written):
        zone, prompt = _split_zone(written[found.end() :])
        return WantedSchedule(prompt=prompt, cron=found[1], timezone=zone)
    return None


def timing_of(wanted: WantedSchedule, now: float) -> Timing:
    """Raises `CauceError` with what is wrong, if anything of the schedule is."""
    if not 0 < len(wanted.prompt.strip()) <= MAX_PROMPT_CHARS:
        raise CauceError(f"Say what is to be done, in at most {MAX_PROMPT_CHARS:,} characters.")
    if sum(map(bool, (wanted.cron, wanted.every, wanted.after, wanted.at))) != 1:
        raise CauceError("Give exactly one of `cron`, `every`, `after` and `at`.")
    zone = read_zone(wanted.timezone) if wanted.timezone else ""
    if wanted.cron:
        timing = Timing(cron=read_cron(wanted.cron), timezone=zone)
    elif wanted.every:
        timing = Timing(every=_seconds(wanted.every), timezone=zone)
    elif wanted.after:
        timing = Timing(at=now + _seconds(wanted.after), timezone=zone)
    else:
        timing = Timing(at=_moment(wanted.at, zone, now), timezone=zone)
    times = timing.next_times(now, _TIMES_LOOKED_AT)
    if not times or times[0] - now > LONGEST_SECS:
        raise CauceError(f"Give a time within the next ten years. It is now {timing.spell(now)}.")
    if any(round(later - earlier) < LEAST_GAP_SECS for earlier, later in pairwise(times)):
        raise CauceError(
            f"A schedule that is added in a chat fires at most every "
            f"{spell_duration(LEAST_GAP_SECS)}. One in the config may fire more often."
        )
    return timing


def first_word(text: str) -> tuple[str, str]:
    """The first word, and the rest of the text."""
    words = text.split()
    if not words:
        return "", ""
    return words[0], text.strip().removeprefix(words[0]).lstrip()


def _split_zone(text: str) -> tuple[str, str]:
    """A misspelt zone counts as one, so that it is refused, and not taken for the prompt."""
    word, rest = first_word(text)
    if word in ("UTC", "GMT") or _LIKE_A_ZONE.match(word) or ("/" in word and find_zone(word)):
        return word, rest
    return "", text.strip()


def _seconds(written: str) -> float:
    if not (seconds := read_duration(written)):
        raise CauceError("Write a length of time as 30m, 2h or 1d.")
    return seconds


def _moment(written: str, zone: str, now: float) -> float:
    """A time of day alone is the next such time."""
    written, tz = written.strip(), zone_named(zone)
    try:
        if "-" in written[:5]:
            moment = datetime.fromisoformat(re.sub(r"(?<=[ T])(?=\d:)", "0", written))
            return moment.replace(tzinfo=moment.tzinfo or tz).timestamp()
        clock = time_of_day.fromisoformat(written.zfill(5))
    except (ValueError, OverflowError):
        raise CauceError("Write the time as 17:30, or as 2027-03-01 09:00.") from None
    today = datetime.combine(datetime.fromtimestamp(now, tz), clock, clock.tzinfo or tz)
    return (today if today.timestamp() > now else today + timedelta(days=1)).timestamp()
