"""Schedules on a clock that the test moves."""

import pytest

from cauce.core.channel import Press
from cauce.core.incoming import Address
from cauce.gateway.triggers import scheduler
from cauce.store.schedules import ScheduleSpec
from cauce.timing import Timing
from tests.support.desk import kinds
from tests.support.gateway import full_disk
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.script import Call, Fail, Hold
from tests.support.tools import both_kinds, own
from tests.support.triggers import moment, outcomes
from tests.support.waiting import until

HOUR, DAY = 3600, 86400


def configured(prompt="Report", address=HERE, **timing):
    timing = Timing(timezone="Europe/Madrid", **timing)
    spec = ScheduleSpec(name="morning", timing=timing, prompt=prompt, address=address, agent="main")
    return [spec]


@pytest.fixture
def room(model):
    model.otherwise = lambda seen: [f"Report {len(model.seen)}."]
    return MemoryChannel(allow_from=["me", "guest"], approvers=["me"])


async def fired_after(seconds, clock, gateway):
    """How many firings there have been by then."""
    await clock.advance(seconds)
    return len(await outcomes(gateway))


async def test_it_fires_at_its_time_and_says_what_it_is(serving_in, room, clock):
    async with serving_in(room, schedules=configured(cron="0 9 * * 1-5")) as gateway:
        assert await fired_after(HOUR - 2, clock, gateway) == 0 and clock.waits[-1] == 2
        assert await fired_after(2, clock, gateway) == 1
        assert await fired_after(DAY - 1, clock, gateway) == 1
    assert room.texts == ["⏰ **Schedule morning**: “Report”\n\nReport 1."]


@pytest.mark.parametrize("day", ["2027-03-28", "2027-10-31"])
async def test_a_change_of_clock_neither_skips_nor_doubles_it_though_cauce_restarts(
    day, serving_in, room, clock
):
    clock.time = moment(f"{day} 00:00") - HOUR
    for _ in range(8):
        async with serving_in(room, schedules=configured(cron="30 2 * * *")) as gateway:
            await fired_after(15 * 60, clock, gateway)
            await fired_after(15 * 60, clock, gateway)
    assert len(room.texts) == 1 and "late" not in room.texts[0]


async def test_after_downtime_it_runs_once_and_says_that_it_is_late(serving_in, room, clock):
    async with serving_in(room, schedules=configured(every=HOUR)):
        await clock.idle()
    clock.time += 5.5 * HOUR
    async with serving_in(room, schedules=configured(every=HOUR)) as gateway:
        assert await fired_after(0, clock, gateway) == 1
        assert await fired_after(HOUR / 2 - 1, clock, gateway) == 1
        assert await fired_after(1, clock, gateway) == 2
    assert "(late by 4 h 30 min)" in room.texts[0] and "late" not in room.texts[1]
    clock.time += HOUR + 5
    async with serving_in(room, schedules=configured(every=HOUR)) as gateway:
        assert await fired_after(0, clock, gateway) == 3 and "(late by 5 s)" in room.texts[2]


async def test_none_pile_up_behind_a_slow_one(serving_in, room, clock, model):
    model.will(hold := Hold(), "At last.")
    async with serving_in(room, schedules=configured(every=1)) as gateway:
        for _ in range(20):
            await clock.advance(1)
        assert clock.waits[-1] > 1
        hold.go.set()
        await room.shows("Report 2.")
        assert await fired_after(0, clock, gateway) == 2 and "(late by 18 s)" in room.texts[1]


async def test_a_clock_that_is_set_back_doubles_nothing_and_silences_nothing(
    serving_in, room, clock
):
    async with serving_in(room, schedules=configured(cron="0 9 * * *")) as gateway:
        assert await fired_after(HOUR, clock, gateway) == 1
        assert await fired_after(-120, clock, gateway) == 1
        assert await fired_after(120, clock, gateway) == 1
        assert await fired_after(365 * DAY, clock, gateway) == 2
        assert await fired_after(-363.5 * DAY, clock, gateway) == 2
        assert await fired_after(DAY / 2, clock, gateway) == 3


async def test_on_a_full_disk_it_waits_and_then_fires_once(serving_in, room, clock):
    async with serving_in(room, schedules=configured(every=HOUR)) as gateway:
        await clock.idle()
        async with full_disk(gateway.db):
            assert await fired_after(HOUR, clock, gateway) == 0 and clock.waits[-1] > 1
        assert await fired_after(15, clock, gateway) == 1
        assert await fired_after(15, clock, gateway) == 1


