"""Background subagents, and the turns that the real CLI would begin by itself."""

import asyncio
import re

import pytest
from msgspec.structs import replace

from cauce.core.background import Background
from cauce.providers.agent_cli.api_proxy import ApiProxy
from cauce.providers.claude_code.live import LiveProcess
from cauce.store.accounts import Accounts
from tests.support.background import (
    CLAUDE,
    SUBAGENTS_TASK,
    in_and_out,
    in_background,
    once_there_is,
)
from tests.support.claude import fake_claude
from tests.support.memory_channel import HERE
from tests.support.sandbox import CLONE, odd_seconds, pids_of
from tests.support.script import Call, Hold
from tests.support.tools import Gate, own, shell
from tests.support.waiting import until

ASKING = {"allowed_tools": ["Agent"], "ask_tools": ["bash"]}


def bash(command):
    return shell(CLAUDE, command)


def background_of(room):
    return room.gateway.rooms.get(HERE).follow_ups.background


@in_and_out
async def test_a_subagents_call_after_the_turn_is_asked_stored_and_paid_for(
    sandbox, task_room, subagent, model, work
):
    subagent.is_started()
    subagent.own += [[hold := Hold(), bash("touch found")], ["It is in cart.py."]]
    subagent.main.append(["The bug is in the cart."])
    async with task_room(CLAUDE, sandbox, **ASKING) as room:
        await room.say("go")
        await room.shows("Subagent 1, `Find the bug`, works in the background.")
        hold.go.set()
        await room.shows("Run this command?")
        assert not (work / "found").exists()
        await room.say("yes")
        assert "🔔 Subagent 1" in await room.sees("The bug is in the cart.")
        assert "> It is in cart.py." in model.seen[-1].history and (work / "found").exists()
        assert "`found`" in str(room.texts) and "empty answer" not in str(room.texts)
        assert "<history>" not in model.seen[-1].history and len(model.seen) == 5
        spent = await Accounts(room.gateway.db).spent_today("main")
        first = (await room.gateway.rooms.get(HERE).conversation()).history
        assert any("touch found" in str(turn.messages) for turn in first)
        subagent.main.append(["Hello."])
        await room.talk("hello")
        one_request = (
            await Accounts(room.gateway.db).spent_today("main")
        ).cost_usd - spent.cost_usd
    assert spent.cost_usd == pytest.approx(5 * one_request)


@in_and_out
async def test_a_person_is_answered_while_a_subagent_works(sandbox, task_room, subagent, work):
    subagent.is_started()
    subagent.own += [[bash(once_there_is("go"))], [bash("touch second")], ["Found."]]
    subagent.main += [["It is half ", hold := Hold(), "past two."], ["It has found it."]]
    async with task_room(CLAUDE, sandbox) as room:
        await room.say("go")
        await room.shows("works in the background")
        await room.shows("until [ -e go ]")
        await room.say("what time is it?")
        await hold.reached.wait()
        (work / "go").touch()
        await subagent.has_asked(2)
        hold.go.set()
        await room.sees("It has found it.")
    [answer] = [each for each in room.texts if "half" in each]
    assert "It is half past two." in answer and answer.count("half") == 1
    assert (work / "second").exists() and "Queued" not in str(room.frames)


@in_and_out
async def test_a_budget_ends_a_subagent(sandbox, task_room, subagent):
    subagent.is_started()
    subagent.own.append([hold := Hold(), bash("true")])
    subagent.otherwise = lambda: [bash("true")]
    subagent.main.append(["It ran out."])
    money = {"budget": {"per_turn_usd": 0.1}, "price": {"input": 1000, "output": 1000}}
    async with task_room(CLAUDE, sandbox, **money) as room:
        await room.say("go")
        await room.shows("works in the background")
        hold.go.set()
        await room.shows("budget")
        await until(lambda: not background_of(room).in_flight)
        await room.settled()
    assert len(subagent.seen) <= 12


