"""When a schedule fires, and how people write that down."""

import random
from datetime import datetime
from itertools import takewhile
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cauce.core.errors import CauceError
from cauce.gateway.triggers.wanted import read_wanted, timing_of
from cauce.timing import Timing, read_cron
from tests.support.triggers import moment

NOW = moment("2027-01-04 07:00")
ZONES = ["Europe/Madrid", "America/New_York", "Australia/Lord_Howe", "America/Santiago"]


def between(timing, start, end):
    return list(takewhile(lambda each: each < end, timing.times_after(start)))


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("cron", ["30 2 * * *", "0 2 * * *", "45 1 * * *", "0 0 * * *"])
def test_a_daily_time_comes_once_on_each_day_of_a_year(cron, zone):
    timing, start = Timing(cron=cron, timezone=zone), moment("2027-01-01 00:00", zone) - 1
    times = between(timing, start, moment("2028-01-01 00:00", zone))
    days = {datetime.fromtimestamp(each, ZoneInfo(zone)).date() for each in times}
    assert len(times) == len(days) == 365


@pytest.mark.parametrize("cron", ["30 2 * * *", "*/20 * * * *", "15 * * * *", "0,30 2,3 * * *"])
@pytest.mark.parametrize("day", ["2027-03-28", "2027-10-31"])
def test_the_next_time_is_the_same_from_any_moment_of_a_change_of_clock(cron, day):
    timing, start = Timing(cron=cron, timezone="Europe/Madrid"), moment(f"{day} 00:00") - 7200
    times, rng = between(timing, start, start + 3 * 86400), random.Random(1)
    for now in (start + rng.uniform(0, 6 * 3600) for _ in range(200)):
        assert timing.first_after(now) == min(each for each in times if each > now)


def test_an_interval_keeps_its_beat():
    assert Timing(every=60).following(due=1000, now=1000.4) == 1060
    assert Timing(every=60).following(due=1000, now=1190) == 1240


@pytest.mark.parametrize(
    ("written", "first", "prompt"),
    [
        ("0 8 * * 1-5 Europe/Madrid Sum up", "2027-01-05 07:00", "Sum up"),
        ('"0 8 * * mon-fri" europe/madrid\nSum\nup', "2027-01-05 07:00", "Sum\nup"),
        ("cron `30 9 * * *` UTC 5 things", "2027-01-04 09:30", "5 things"),
        ("@daily UTC src/app is slow", "2027-01-05 00:00", "src/app is slow"),
        ("every 30m src/app: check it", "2027-01-04 07:30", "src/app: check it"),
        ("Every 1 hour 30 mins 2 more things", "2027-01-04 08:30", "2 more things"),
        ("in 2h deploy", "2027-01-04 09:00", "deploy"),
        ("in 10s sécher", "2027-01-04 07:00:10", "sécher"),
        ("at 6:30 UTC wake up", "2027-01-05 06:30", "wake up"),
        ("at 17:30 Asia/Tokyo go home", "2027-01-04 08:30", "go home"),
        ("at 2027-03-01 9:00 UTC pay", "2027-03-01 09:00", "pay"),
    ],
)
def test_what_people_type(written, first, prompt):
    wanted = read_wanted(written)
    assert (timing_of(wanted, NOW).first_after(NOW), wanted.prompt) == (moment(first), prompt)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("every 1m x", "at most every 5 min"),
        ("0,1 8 1 1 * x", "at most every 5 min"),
        ("0,58 0,23 * * * x", "at most every 5 min"),
        ("every 0m x", "length of time"),
        ("in 999999999999d x", "ten years"),
        ("at 2020-01-01 09:00 UTC x", "It is now Mon 4 Jan 2027, 07:00 UTC"),
        ("at 25:00 x", "Write the time"),
        ("at 5:30 pm x", "more of the time"),
        ("at 9:00 tomorrow call Bob", "more of the time"),
        ("at 17:30 CET x", "more of the time"),
        ("at 17:30 UTC+2 x", "more of the time"),
        ("every 1 day at 8:00 x", "more of the time"),
        ("in 1 hour and 30 minutes tea", "more of the time"),
        ("0 0 8 * * 1-5 x", "more of the time"),
        ("0 8 * * * Europe/Madird x", "not a time zone"),
        ("0 25 * * * x", "bad hour"),
        ("0 0 31 2 * x", "bad day"),
        ("in 2h", "Say what"),
        ("in 2h " + "x" * 4001, "4,000"),
    ],
)
def test_what_is_refused(written, cause):
    with pytest.raises(CauceError, match=cause):
        timing_of(read_wanted(written), NOW)


WORDS = (
    "every in at cron 5m 2 h 0 8 * */7 1-5 L 5#5 99 17:30 0001-01-01 9999-12-31 UTC @daily x İ ſ"
)


@given(st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=3), max_size=8))
def test_any_text_is_read_or_refused_clearly(words):
    try:
        read_cron(" ".join(words[:5]))
    except CauceError as error:
        assert "minute, hour" in str(error)
    try:
        wanted = read_wanted(" ".join(words))
        assert wanted is None or timing_of(wanted, NOW).first_after(NOW) > NOW
    except CauceError as error:
        assert str(error).endswith(".")
