"""Background tasks under the `cauce` command, and where nobody could hear of their end."""

import pytest

from tests.support.agents import agent_entry
from tests.support.background import API, CLAUDE, everywhere, in_background
from tests.support.command import cauce, service, write_config
from tests.support.memory_channel import MemoryChannel
from tests.support.platforms.telegram import Telegram
from tests.support.sandbox import odd_seconds, pids_of
from tests.support.script import Call
from tests.support.tools import both_kinds
from tests.support.waiting import program, until

ON = {"background": True, "allowed_tools": ["bash"]}


def offers_background(seen):
    tools = str(seen.body["tools"])
    return "'run_in_background'" in tools or "'background'" in tools


@everywhere
async def test_a_kill_and_a_shutdown_leave_nothing_and_are_each_told_once(
    name, sandbox, model, api_env, tmp_path, work
):
    def told():
        return [each for each in telegram.messages.values() if "by a restart" in each.text]

    async def start_one():
        model.will(in_background(name, f"sleep {seconds}")).will(f"Started {len(told())}")
        await telegram.say("go")
        said = f"Started {len(told())}"
        await until(lambda: any(said in each.text for each in telegram.messages.values()))
        await until(lambda: pids_of(seconds))

    seconds = odd_seconds()
    settings = {"sandbox": bool(program("bwrap"))} if sandbox else ON
    async with Telegram().running() as telegram:
        write_config(tmp_path, agents=[agent_entry(name, **settings)], channels=[telegram.config])
        env = api_env | dict(telegram.env)
        async with service(tmp_path, env=env) as process:
            await start_one()
            process.kill()
        await until(lambda: not pids_of(seconds))
        async with service(tmp_path, env=env):
            await until(told)
            await start_one()
            assert "ended by a restart" in model.seen[-1].history
        assert not pids_of(seconds)
        async with service(tmp_path, env=env):
            await until(lambda: len(told()) > 1)
    assert len(told()) == 2


async def test_leaving_a_chat_ends_its_tasks_and_says_so(model, api_env, tmp_path, work):
    write_config(tmp_path, agents=[agent_entry(API, **ON)])
    model.will(in_background(API, f"sleep {(seconds := odd_seconds())}")).will("Started.")
    ran = await cauce(tmp_path, "chat", stdin=b"go\n", env=api_env)
    assert "was ended with the chat" in ran.out and not pids_of(seconds)


@both_kinds
async def test_it_is_off_in_cauce_run(name, model, api_env, tmp_path, work):
    write_config(tmp_path, agents=[agent_entry(name, **ON)])
    model.will(in_background(name, "touch made")).will("It was refused.")
    assert (await cauce(tmp_path, "run", "go", env=api_env)).status == 0
    assert not offers_background(model.seen[0])


@pytest.mark.parametrize("settings", [{"sandbox": True, "background": False}, {}])
async def test_it_is_off_unless_the_config_has_it(settings, bwrap, serving_in, model):
    async with serving_in(room := MemoryChannel(), CLAUDE, allowed_tools=["bash"], **settings):
        model.will("Hello.")
        await room.talk("hello")
    assert not offers_background(model.seen[0])


async def test_it_is_off_for_a_delegate(task_room, model):
    others = [agent_entry(API, "other", **ON)]
    rules = {"delegates": ["other"], "allowed_tools": ["bash", "other"]}
    async with task_room(API, others=others, **rules) as room:
        model.will(Call("other", {"task": "Look."})).will("Looked.").will("Done.")
        await room.talk("go")
    assert [offers_background(each) for each in model.seen] == [True, False, True]


async def test_it_is_off_on_a_worker(nats, start_worker, serving_in, model, caplog):
    await start_worker([agent_entry(API, **ON)])
    async with serving_in(room := MemoryChannel(), API, cluster=nats.settings("gateway"), **ON):
        model.will("Hello.")
        await room.talk("hello")
        assert "on a worker" in await room.talk("/tasks")
    assert not offers_background(model.seen[0]) and "`background` is off" in caplog.text
