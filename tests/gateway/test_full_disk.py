"""With a full disk, nothing runs unrecorded, nothing comes twice, and `/stop` still works."""

import pytest

from tests.support.gateway import full_disk
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.script import Call, Hold
from tests.support.waiting import pid_in, running, until

NOTICE = "cannot write to its store"


@pytest.fixture(autouse=True)
def quick_store_retries(monkeypatch):
    monkeypatch.setattr("cauce.store.database.RETRY_SECS", 0.05)


async def test_a_new_message_is_told_and_is_answered_later(serving_in, model):
    model.will("Short.")
    async with serving_in(room := MemoryChannel()) as gateway:
        async with full_disk(gateway.db):
            await room.say("go")
            await room.shows(NOTICE)
            assert not model.seen
        await room.shows("Short.")
        assert await gateway.db.query("PRAGMA integrity_check") == [("ok",)]
    async with serving_in(room):
        assert "1 turn" in await room.talk("/status")


async def test_each_page_of_an_answer_comes_once(serving_in, model):
    words = [f"w{number}" for number in range(300)]
    model.will(" ".join(words[:100]), hold := Hold(), " " + " ".join(words[100:]))
    model.will("Next.")
    async with serving_in(room := MemoryChannel(300)) as gateway:
        await room.say("go")
        await room.shows("w90")
        async with full_disk(gateway.db):
            hold.go.set()
            await room.shows("w299")
        await gateway.db.flushed()
        assert await gateway.db.query("PRAGMA integrity_check") == [("ok",)]
        await room.talk("next")
    async with serving_in(room):
        assert "2 turns" in await room.talk("/status")
    assert " ".join(room.texts[:-1]).split() == [*words, "Next."]
    assert "w299" in model.seen[-1].history


async def test_stop_ends_a_command_after_a_message_that_could_not_be_stored(
    serving_in, model, work
):
    model.will(Call("bash", {"command": "echo $$ > pid; exec sleep 300"})).will("I wait.")
    async with serving_in(room := MemoryChannel(), allowed_tools="bash") as gateway:
        await room.say("go")
        pid = await pid_in(work / "pid")
        async with full_disk(gateway.db):
            await room.say("wait, no")
            await room.shows(NOTICE)
            await room.say("/stop")
            await room.shows("Stopped")
            await until(lambda: not running(pid))
        await room.shows("I wait.")


async def test_a_yes_is_heard_and_takes_effect_once_it_is_stored(serving_in, model, work):
    model.will(Call("bash", {"command": "touch a"})).will("Done.")
    async with serving_in(room := MemoryChannel()) as gateway:
        await room.talk("go")
        async with full_disk(gateway.db):
            await room.say("yes")
            await room.shows("Allowed once")
            await room.shows(NOTICE)
            assert not (work / "a").exists()
        await room.shows("Done.")
        assert await gateway.db.query("SELECT outcome FROM approvals") == [("yes",)]
    assert (work / "a").exists()


@pytest.mark.parametrize("asks", [False, True])
async def test_a_call_that_waits_for_the_store_can_be_stopped(asks, serving_in, model, work):
    model.will(hold := Hold(), Call("bash", {"command": "touch a"}))
    allowed = [] if asks else ["bash"]
    async with serving_in(room := MemoryChannel(), allowed_tools=allowed) as gateway:
        await room.say("go")
        await hold.reached.wait()
        if asks:
            hold.go.set()
            await gateway.settled(HERE)
        async with full_disk(gateway.db):
            if asks:
                await room.say("yes")
            hold.go.set()
            await room.shows(NOTICE)
            await room.talk("/stop")
        await gateway.db.flushed()
    assert "Stopped" in "".join(room.texts) and not (work / "a").exists()


async def test_a_command_that_changes_something_waits_and_can_be_stopped(serving_in, model):
    model.will("One.")
    async with serving_in(room := MemoryChannel()) as gateway:
        await room.talk("go")
        async with full_disk(gateway.db):
            await room.say("/new")
            await room.shows(NOTICE)
            assert "Stopped" in await room.talk("/stop")
        assert "1 turn" in await room.talk("/status")
