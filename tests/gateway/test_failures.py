"""Which rooms count as failed, for how long, and what is kept of the cause."""

import logging

import pytest

from cauce.core.incoming import Address
from cauce.gateway.failures import Failures
from cauce.store.conversations import Conversations
from cauce.store.failures import StoredFailures
from tests.support.agents import agent_entry
from tests.support.command import cauce, write_config
from tests.support.gateway import full_disk
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.samples import leaks, secrets
from tests.support.script import Call, Fail, Hold
from tests.support.triggers import fire, outcomes
from tests.support.waiting import until

VALUE = secrets()["assigned"][1]
THREAD = Address(HERE.room, "thread")


async def failed(gateway):
    return [(each.place, each.ending) for each in await gateway.context.failures.all()]


async def test_a_failure_outlasts_a_restart_and_ends_with_a_good_turn_there(serving_in, model):
    model.will(Fail(402)).will("Elsewhere.").will("Fine.")
    async with serving_in(room := MemoryChannel()) as gateway:
        await room.talk("go")
        assert await gateway.context.failures.rooms() == {HERE.room}
    async with serving_in(room) as gateway:
        assert await gateway.context.failures.rooms() == {HERE.room}
        await room.talk("go", address=THREAD)
        await room.talk("/status")
        assert await failed(gateway) == [(HERE, "error")]
        await room.talk("again")
        assert await gateway.context.failures.rooms() == set()
        assert not await failed(gateway)


async def test_a_good_turn_writes_nothing_if_no_failure_is_on_record(
    serving_in, model, monkeypatch
):
    writes = []
    monkeypatch.setattr(StoredFailures, "removing", lambda *args: writes.append(args))
    model.will("Fine.")
    async with serving_in(room := MemoryChannel()):
        assert await room.talk("go") == "Fine."
    assert not writes


async def test_a_stop_and_a_refused_command_are_no_failures_and_mend_none(serving_in, model):
    model.will(first := Hold()).will(Fail(402)).will(second := Hold())
    async with serving_in(room := MemoryChannel()) as gateway:
        await room.say("go")
        await first.reached.wait()
        await room.talk("/stop")
        assert "⚠" in await room.talk("/schedule add every 0s Look")
        assert not await failed(gateway)
        await room.talk("fail")
        await room.say("go")
        await second.reached.wait()
        await room.talk("/stop")
        assert await failed(gateway) == [(HERE, "error")]


async def test_a_stop_while_the_conversation_is_open_elsewhere_is_no_failure(serving_in):
    async with serving_in(room := MemoryChannel()) as gateway:
        assert gateway.db.claims.try_to_take((room.name, HERE))
        await room.say("go")
        await room.shows("running elsewhere")
        await room.say("/stop")
        await room.shows("Your message was not run")
        assert not await failed(gateway)


async def test_a_turn_that_runs_out_of_time_has_failed(serving_in, model):
    model.will(Hold())
    async with serving_in(room := MemoryChannel(), timeout=1) as gateway:
        await room.talk("go")
        assert await failed(gateway) == [(HERE, "timeout")]


async def test_a_turn_that_a_restart_cut_off_has_failed(serving_in, model):
    model.will(Call("bash", {"command": "true"})).will(hold := Hold())
    async with serving_in(room := MemoryChannel(), allowed_tools=["bash"]):
        await room.say("go")
        await hold.reached.wait()
    async with serving_in(room, allowed_tools=["bash"]) as gateway:
        await room.shows("Interrupted by a restart")
        assert await failed(gateway) == [(HERE, "interrupted")]


async def test_a_failure_is_noted_although_a_restart_came_before_its_delivery(serving_in, model):
    model.will(Fail(402))
    async with serving_in(room := MemoryChannel(faults=["hang"])) as gateway:
        await room.say("go")
        await until(lambda: gateway.db.query("SELECT 1 FROM inbox WHERE pages IS NOT NULL"))
    async with serving_in(MemoryChannel()) as gateway:
        await gateway.channel.shows("scripted failure")
        assert await failed(gateway) == [(HERE, "error")]


async def test_a_firing_that_cannot_begin_counts_for_its_place(serving_in):
    async with serving_in(MemoryChannel()) as gateway:
        await fire(gateway, agent="*gone*")
        assert await outcomes(gateway) == ["failed"]
        [failure] = await gateway.context.failures.all()
    assert (failure.place, failure.ending, failure.origin) == (HERE, "not_begun", "webhook ci")
    assert failure.cause.startswith("*gone*, which")


async def test_a_learnt_secret_is_masked_in_the_cause_and_the_log(serving_in, model, work, caplog):
    (work / "settings").write_text(f"DB_PASSWORD={VALUE}\n")
    model.will(Call("read_file", {"path": "settings"})).will(Fail(402, f"no {VALUE} here"))
    async with serving_in(room := MemoryChannel()) as gateway:
        await room.talk("go")
        [failure] = await gateway.context.failures.all()
    [line] = [each for each in caplog.records if "turn ended" in each.getMessage()]
    assert line.levelno == logging.WARNING and "no [redacted] here" in failure.cause
    assert not leaks(VALUE, failure.cause + caplog.text)


@pytest.mark.parametrize("how", ["forget", "delete"])
async def test_a_failure_goes_with_its_room_or_conversation(how, serving_in, model):
    model.will(Fail(402)).will(Fail(402))
    async with serving_in(room := MemoryChannel()) as gateway:
        await room.talk("go", address=THREAD)
        await room.talk("go", address=Address("other"))
        if how == "forget":
            await gateway.context.failures.forget(HERE.room)
        else:
            [listed] = await Conversations(gateway.db).listing(room.name, THREAD)
            assert await Conversations(gateway.db).delete(listed.id)
        assert await failed(gateway) == [(Address("other"), "error")]


async def test_a_failure_is_known_while_the_disk_is_full_and_stored_later(serving_in, model):
    model.will(hold := Hold(), Fail(402))
    async with serving_in(room := MemoryChannel()) as gateway:
        await room.say("go")
        await hold.reached.wait()
        async with full_disk(gateway.db):
            hold.go.set()
            await until(gateway.context.failures.rooms)
            assert await failed(gateway) == [(HERE, "error")]
        await gateway.db.flushed()
        assert await Failures(gateway.db, room.name).rooms() == {HERE.room}


async def test_cauce_chat_shows_an_error_once(api_env, model, tmp_path, work):
    model.will(Fail(402))
    write_config(tmp_path, agents=[agent_entry("openai/m")])
    ran = await cauce(tmp_path, "chat", stdin=b"go\n", env=api_env)
    assert (ran.out + ran.err).count("scripted failure") == 1
