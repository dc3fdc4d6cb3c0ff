"""A message and the turns that its tasks begin count as one. So do a firing and its tasks."""

from cauce.gateway.triggers import firings
from cauce.store.schedules import ScheduleSpec
from cauce.timing import Timing
from tests.support.background import API, CLAUDE, in_background, once_there_is
from tests.support.desk import kinds
from tests.support.memory_channel import HERE
from tests.support.script import Call
from tests.support.tools import shell
from tests.support.triggers import fire, outcomes
from tests.support.waiting import until


@kinds("clone")
async def test_one_undo_takes_back_what_a_subagent_did(desk, model, subagent):
    subagent.is_started()
    subagent.own += [[shell(CLAUDE, "touch one")], [shell(CLAUDE, "touch two")], ["Made."]]
    subagent.main += [["It is done."], ["Hello."]]
    async with desk(CLAUDE, allowed_tools=["bash", "Agent"]) as room:
        await room.say("make two files")
        await room.shows("It is done.")
        await room.settled()
        assert "and its background work" in await room.tap("/undo")
        assert not list(room.folder.glob("[ot]*"))
        await room.talk("hello")
    assert "two files" not in model.seen[-1].history


async def test_undo_stops_at_a_message_or_an_edit_in_between(task_room, model, work, tmp_path):
    async with task_room(API) as room:
        await room.start(once_there_is(tmp_path / "first"))
        await room.talk("/status")
        model.will(shell(API, "touch feature")).will("Built.")
        await room.talk("now the feature")
        model.will(shell(API, "touch fix")).will("Mended.")
        (tmp_path / "first").touch()
        await room.sees("Mended.")
        await room.talk("/undo")
        assert (work / "feature").exists() and not (work / "fix").exists()
        await room.start(once_there_is(tmp_path / "second"))
        (work / "mine").touch()
        model.will(shell(API, "touch fix")).will("Mended again.")
        (tmp_path / "second").touch()
        await room.sees("Mended again.")
        await room.talk("/undo")
        assert (work / "mine").exists() and not (work / "fix").exists()


async def test_follow_ups_share_their_messages_budget(task_room, model):
    def respond(seen):
        if seen.body["messages"][-1]["role"] == "tool":
            return ["Started."]
        return [in_background(API, "true")]

    model.otherwise = respond
    a_dollar_each = {"input": 0, "output": 1e6 / 7}
    async with task_room(API, price=a_dollar_each, budget={"per_turn_usd": 5.5}) as room:
        await room.say("go")
        await room.sees("budget of $5.5")
    assert len(model.seen) == 6


async def test_a_schedule_waits_for_the_tasks_of_its_last_firing(task_room, model, clock, tmp_path):
    spec = ScheduleSpec(name="s", timing=Timing(every=60), prompt="Go", address=HERE, agent="main")
    model.will(in_background(API, once_there_is(tmp_path / "go"))).will("Started.")
    model.will("It has ended.").will("Again.")
    async with task_room(API, schedules=[spec]) as room:
        for _ in range(3):
            await clock.advance(60)
            assert await outcomes(room.gateway) == ["answered"]
        assert "**Also running:** schedule s" in await room.talk("/status")
        (tmp_path / "go").touch()
        assert (await room.sees("It has ended.")).startswith("From schedule s:")
        await clock.advance(15)
        await room.shows("Again.")


async def test_firings_that_have_left_tasks_count_as_running(task_room, model, monkeypatch):
    monkeypatch.setattr(firings, "AT_ONCE", 1)
    model.will(Call("bash", {"command": "sleep 600", "background": True})).will("Started.")
    model.will("Hello.").will("Second.")
    async with task_room(API) as room:
        await fire(room.gateway)
        await outcomes(room.gateway)
        await fire(room.gateway)
        assert await room.talk("hello") == "Hello." and len(model.seen) == 3
        await room.say("/tasks stop all", reply_to=next(iter(room.messages)))
        await until(lambda: room.texts[-1].endswith("Second."))