async def leave_no_turn_slot(room, subagent):
    """The subagent's first answer is a wrong call, and comes while no turn can attend to it."""
    subagent.is_started()
    subagent.own += [[hold := Hold(), Call("NoSuchTool", {})], [bash("touch made")], ["Made."]]
    subagent.main += [[other := Hold(), "Hello."], ["It is made."]]
    await room.say("go")
    await room.say("hold the only turn slot", address=replace(HERE, room="other"))
    await other.reached.wait()
    await hold.reached.wait()
    return hold.go.set, other.go.set


async def test_one_that_keeps_asking_the_model_outside_a_turn_is_ended(
    task_room, subagent, work, monkeypatch
):
    monkeypatch.setattr("cauce.providers.claude_code.held_lines.MAX_HELD_ANSWERS", 1)
    async with task_room(CLAUDE, channel={"max_concurrent_turns": 1}) as room:
        answer, free_the_slot = await leave_no_turn_slot(room, subagent)
        answer()
        await until(lambda: not background_of(room).running)
        free_the_slot()
        await room.sees("kept asking the model")
    assert len(subagent.seen) == 2 and not (work / "made").exists()


async def test_in_a_sandbox_its_request_waits_for_a_turn(task_room, subagent, work, monkeypatch):
    wait_for_turn, came, went_on = ApiProxy._wait_for_turn, asyncio.Event(), []

    async def noting(proxy, request):
        came.set()
        await wait_for_turn(proxy, request)
        went_on.append(request)

    async with task_room(CLAUDE, True, channel={"max_concurrent_turns": 1}) as room:
        answer, free_the_slot = await leave_no_turn_slot(room, subagent)
        monkeypatch.setattr(ApiProxy, "_wait_for_turn", noting)
        answer()
        await came.wait()
        assert len(subagent.seen) == 1 and not went_on
        free_the_slot()
        assert "finished" in await room.sees("It is made.") and (work / "made").exists()


async def test_stopping_a_subagent_withdraws_its_prompt(task_room, subagent, work):
    subagent.is_started()
    subagent.own.append([hold := Hold(), bash("touch made")])
    subagent.main.append(["Hello."])
    async with task_room(CLAUDE, **ASKING) as room:
        await room.say("go")
        await room.shows("works in the background")
        hold.go.set()
        await room.shows("Run this command?")
        await room.say("/tasks stop 1")
        await until(lambda: not room.gateway.running)
        assert "Hello." in await room.talk("yes") and not (work / "made").exists()


@pytest.mark.parametrize("folder", [CLONE, {}])
async def test_the_check_waits_for_the_subagent(folder, task_room, subagent, repository):
    subagent.is_started()
    subagent.own += [[bash("touch new")], [hold := Hold(), "Done."]]
    subagent.main += [["Soon."], ["It is done."]]
    async with task_room(CLAUDE, **folder, check="true") as room:
        await room.say("go")
        await hold.reached.wait()
        await room.say("when?")
        await room.shows("Soon.")
        assert "Not checked yet" in str(room.texts) and "Check passed" not in str(room.texts)
        hold.go.set()
        await room.sees("It is done.")
        assert str(room.texts).count("Check passed") == 1


async def test_a_task_that_ends_within_its_turn_needs_no_follow_up(task_room, model):
    def read_output(seen):
        path = re.search(r"<output-file>(\S+)</output-file>", seen.history)
        return [Call("Read", {"file_path": path[1]})] if path else [bash("sleep 0.05")]

    def step(seen):
        return ["It printed 42."] if "1\\t42" in seen.history else read_output(seen)

    async with task_room(CLAUDE, allowed_tools=["bash", "read_file"]) as room:
        model.will(in_background(CLAUDE, "echo 4''2")).otherwise = step
        assert "It printed 42." in await room.talk("go")
        assert not background_of(room).in_flight and "🔔" not in str(room.texts)


async def test_the_model_stops_its_own_task_unasked(task_room, model):
    async with task_room(CLAUDE) as room:
        await room.start(f"sleep {(seconds := odd_seconds())}")
        task_id = re.search(r"with ID: (\w+)", model.seen[-1].history)[1]
        model.will(Call("TaskStop", {"task_id": task_id})).will("Stopped it.")
        assert "Stopped it." in await room.talk("stop it")
        await until(lambda: not pids_of(seconds))
        assert not background_of(room).in_flight and "🔔" not in str(room.texts)


