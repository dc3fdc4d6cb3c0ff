import os
import signal

from cauce import CompletionRequest, Message, default_registry
from cauce.core.channel import Address
from cauce.process import spares
from tests.support.claude import CLAUDE
from tests.support.command import make_repository
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.script import Hold
from tests.support.waiting import until


def pool_of(gateway):
    return gateway.agent._spec.model.provider._pool


async def ready_spare(gateway):
    await until(lambda: gateway.agent._spares and gateway.agent._spares._ready)
    return next(each for each in pool_of(gateway)._idle if each.blank)


async def test_a_conversation_adopts_a_spares_session_and_worktree(serving_in, model, tmp_path):
    make_repository(tmp_path)
    model.otherwise = lambda seen: ["ok"]
    async with serving_in(
        room := MemoryChannel(), "claude-code", working_dir="{{worktree}}"
    ) as gateway:
        spare = await ready_spare(gateway)
        await room.talk("my private words")
        status = await room.talk("/status")
        assert spare.session_id in status and str(spare.launch.permissions.workdir) in status
        stale = await ready_spare(gateway)
        make_repository(tmp_path)  # One more commit.
        await room.talk("hello", address=Address("b"))
        assert "private words" not in model.seen[-1].text
        assert not stale.alive and not stale.launch.permissions.workdir.exists()
        await ready_spare(gateway)
    assert len(list((tmp_path / "state/worktrees").iterdir())) == 2


async def test_a_dead_or_outdated_spare_is_replaced(serving_in, work, monkeypatch):
    monkeypatch.setattr(spares, "CHECK_SECS", 0.05)
    async with serving_in(MemoryChannel(), "claude-code") as gateway:
        first = await ready_spare(gateway)
        os.kill(first._child._transport.get_pid(), signal.SIGKILL)
        [second] = await until(lambda: [p for p in pool_of(gateway)._idle if p is not first])
        (work / "CLAUDE.md").write_text("New rules.")
        await until(lambda: not second.alive and pool_of(gateway).counts["warm"])


async def test_at_the_limit_turns_wait_in_order_and_the_room_is_told(serving_in, model):
    model.will(hold := Hold(), "A.").will("B.").will("D.").will("A again.")
    async with serving_in(room := MemoryChannel(), "claude-code", pool={"max": 1}) as gateway:
        await room.say("first words")
        await hold.reached.wait()
        for count, name in enumerate("bcd", 1):
            await room.say(f"from {name}", address=Address(name))
            await until(lambda count=count: pool_of(gateway).counts["waiting"] == count)
        await room.shows("in line")
        assert (await room.talk("/stop", address=Address("c"))) and pool_of(gateway).counts[
            "waiting"
        ] == 2
        hold.go.set()
        await room.shows("D.")
        assert "from b" in model.seen[1].history and "from d" in model.seen[2].history
        assert await room.talk("again") and "first words" in model.seen[3].history
        assert sum(pool_of(gateway).counts.values()) == 1


async def test_an_idle_process_ends_and_typing_resumes_it(serving_in, model, monkeypatch):
    monkeypatch.setattr("cauce.agent.agent.LEAST_LINGER_SECS", 0)
    model.will("One.").will("Two.")
    pool = {"warm": 0, "idle_timeout": 1.5}
    async with serving_in(room := MemoryChannel(), "claude-code", pool=pool) as gateway:
        await room.talk("one")
        await until(lambda: not gateway._rooms and not pool_of(gateway).counts["idle"])
        gateway.stirring(HERE, "me")
        [resumed] = await until(lambda: list(pool_of(gateway)._idle))
        assert await room.talk("two") == "Two."
        assert resumed.began and "One." in model.seen[1].history


async def test_stateless_calls_use_blank_processes_once(claude_env, model):
    model.otherwise = lambda seen: ["ok"]
    config = {"binary": CLAUDE, "pool": {"warm": 1}}
    async with default_registry().build("claude-code", config) as provider:
        for text in ("apples", "pears"):
            [blank] = await until(lambda: list(provider._blanks))
            result = await provider.complete(CompletionRequest(messages=[Message("user", text)]))
            assert result.metadata["session_id"] == blank.session_id and not blank.alive
    assert "pears" in model.seen[1].history and "apples" not in model.seen[1].history
    assert not any(provider.processes.values())