async def test_repeated_failure_pauses_it_with_one_notice(serving_in, room, clock, model):
    model.will(Fail(403)).will(Fail(403)).will("Well.")
    model.will(Fail(403)).will(Fail(403)).will(Fail(403)).will(Fail(403))
    async with serving_in(room, schedules=configured(every=HOUR)) as gateway:
        for count in range(1, 7):
            assert await fired_after(HOUR, clock, gateway) == count
        await room.shows("is paused, as it has failed 3 times in a row")
    async with serving_in(room, schedules=configured(every=HOUR)) as gateway:
        assert await fired_after(DAY, clock, gateway) == 6
        assert "**paused**" in await room.talk("/schedule")
        assert "next on" in await room.talk("/schedule resume morning")
        assert await fired_after(HOUR, clock, gateway) == 7
        assert await fired_after(HOUR, clock, gateway) == 8
    assert sum("is paused" in text for text in room.texts) == 1


async def test_a_room_that_refuses_its_answers_pauses_it_until_it_is_moved(
    serving_in, room, clock, caplog
):
    room.faults = iter(["refused"] * 4)
    async with serving_in(room, schedules=configured(every=HOUR)) as gateway:
        for _ in range(5):
            count = await fired_after(HOUR, clock, gateway)
        assert count == 3 and "schedule morning is paused" in caplog.text
        gateway.scheduler.configure(configured(every=HOUR, address=Address("right")))
        assert await fired_after(HOUR, clock, gateway) == 4


async def test_a_changed_config_changes_it(serving_in, room, clock):
    async with serving_in(room, schedules=configured(every=HOUR)) as gateway:
        await clock.advance(HOUR / 2)
        gateway.scheduler.configure(configured("Other words", every=HOUR))
        assert await fired_after(HOUR / 2, clock, gateway) == 1 and "Other" in room.texts[0]
        gateway.scheduler.configure(configured(every=60))
        assert await fired_after(60, clock, gateway) == 2
        assert "is in the config" in await room.talk("/schedule remove morning")
        gateway.scheduler.configure([])
        assert await fired_after(DAY, clock, gateway) == 2


async def test_add_list_pause_and_remove_outlast_a_restart(serving_in, room, clock):
    async with serving_in(room):
        assert "no schedules here" in await room.talk("/schedule")
        said = await room.talk("/schedule add 0 9 * * 1-5 Europe/Madrid Sum up")
        assert said.endswith("09:00 CET\n- Wed 6 Jan 2027, 09:00 CET") and "1: “Sum up”" in said
        await room.talk("/schedule add every 30m Look\nclosely")
        assert "Look\nclosely" in await room.talk("/schedule show 2")
        assert "is paused" in await room.talk("/schedule PAUSE 2", sender="guest")
    async with serving_in(room) as gateway:
        listed = await room.talk("/schedule")
        assert "“Sum up”, `0 9 * * 1-5 Europe/Madrid`, next on Mon 4 Jan 2027, 09:00" in listed
        assert "“Look”, `every 30 min`, **paused**" in listed
        assert await fired_after(HOUR, clock, gateway) == 1
        assert "is removed" in await room.talk("/schedule remove 1")
    async with serving_in(room) as gateway:
        assert await fired_after(DAY, clock, gateway) == 1
        assert "schedule 3" in await room.talk("/schedule add in 1h Once")


async def test_a_reminder_comes_once_and_is_never_quiet(serving_in, room, clock, model):
    model.will("Nothing to report.")
    async with serving_in(room) as gateway:
        await room.talk("/schedule add in 2h Remind me to deploy")
        assert await fired_after(2 * HOUR, clock, gateway) == 1
        assert "Remind me to deploy" in room.texts[-1]
        assert not await gateway.db.query("SELECT 1 FROM schedules")
        assert await fired_after(DAY, clock, gateway) == 1
        assert "no schedules here" in await room.talk("/schedule")