async def test_a_command_that_outruns_its_timeout_becomes_a_task(task_room, model):
    async with task_room(CLAUDE) as room:
        slow = Call("Bash", {"command": "tail -f /dev/null", "timeout": 2500})
        model.will(slow).will("It goes on.")
        await room.talk("go")
        assert "`tail -f /dev/null`" in await room.talk("/tasks")


async def test_a_process_with_work_is_not_displaced_and_a_full_pool_says_so(task_room, model, work):
    other = replace(HERE, room="other")
    async with task_room(CLAUDE, pool={"max": 1}) as room:
        await room.start(once_there_is("go"))
        assert "holds background work" in await room.talk("hello", address=other)
        model.will("It is done.").will("Hello.")
        (work / "go").touch()
        assert "finished" in await room.sees("It is done.")
        assert await room.talk("/retry", address=other) == "Hello."


async def test_a_cli_that_asks_the_model_by_itself_is_ended(task_room, model, work, monkeypatch):
    monkeypatch.setattr("cauce.providers.claude_code.tasks._NOT_NOW", {})
    async with task_room(CLAUDE) as room:
        await room.start(once_there_is("go"), "sleep 600")
        model.otherwise = lambda seen: (
            ["Seen."] if "From cauce" in seen.history else [bash("touch made")]
        )
        monkeypatch.setattr(room.gateway.context, "closing", True)  # So that no follow-up begins.
        background = background_of(room)
        (work / "go").touch()
        await until(lambda: not background.running)
    assert not (work / "made").exists()


