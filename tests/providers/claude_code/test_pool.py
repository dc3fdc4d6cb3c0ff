import asyncio
import os
import signal

import pytest

from cauce import CompletionRequest, Message, default_registry
from cauce.core.incoming import Address
from cauce.core.provider import SessionSpec
from cauce.process import child, spares
from cauce.providers.claude_code import live
from tests.support.claude import CLAUDE, fake_claude
from tests.support.command import make_repository
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.script import Call, Hold
from tests.support.sessions import Talk
from tests.support.waiting import pid_in, running, until

HANG = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open("pid", "w").write(str(os.getpid()))
time.sleep(600)
"""


async def next_spare(gateway, launched, after=0):
    """The process that waits for a conversation, once more than `after` have been started."""
    await until(lambda: len(launched) > after and gateway.agent.processes["warm"])
    return launched[-1]


async def test_a_conversation_adopts_a_spares_session_and_worktree(
    serving_in, model, tmp_path, launched
):
    make_repository(tmp_path)
    model.otherwise = lambda seen: ["ok"]
    async with serving_in(
        room := MemoryChannel(), "claude-code", working_dir="{{worktree}}"
    ) as gateway:
        spare = await next_spare(gateway, launched)
        await room.talk("my private words")
        status = await room.talk("/status")
        assert spare.session_id in status and str(spare.cwd) in status
        stale = await next_spare(gateway, launched, after=1)
        make_repository(tmp_path)  # One more commit.
        await room.talk("hello", address=Address("b"))
        assert "private words" not in model.seen[-1].text
        assert not stale.alive and not stale.cwd.exists()
        await next_spare(gateway, launched, after=3)
    assert len(list((tmp_path / "state/worktrees").iterdir())) == 2


async def test_a_dead_or_outdated_spare_is_replaced(serving_in, work, monkeypatch, launched):
    monkeypatch.setattr(spares, "CHECK_SECS", 0.05)
    async with serving_in(MemoryChannel(), "claude-code") as gateway:
        first = await next_spare(gateway, launched)
        os.kill(first.child.pid, signal.SIGKILL)
        second = await next_spare(gateway, launched, after=1)
        (work / "CLAUDE.md").write_text("New rules.")
        await until(lambda: not second.alive and gateway.agent.processes["warm"])


async def test_at_the_limit_turns_wait_in_order_and_the_room_is_told(serving_in, model):
    model.will(hold := Hold(), "A.").will("B.").will("D.").will("A again.")
    async with serving_in(room := MemoryChannel(), "claude-code", pool={"max": 1}) as gateway:
        agent = gateway.agent
        await room.say("first words")
        await hold.reached.wait()
        for count, name in enumerate("bcd", 1):
            await room.say(f"from {name}", address=Address(name))
            await until(lambda count=count: agent.processes["waiting"] == count)
        await room.shows("in line")
        assert await room.talk("/stop", address=Address("c"))
        assert agent.processes["waiting"] == 2
        hold.go.set()
        await room.shows("D.")
        assert "from b" in model.seen[1].history and "from d" in model.seen[2].history
        assert await room.talk("again") and "first words" in model.seen[3].history
        assert sum(agent.processes.values()) == 1


async def test_an_idle_process_ends_and_typing_resumes_it(serving_in, model, monkeypatch, launched):
    monkeypatch.setattr("cauce.agent.agent.LEAST_LINGER_SECS", 0)
    model.will("One.").will("Two.")
    pool = {"warm": 0, "idle_timeout": 1.5}
    async with serving_in(room := MemoryChannel(), "claude-code", pool=pool) as gateway:
        await room.talk("one")
        await until(lambda: not gateway.rooms and not gateway.agent.processes["idle"])
        gateway.stirring(HERE, "me")
        await until(lambda: gateway.agent.processes["idle"])
        assert await room.talk("two") == "Two."
        assert [each.resumed for each in launched] == [False, True]
        assert "One." in model.seen[1].history


async def test_stateless_calls_use_blank_processes_once(claude_env, model, launched):
    model.otherwise = lambda seen: ["ok"]
    config = {"binary": CLAUDE, "pool": {"warm": 1}}
    async with default_registry().build("claude-code", config) as provider:
        for text in ("apples", "pears"):
            await until(lambda: provider.processes["warm"])
            blank = launched[-1]
            result = await provider.complete(CompletionRequest(messages=[Message("user", text)]))
            assert result.metadata["session_id"] == blank.session_id and not blank.alive
    assert "pears" in model.seen[1].history and "apples" not in model.seen[1].history
    assert not any(provider.processes.values())


async def test_a_request_with_its_own_prompt_gets_no_spare_made_for_another(claude_env, model):
    model.will("ok")
    config = {"binary": CLAUDE, "pool": {"warm": 1}}
    async with default_registry().build("claude-code", config) as provider:
        await until(lambda: provider.processes["warm"])
        request = CompletionRequest(messages=[Message("user", "hi")], system_prompt="Rhyme.")
        await provider.complete(request)
    assert "Rhyme." in model.seen[0].text


@pytest.fixture
def endless_patience(monkeypatch):
    """A test then ends only if none of these is waited out."""
    monkeypatch.setattr(live, "READY_SECS", 600)
    monkeypatch.setattr(live, "INTERRUPT_GRACE_SECS", 600)
    monkeypatch.setattr(child, "TERM_GRACE_SECS", 600)


@pytest.mark.parametrize("ending", ["timeout", "cancelled"])
async def test_a_spare_that_hangs_holds_up_neither_the_timeout_nor_a_stop(
    ending, start_agent, tmp_path, work, endless_patience, monkeypatch
):
    monkeypatch.setattr("tests.support.agents.CLAUDE", fake_claude(tmp_path, HANG))
    agent = await start_agent("claude-code", timeout=0.2 if ending == "timeout" else 600)
    keeping = asyncio.create_task(agent.keep_spares())
    pid = await pid_in(work / "pid")
    talk = Talk(agent.open_session(fresh=True))
    keeping.cancel()
    turn = asyncio.create_task(talk.say("go"))
    if ending == "cancelled":
        await until(lambda: agent.processes["busy"])
        await talk.session.interrupt()
    await until(turn.done, 30)
    assert turn.result().finish_reason == ending and not running(pid)


async def test_a_version_check_that_hangs_does_not_hold_up_a_stop(tmp_path, work):
    (binary := tmp_path / "mute").write_text(f"#!/bin/sh\necho $$ > {work}/pid; exec sleep 600")
    binary.chmod(0o755)
    async with default_registry().build("claude-code", {"binary": str(binary)}) as provider:
        talk = Talk(provider.open_session(SessionSpec(work)))
        turn = asyncio.create_task(talk.say("go"))
        pid = await pid_in(work / "pid")
        await talk.session.interrupt()
        assert (await turn).finish_reason == "cancelled" and not running(pid)


async def test_prepare_may_be_cancelled_at_any_step(claude_env, model, work, launched):
    model.will("ok")
    config = {"binary": CLAUDE, "pool": {"max": 1}}
    async with default_registry().build("claude-code", config) as provider:
        await provider.start()
        talk = Talk(provider.open_session(SessionSpec(work)))
        for steps in range(25):
            await talk.session.close()
            assert not any(provider.processes.values())
            assert not any(each.alive for each in launched)
            preparing = asyncio.create_task(talk.session.prepare({}))
            for _ in range(steps):
                await asyncio.sleep(0)
            preparing.cancel()
            await asyncio.wait([preparing])
        assert launched, "no attempt got as far as a process"
        assert (await talk.say("hi")).content == "ok"


async def test_a_closed_provider_leaves_no_task_and_no_process(claude_env, model, work, launched):
    model.will(Call("Bash", {"command": "touch a"}))
    config = {"binary": CLAUDE, "working_dir": str(work), "pool": {"warm": 1}}
    async with default_registry().build("claude-code", config) as provider:
        await provider.open_session(SessionSpec(work)).prepare({})
        talk = Talk(provider.open_session(SessionSpec(work)))
        turn = asyncio.create_task(talk.say("go", allow=None))
        await until(lambda: talk.asked)
    await turn
    assert len(launched) == 3 and not any(each.alive for each in launched)
    files = [task.get_coro().cr_code.co_filename for task in asyncio.all_tasks()]
    assert not [file for file in files if "/src/cauce/" in file or "-packages/cauce/" in file]