async def test_who_may_change_which(serving_in, room, clock):
    async with serving_in(room):
        await room.talk("/schedule add every 1h Look")
        for command in ("add every 1h More", "resume 1", "remove 1"):
            assert "Only an approver" in await room.talk(f"/schedule {command}", sender="guest")
        elsewhere = await room.talk("/schedule remove 1", address=Address("other"))
        assert "no such schedule here" in elsewhere and "Look" not in elsewhere
        assert "24-hour" in await room.talk("/schedule add at 5:00 pm Go")
        assert "write the time and then the prompt" in await room.talk("/schedule add tomorrow")
    successor = MemoryChannel(allow_from=["guest"])
    async with serving_in(successor) as gateway:
        assert await fired_after(HOUR, clock, gateway) == 0
        await successor.shows("whoever added it is no approver any more")
        await successor.talk("/schedule resume 1", sender="guest", id="resume")
        assert await fired_after(HOUR, clock, gateway) == 1


async def test_their_number_is_limited(serving_in, room, clock, model, monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_IN_A_ROOM", 2)
    monkeypatch.setattr(scheduler, "MAX_ON_A_CHANNEL", 3)
    async with serving_in(room, schedules=configured(every=HOUR)):
        for prompt in "aab":
            assert "Added" in await room.talk(f"/schedule add every 1h {prompt}")
        assert "This room has 2" in await room.talk("/schedule add every 1h c")
        model.will(Call("schedule", {"prompt": "c", "every": "1h"}))
        await room.talk("go")
        assert "This room has 2" in model.seen[-1].history and not room.prompts
        assert "Added" in await room.talk("/schedule add every 1h d", address=Address("other"))
        assert "bot has 3" in await room.talk("/schedule add every 1h e", address=Address("other"))


@both_kinds
async def test_the_tool_always_asks_and_shows_the_next_three_times(
    name, serving_in, room, clock, model
):
    wanted = {"prompt": "Sum up", "cron": "0 8 * * 1-5", "timezone": "Europe/Madrid"}
    async with serving_in(room, name, schedules=[], allowed_tools="schedule") as gateway:
        await room.talk("/mode auto")
        model.will(own(name, "schedule", **wanted)).will("As you wish.")
        prompt = await room.talk("every weekday at 8, sum up")
        times = [f"Next: {day} Jan 2027, 08:00 CET" for day in ("Tue 5", "Wed 6", "Thu 7")]
        assert "\n".join([*times, "", "Sum up"]) in prompt and "**always**" not in prompt
        await room.talk("no")
        assert not await gateway.scheduler.all()
        for answer in ("always", "yes"):
            model.will(own(name, "schedule", **wanted | {"prompt": answer})).will("Done.")
            assert "Add this schedule?" in await room.talk("do it")
            await room.talk(answer)
        assert "once" not in "".join(room.texts)
        assert "It is scheduled" in model.seen[-1].history
        assert await fired_after(DAY, clock, gateway) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"every": "10s"}, "at most every 5 min"),
        ({"every": "1h", "after": "1h"}, "exactly one"),
        ({"at": "yesterday"}, "Write the time"),
        ({"cron": "0 8 * * *", "timezone": "../etc/passwd"}, "not a time zone"),
        ({"in": "1h"}, "Bad arguments"),
    ],
)
async def test_nobody_is_asked_about_one_that_could_not_be_added(
    arguments, cause, serving_in, room, clock, model
):
    model.will(Call("schedule", {"prompt": "x", **arguments}))
    async with serving_in(room, schedules=[]):
        await room.talk("go")
    assert cause in model.seen[-1].history and not room.prompts


@pytest.mark.parametrize(
    ("schedules", "settings", "is_offered"),
    [([], {}, True), (None, {}, False), ([], {"allowed_tools": []}, False)],
)
async def test_the_tool_is_offered_only_by_a_service_to_a_model_with_tools(
    schedules, settings, is_offered, serving_in, room, model
):
    async with serving_in(room, schedules=schedules, **settings):
        await room.talk("go")
    assert ('"schedule"' in model.seen[0].text) == is_offered


@kinds("worker")
async def test_an_agent_on_a_worker_adds_one(desk, clock, model):
    model.will(Call("schedule", {"prompt": "Remind me", "after": "2h"})).will("Done.").will("Now.")
    async with desk() as room:
        await room.talk("remind me in two hours")
        assert await room.gateway.press(Press(HERE.room, "me", room.prompts[0], "yes"))
        await until(room.gateway.scheduler.all)
        await room.settled()
        assert await fired_after(2 * HOUR, clock, room.gateway) == 1
    assert room.texts[-1].endswith("Now.")
