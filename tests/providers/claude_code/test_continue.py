"""What the real CLI is given after a turn that was cut short."""

import asyncio

import pytest

from cauce.core.events import PreExecutedToolCall
from tests.support.memory_channel import MemoryChannel
from tests.support.script import Call, Hold
from tests.support.sessions import only, shown
from tests.support.tools import own, shell
from tests.support.waiting import until

RULES = {"allowed_tools": ["Bash(echo:*)"], "ask_tools": ["bash"], "pool": {"warm": 0}}


async def test_continue_gives_it_what_the_person_saw_and_only_once(serving_in, model, launched):
    model.will("Hello.").will(shell("claude-code", "echo forty two | tr -d ' '"))
    model.will("It says that the answer ", Hold()).will("Going on.").will("Fine.")
    rules = RULES | {"allowed_tools": ["bash"], "ask_tools": []}
    async with serving_in(room := MemoryChannel(), "claude-code", **rules):
        await room.talk("first words")
        await room.say("go")
        await room.shows("that the answer")
    async with serving_in(room, "claude-code", **rules):
        await room.shows("Interrupted")
        assert await room.talk("continue") == "Going on."
        await room.talk("and then?")
    retold = model.seen[3].history.partition("<history>")[2]
    assert "It says that the answer" in retold and "fortytwo" in retold
    assert "first words" not in retold and launched[-1].resumed
    assert model.seen[4].history.count("<history>") == 1


async def test_a_call_that_waited_for_approval_is_retold_as_not_run(serving_in, model):
    model.will(shell("claude-code", "touch a")).will("I see.")
    async with serving_in(room := MemoryChannel(), "claude-code", **RULES):
        await room.say("go")
        await room.shows("Run this command?")
    async with serving_in(room, "claude-code", **RULES):
        await room.shows("Interrupted")
        assert await room.talk("continue") == "I see."
    assert "before anyone allowed it" in model.seen[1].history


async def test_a_retelling_that_was_itself_cut_short_is_given_again(serving_in, model):
    model.will(shell("claude-code", "echo")).will("First half ", Hold())
    model.will(shell("claude-code", "echo")).will("Second half ", Hold()).will("Done.")
    room = MemoryChannel()
    for count, words in enumerate(["First half", "Second half"]):
        async with serving_in(room, "claude-code", **RULES):
            await until(lambda count=count: " ".join(room.texts).count("Interrupted") == count)
            await room.say("go on")
            await room.shows(words)
    async with serving_in(room, "claude-code", **RULES):
        await until(lambda: " ".join(room.texts).count("Interrupted") == 2)
        await room.talk("continue")
    retold = model.seen[-1].history.rpartition("<history>")[2]
    assert "First half" in retold and "Second half" in retold


async def test_a_turn_that_was_stopped_in_good_order_is_not_retold(talk_to, model):
    model.will("Half an ", Hold()).will("Next.")
    talk = await talk_to("claude-code")
    turn = asyncio.create_task(talk.say("go"))
    await until(lambda: shown(talk.events) == "Half an ")
    await talk.session.interrupt()
    await turn
    await talk.session.close()
    await talk.say("continue")
    assert model.seen[1].history.count("Half an ") == 1


@pytest.mark.parametrize("tool", ["built in", "hosted"])
async def test_a_request_names_the_call_that_waits_for_it(tool, talk_to, model, work):
    (work / "a.txt").write_text("x")
    talk = await talk_to("claude-code", ask_tools=["bash", "send_file"])
    if tool == "hosted":
        calls = [own("claude-code", "send_file", path="a.txt") for _ in range(2)]
    else:
        calls = [Call("Bash", {"command": f"touch {name}"}) for name in "ab"]
    model.will(*calls).will("ok")
    await talk.say("go")
    assert [request.call for request in talk.asked] == [call.id for call in calls]
    for request in talk.asked:
        before = talk.events[: talk.events.index(request)]
        assert request.call in [call.id for call in only(PreExecutedToolCall, before)]
