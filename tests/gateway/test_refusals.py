"""What a room refuses to do, and the limits that keep one thing from holding it up."""

import asyncio

import pytest

from cauce.core.errors import CauceError, StoreError, StoreUnavailable, Unreachable
from cauce.core.events import ApprovalRequest, Question
from cauce.core.requests import SCHEDULE
from cauce.gateway import thread
from cauce.gateway.answers import read_answer
from cauce.gateway.overview import RoomsOverview
from cauce.gateway.triggers.proposal import Proposals
from cauce.gateway.turn import ActiveTurn
from tests.support.gateway import full_disk
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.samples import secrets
from tests.support.script import Hold
from tests.support.tools import read


@pytest.fixture
def room(model):
    model.otherwise = lambda seen: ["Done."]
    return MemoryChannel()


async def test_a_command_with_nothing_to_act_on_asks_no_model(serving_in, room, model):
    async with serving_in(room):
        assert "no message to try again" in await room.talk("/retry")
        assert "No conflict is known" in await room.talk("/merge resolve")
        assert "after the command" in await room.talk("/queue")
    assert not model.seen


async def test_resuming_the_current_conversation_does_not_end_it(serving_in, room):
    async with serving_in(room):
        await room.talk("hello")
        await room.talk("/mode auto")
        assert "is the current one" in await room.talk("/resume 1")
        assert "no such conversation" in await room.talk("/resume 2")
        assert "is **auto**" in await room.talk("/mode")


@pytest.mark.parametrize(("mode", "left"), [("auto", "default"), ("ask", "ask")])
async def test_deleting_a_room_ends_auto_and_keeps_a_strict_mode(mode, left, serving_in, room):
    async with serving_in(room) as gateway:
        await room.talk("hello")
        await room.talk(f"/mode {mode}")
        await RoomsOverview(gateway.context, gateway.rooms).delete(HERE.room)
        assert f"is **{left}**" in await room.talk("/mode")


async def test_a_receipt_that_is_not_known_shows_no_other_work(serving_in, room):
    async with serving_in(room) as gateway:
        await room.talk("hello")
        overview = RoomsOverview(gateway.context, gateway.rooms)
        with pytest.raises(CauceError, match="no longer knows"):
            await overview.diff(HERE.room, "unknown")
        with pytest.raises(CauceError, match="no longer waits"):
            await overview.diff(HERE.room, "unknown", attempt="1")
        with pytest.raises(CauceError, match="not available"):
            await overview.choose_agent(HERE.room, "unlisted")


async def test_a_submitted_text_cannot_pass_for_a_persons(serving_in, room):
    async with serving_in(room) as gateway:
        with pytest.raises(ValueError, match="origin"):
            await gateway.submit(HERE, "/new", origin="", key="1")


async def test_a_download_that_keeps_failing_is_left_out(serving_in, room, model):
    tries = []

    async def download(attachment):
        tries.append(attachment)
        if len(tries) <= 3:
            raise Unreachable("no route")
        return b"too late"

    room.download = download
    async with serving_in(room):
        said = await room.talk("look", attachments=[room.upload("a.txt", b"a")])
    assert "was left out: no route" in said and len(tries) == 3
    assert "could not be received" in model.seen[-1].history


async def test_a_thread_that_never_comes_does_not_hold_the_turn(serving_in, room, monkeypatch):
    monkeypatch.setattr(thread, "WAIT_SECS", 0)
    room.thread_before = lambda message: asyncio.Event().wait()
    async with serving_in(room):
        said = await room.talk("hello")
    assert "did not answer in time" in said and "Done." in said


async def test_the_room_is_told_when_secrets_begin_to_be_forgotten(
    serving_in, room, model, work, monkeypatch
):
    monkeypatch.setattr("cauce.output.learnt.MAX_VALUES", 1)
    (work / "settings").write_text(f"DB_PASSWORD={secrets()['assigned'][1]}\n")
    model.will(read("openai/m", work / "settings")).will(read("openai/m", work / "settings"))
    async with serving_in(room, allowed_tools=["read_file"]):
        await room.talk("go")
    assert "".join(room.texts).count("secret values here") == 1


async def test_nobody_is_asked_about_a_schedule_that_cannot_be_added(serving_in, room):
    masked = ApprovalRequest("r1", SCHEDULE, "Add it?", '{"prompt": [redacted]}')
    async with serving_in(room) as gateway:
        for scheduler, why in [(None, "cauce serve"), (gateway.scheduler, "any secret")]:
            verdict = await Proposals(scheduler, HERE, "main").decide(masked, pytest.fail)
            assert not verdict.answer.allowed and why in verdict.answer.text


async def test_a_word_too_many_removes_nothing(serving_in, room):
    async with serving_in(room, schedules=[]) as gateway:
        await room.talk("/schedule add every 1h Look at the build")
        assert "does not know that word" in await room.talk("/schedule edit 1")
        assert len(await gateway.scheduler.all()) == 1
        assert "Nothing was done" in await room.talk("/discard only the tests")


async def test_nothing_is_deleted_or_changed_while_writes_are_held(serving_in, room):
    async with serving_in(room) as gateway:
        await room.talk("hello")
        async with full_disk(gateway.db):
            await room.say("/mode auto")
            await room.shows("cannot write to its store")
            with pytest.raises(StoreUnavailable):
                await RoomsOverview(gateway.context, gateway.rooms).delete(HERE.room)
            with pytest.raises(StoreUnavailable):  # As in `cauce run`, where nobody can wait.
                await asyncio.wait_for(ActiveTurn(gateway.db).wait_for_store(), 5)
            await room.talk("/stop")
        assert "is **default**" in await room.talk("/mode")


async def test_a_broken_store_does_not_keep_stop_from_a_turn(serving_in, room, model):
    async def broken(*args, **more):
        raise StoreError("malformed")

    model.will(hold := Hold())
    async with serving_in(room) as gateway:
        await room.say("go")
        await hold.reached.wait()
        gateway.context.inbox.add = broken
        assert "Stopped" in await room.talk("/stop")


async def test_a_shutdown_ends_a_turn_that_has_acted_and_says_why(serving_in, room, model, work):
    (work / "notes").write_text("a")
    model.will(read("openai/m", work / "notes")).will(hold := Hold())
    async with serving_in(room, allowed_tools=["read_file"]) as gateway:
        await room.say("go")
        await hold.reached.wait()
        await gateway.drain(0)
        await room.shows("cauce is shutting down")


def test_only_a_choice_answers_a_question_where_words_may_be_meant_for_others():
    question = Question("q1", "Which?", [])
    assert read_answer(question, "see you at lunch", free_text=False) is None
    assert not read_answer(question, "/deny").answer.allowed
