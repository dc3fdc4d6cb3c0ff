"""What a later process makes of what an earlier one left."""

import asyncio
import time

import pytest

from cauce.core.channel import Press
from cauce.gateway import room as rooms
from tests.support.memory_channel import MemoryChannel
from tests.support.script import Call, Hold
from tests.support.waiting import pid_in, until


@pytest.mark.parametrize("fault", [None, "hang", "taken, then hang"])
async def test_a_turn_with_no_tool_is_run_again_into_the_same_draft(fault, serving_in, model):
    model.will("First try ", hold := Hold()).will("Second try.").will("Next.")
    async with serving_in(room := MemoryChannel(faults=[fault])):
        await room.say("one")
        await hold.reached.wait()
        await until(lambda: room.texts or (fault == "hang" and not room.faults.__length_hint__()))
        await room.say("two")
        await room.shows("Queued")
    async with serving_in(room):
        texts = await room.shows("Next.")
    assert [text for text in texts if "Queued" not in text] == ["Second try.", "Next."]
    assert model.seen[-1].history.count("one") == 1


@pytest.mark.parametrize("fault", ["hang", "taken, then hang"])
async def test_a_finished_answer_arrives_once_and_is_not_asked_for_again(fault, serving_in, model):
    model.will("word " * 50).will("Next.")
    async with serving_in(room := MemoryChannel(100, [None, fault], stream_mode="off")):
        await room.say("go", id="first")
        await until(lambda: not room.faults.__length_hint__())
    async with serving_in(room):
        await room.say("go", id="first")
        await room.talk("next")
    assert (" ".join(room.texts), len(model.seen)) == ("word " * 50 + "Next.", 2)


async def test_a_turn_with_a_tool_is_marked_and_never_replayed(serving_in, model, work):
    command = "echo $$ >> pid; exec sleep 300"
    model.will("Running it.", Call("bash", {"command": command})).will("I see.")
    async with serving_in(room := MemoryChannel(), allowed_tools="bash"):
        await room.say("go")
        await pid_in(work / "pid")
        await room.shows("🔧")
    async with serving_in(room, allowed_tools="bash"):
        draft, notice = await room.shows("Interrupted")
        assert await room.talk("continue") == "I see."
    assert draft.startswith("Running it.") and draft.endswith("(interrupted)") and command in notice
    assert (
        len((work / "pid").read_text().split()) == 1 and "may or may not" in model.seen[1].history
    )


async def test_claude_code_with_allowed_tools_is_presumed_to_have_acted(serving_in, model):
    model.will("Thinking ", Hold())
    async with serving_in(room := MemoryChannel(), "claude-code"):
        await room.say("go")
        await room.shows("Thinking")
    async with serving_in(room, "claude-code"):
        await room.shows("Interrupted")
    assert len(model.seen) == 1


async def test_a_pending_approval_is_closed_and_a_late_click_does_nothing(serving_in, model, work):
    model.will(Call("bash", {"command": "touch a"}))
    async with serving_in(room := MemoryChannel()):
        await room.talk("go")
    async with serving_in(room) as gateway:
        await room.shows("Interrupted")
        assert not await gateway.press(Press("room", "me", room.prompts[0], "yes"))
    assert room.messages[room.prompts[0]].endswith("(interrupted)") and not (work / "a").exists()


async def test_a_message_that_keeps_crashing_is_set_aside(serving_in, model):
    room = MemoryChannel()
    for attempt in range(3):
        model.will(hold := Hold())
        async with serving_in(room):
            if not attempt:
                await room.say("poison")
            await hold.reached.wait()
    async with serving_in(room):
        await room.shows("Set aside")
        model.will("Fine.")
        assert await room.talk("next") == "Fine." and "poison" not in model.seen[-1].history


async def test_a_message_past_the_backlogs_age_is_skipped_visibly(serving_in, model):
    async with serving_in(room := MemoryChannel(backlog_max_age=60)):
        assert "Skipped" in await room.talk("old", sent_at=time.time() - 61)
    assert not model.seen


async def test_draining_lets_a_turn_finish_and_only_stores_the_next(serving_in, model):
    model.will("Half ", hold := Hold(), "whole.").will("Later.")
    async with serving_in(room := MemoryChannel()) as gateway:
        await room.say("one")
        await hold.reached.wait()
        draining = asyncio.create_task(gateway.drain(60))
        await room.say("two")
        hold.go.set()
        await draining
    assert "Half whole." in room.texts and len(model.seen) == 1
    async with serving_in(room):
        await room.shows("Later.")


async def test_past_the_grace_a_turn_that_has_acted_says_so(serving_in, model, work):
    model.will(Call("bash", {"command": "echo $$ > pid; exec sleep 300"}))
    async with serving_in(room := MemoryChannel(), allowed_tools="bash") as gateway:
        await room.say("go")
        await pid_in(work / "pid")
        await gateway.drain(0.01)
    assert "shutting down" in room.texts[-1]


async def test_a_full_disk_is_told_and_the_message_is_answered_later(
    serving_in, model, monkeypatch
):
    monkeypatch.setattr(rooms, "STORE_RETRY_SECS", 0.05)
    model.will(hold := Hold(), "long " * 20_000).will("Short.")
    async with serving_in(room := MemoryChannel(stream_mode="off")) as gateway:
        await room.say("go")
        await hold.reached.wait()
        await gateway.db.query("PRAGMA max_page_count = 1")
        hold.go.set()
        await room.shows("cannot write to its store")
        await gateway.db.query("PRAGMA max_page_count = 100000")
        await room.shows("Short.")
        assert await gateway.db.query("PRAGMA integrity_check") == [("ok",)]


async def test_a_turn_is_not_replayed_by_another_agent(serving_in, model, work):
    model.will(Call("bash", {"command": "echo $$ > pid; exec sleep 300"}))
    async with serving_in(room := MemoryChannel(), allowed_tools="bash") as gateway:
        await room.say("go")
        await pid_in(work / "pid")
        await gateway.db.query("UPDATE conversations SET agent = 'its former name'")
    async with serving_in(room, allowed_tools="bash"):
        await room.shows("Interrupted")
    assert len(model.seen) == 1


async def test_a_store_error_during_an_approval_is_outlasted(serving_in, model, work, monkeypatch):
    monkeypatch.setattr(rooms, "STORE_RETRY_SECS", 0.05)
    model.will(Call("bash", {"command": "touch a"}))
    async with serving_in(room := MemoryChannel()) as gateway:
        await room.talk("go")
        await gateway.db.query("DROP TABLE approvals")
        await room.say("yes")
        await room.shows("Interrupted")
    assert not (work / "a").exists()