async def test_an_old_cli_is_refused_if_background_is_asked_for(start_agent, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.agents.CLAUDE", fake_claude(tmp_path, "", "2.1.300"))
    with pytest.raises(Exception, match="`background` needs Claude Code"):
        await start_agent(CLAUDE, background=True)


async def test_a_subagent_goes_on_when_its_own_command_ends(task_room, subagent, work, monkeypatch):
    monkeypatch.setattr("cauce.agent.agent.Agent.linger_secs", 0)
    subagent.is_started()
    subagent.own += [[hold := Hold(), in_background(CLAUDE, once_there_is("go"))], ["I wait."]]
    subagent.own += [[bash("touch made")], ["All found."]]
    subagent.main += [["It waits."], ["It is done."]]
    async with task_room(CLAUDE) as room:
        await room.say("go")
        await room.shows("works in the background")
        hold.go.set()
        await room.sees("It waits.")
        (work / "go").touch()
        await room.sees("It is done.")
    assert "touch made" in str(room.texts) and (work / "made").exists()


async def test_a_subagent_can_use_a_tool_of_cauces(task_room, subagent, work):
    (work / "report").write_text("All is well.")
    subagent.is_started()
    subagent.own += [[hold := Hold(), own(CLAUDE, "send_file", path="report")], ["Sent."]]
    subagent.main.append(["It has sent it."])
    async with task_room(CLAUDE, allowed_tools=["Agent", "send_file"]) as room:
        await room.say("go")
        await room.shows("works in the background")
        hold.go.set()
        await room.sees("It has sent it.")
    assert [file.name for file in room.files] == ["report"]


async def test_a_task_outlives_the_plan_that_led_to_it_but_not_a_new_one(task_room, model):
    async with task_room(CLAUDE) as room:
        await room.talk("/mode plan")
        model.will(Call("ExitPlanMode", {})).will(in_background(CLAUDE, "sleep 60"))
        model.will("Started.").will("Hello.").will("I would plan.")
        await room.talk("go")
        await room.talk("yes")
        assert await room.talk("hello") == "Hello." and background_of(room).running
        await room.talk("/mode plan")
        await room.say("plan more")
        await room.sees("was ended with its Claude Code process")


async def test_steering_and_compacting_pass_the_hook(task_room, model, tmp_path):
    gate = Gate(tmp_path)
    async with task_room(CLAUDE) as room:
        await room.start("sleep 60")
        model.will(bash(gate.command)).will("In Decimal.")
        await room.say("fix it")
        await gate.reached()
        await room.say("/steer use Decimal")
        await until(lambda: background_of(room).others_wait)
        gate.open()
        model.otherwise = lambda seen: ["<summary>In Decimal.</summary>"]
        await room.settled()
        assert any("use Decimal" in each.history for each in model.seen)
        assert "summarised" in await room.talk("/compact") and background_of(room).running


async def test_a_task_that_joins_a_later_turn_is_not_reported_as_lost(task_room, model, work):
    async with task_room(CLAUDE) as room:
        await room.start(once_there_is("go"))
        model.will(bash("touch go; " + once_there_is("ended"))).will("It is through.")
        await room.say("let it end")
        await until(lambda: background_of(room).ended)
        (work / "ended").touch()
        await room.sees("It is through.")
    assert "<task-notification>" in model.seen[-1].history and "⏹" not in str(room.texts)


async def test_a_quiet_subagent_is_not_taken_for_a_hung_cli(task_room, subagent, monkeypatch):
    subagent.is_started()
    subagent.own.append([hold := Hold(), "Found."])
    subagent.main.append(["It has found it."])
    wait, silences = LiveProcess._wait_for_news, []

    async def counting(process, deadline):
        await wait(process, deadline)
        silences.append(process)

    async with task_room(CLAUDE) as room:
        await room.say("go")
        await room.shows("works in the background")
        await until(lambda: room.gateway.rooms.get(HERE).turn.is_at_work)
        with monkeypatch.context() as patch:
            patch.setattr("cauce.providers.claude_code.live.SILENCE_SECS", 0.01)
            patch.setattr(LiveProcess, "_wait_for_news", counting)
            background_of(room).note_asking(False)  # It wakes the turn.
            await until(lambda: len(silences) > 5 or not background_of(room).running)
        hold.go.set()
        assert "🔔" in await room.sees("It has found it.") and "silent" not in str(room.texts)


async def test_a_timeout_ends_a_subagent_with_no_follow_up(task_room, subagent, model, monkeypatch):
    subagent.is_started()
    subagent.own.append([Hold()])
    subagent.main.append(["I start another."])
    end_if_due = LiveProcess._end_attending_if_due

    def out_of_time(process):
        if process._unsent and subagent.seen:
            process.interrupt("timeout")
        end_if_due(process)

    monkeypatch.setattr(LiveProcess, "_end_attending_if_due", out_of_time)
    async with task_room(CLAUDE) as room:
        await room.say("go")
        await subagent.has_asked(1)
        await room.shows("works in the background")
        background_of(room).note_asking(False)  # It wakes the turn.
        assert "with its Claude Code process" in await room.sees("⏹ Subagent 1")
    assert len(model.seen) == 3


async def test_past_the_limit_a_subagent_works_in_the_foreground(task_room, subagent, monkeypatch):
    monkeypatch.setattr(Background, "max_tasks", 1)
    calls = [Call("Agent", {"description": each, "prompt": SUBAGENTS_TASK}) for each in "ab"]
    subagent.main += [calls, ["Both have looked."], ["Both have looked."]]
    subagent.own += [[hold := Hold(), "Found one."], [hold, "Found another."]]
    async with task_room(CLAUDE) as room:
        await room.say("go")
        await until(lambda: len(subagent.seen) == 2 or "⏹" in str(room.texts))
        assert len(background_of(room).running) == 1 and "⏹" not in str(room.texts)
        hold.go.set()
        await room.shows("Both have looked.")
        await until(lambda: not background_of(room).in_flight)
        await room.settled()
    assert "Found one." in room.model.seen[-1].history
    assert "Found another." in room.model.seen[-1].history


async def test_commands_of_one_message_are_refused_past_the_limit(task_room, model, monkeypatch):
    monkeypatch.setattr(Background, "max_tasks", 1)
    async with task_room(CLAUDE) as room:
        await room.start("sleep 60", "sleep 61", "sleep 62")
        assert len(background_of(room).running) == 1
    assert model.seen[-1].history.count("which is the limit") == 2
