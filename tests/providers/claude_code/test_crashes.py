"""A turn of the real CLI is run again after a crash only if nothing can have run in it."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cauce.core.events import Checkpoint, TextDelta
from cauce.core.messages import PreExecutedToolCall
from cauce.core.state import MAY_HAVE_ACTED, TASKS_UNTOLD, UNTOLD
from cauce.gateway.record import TurnRecord
from cauce.providers.claude_code.control import Control
from cauce.providers.claude_code.turn import TurnReader
from tests.support.agents import agent_entry
from tests.support.claude_process import desk_turn
from tests.support.command import service, write_config
from tests.support.memory_channel import MemoryChannel
from tests.support.platforms.telegram import Telegram
from tests.support.script import Call, Hold
from tests.support.sessions import only
from tests.support.tools import shell
from tests.support.waiting import pid_in, program, running, until

NAME = "claude-code"
RULES = {"allowed_tools": ["bash", "read_file", "Agent"], "pool": {"warm": 0}}


def in_a_session_file(words, folder):
    return any(words in each.read_text() for each in folder.rglob("projects/*/*.jsonl"))


@pytest.fixture
async def chat(api_env, tmp_path, work):
    """A chat with `cauce serve` as a process, which `start` runs."""
    async with Telegram().running() as telegram:

        def start(**settings):
            agents = [agent_entry(NAME, **RULES, **settings)]
            channel = telegram.config | {"native_drafts": False}
            write_config(tmp_path, agents=agents, channels=[channel])
            return service(tmp_path, env=api_env | dict(telegram.env))

        def count(words):
            return sum(each.text.count(words) for each in telegram.messages.values())

        telegram.start, telegram.count = start, count
        telegram.shows = lambda words: until(lambda: count(words))
        yield telegram


@pytest.mark.parametrize("sandbox", [False, True])
async def test_a_turn_that_is_killed_before_any_tool_runs_again(
    sandbox, chat, model, tmp_path, work
):
    settings = {"sandbox": bool(program("bwrap"))} if sandbox else {}
    model.will("Noted, teal").will("Half of it ", Hold())
    model.will(shell(NAME, "echo ran >> log")).will("All of it").will("The next")
    async with chat.start(**settings) as process:
        await chat.say("my colour")
        await chat.shows("Noted, teal")
        await chat.say("the second question")
        await chat.shows("Half of it")
        await until(lambda: in_a_session_file("the second question", tmp_path))
        process.kill()
    async with chat.start(**settings):
        await chat.shows("All of it")
        await chat.say("and then")
        await chat.shows("The next")
    assert [chat.count(each) for each in ("All of it", "Half of it", "Interrupted")] == [1, 0, 0]
    assert (work / "log").read_text() == "ran\n"
    told = model.seen[-1].history
    assert told.count("the second question") == told.count("Noted, teal") == 1
    assert "Half of it" not in told and "<history>" not in told and not chat.count("desk")


async def test_a_turn_that_is_killed_in_a_tool_is_never_replayed(chat, model, work):
    model.will(shell(NAME, "echo $$ >> pid; exec sleep 300"))
    async with chat.start() as process:
        await chat.say("go")
        pid = await pid_in(work / "pid")
        process.kill()
    async with chat.start():
        await chat.shows("Begun before it")
    assert len(model.seen) == 1 and (work / "pid").read_text() == f"{pid}\n"


async def test_a_call_that_could_not_be_stored_before_the_kill_runs_once(
    chat, model, tmp_path, work
):
    command = "echo ran >> log"
    model.will(shell(NAME, "echo $PPID > cli")).will("Ready")
    model.will("Let me see ", hold := Hold(), shell(NAME, command))
    async with chat.start() as process:
        await chat.say("first")
        await chat.shows("Ready")
        await chat.say("go")
        await chat.shows("Let me see")
        with closing(sqlite3.connect(tmp_path / "state/cauce.db")) as store:
            store.execute("BEGIN IMMEDIATE")
            hold.go.set()
            await until(lambda: in_a_session_file(command, tmp_path))
            process.kill()
            await process.wait()
    cli = await pid_in(work / "cli")
    await until(lambda: not running(cli))
    assert not (work / "log").exists()
    model.will(shell(NAME, command)).will("It has run")
    async with chat.start():
        await chat.shows("It has run")
    assert (work / "log").read_text() == "ran\n"


async def test_a_projects_hook_is_not_run_again(serving_in, model, work):
    hook = {"hooks": [{"type": "command", "command": "echo ran >> log"}]}
    (work / ".claude").mkdir()
    (work / ".claude/settings.json").write_text(json.dumps({"hooks": {"UserPromptSubmit": [hook]}}))
    model.will("Thinking ", Hold())
    async with serving_in(room := MemoryChannel(), NAME, trust_project=True, **RULES):
        await room.say("go")
        await room.shows("Thinking")
    async with serving_in(room, NAME, trust_project=True, **RULES):
        await room.shows("Interrupted")
    assert (work / "log").read_text() == "ran\n"


async def test_a_turn_that_an_earlier_release_marked_is_not_run_again(
    serving_in, model, monkeypatch
):
    begin = TurnRecord.begin

    async def begin_and_mark(*args, **options):
        record = await begin(*args, **options)
        await record.conversation.remember({"may_have_acted": record.turn.id})
        return record

    model.will("Thinking ", Hold())
    with monkeypatch.context() as patch:
        patch.setattr(TurnRecord, "begin", begin_and_mark)
        async with serving_in(room := MemoryChannel(), NAME, **RULES):
            await room.say("go")
            await room.shows("Thinking")
    async with serving_in(room, NAME, **RULES):
        await room.shows("Interrupted")
    assert len(model.seen) == 1


@pytest.mark.parametrize("rule", ["bash", "Skill(deploy)"])
async def test_the_first_word_waits_for_the_store_only_if_a_call_need_not_ask(rule, talk_to, model):
    model.will("Hello.")
    talk = await talk_to(NAME, allowed_tools=[rule])
    await talk.say("go")
    before = talk.events[: talk.events.index(only(TextDelta, talk.events)[0])]
    is_marked = any(MAY_HAVE_ACTED.read(each.state) for each in only(Checkpoint, before))
    assert is_marked == (rule != "bash")


async def test_a_turn_that_runs_again_keeps_what_came_before_it(
    serving_in, model, work, monkeypatch, launched
):
    model.will("One.").will("At the desk.").will("Half ", Hold()).will("Two.").will("Three.")
    async with serving_in(room := MemoryChannel(), NAME, **RULES):
        await room.talk("one")
        session = re.search(r"--resume (\S+)", await room.talk("/status"))[1]
        await desk_turn(model, Path.home(), work, "rename it", resume=session)
        begin = TurnRecord.begin

        async def begin_with_notes(conversation, *args, **options):
            await conversation.remember(UNTOLD.entry("A-NOTE") | TASKS_UNTOLD.entry(["A-TASK"]))
            return await begin(conversation, *args, **options)

        with monkeypatch.context() as patch:
            patch.setattr(TurnRecord, "begin", begin_with_notes)
            await room.say("the second question")
            await room.shows("Half")
    async with serving_in(room, NAME, **RULES):
        await room.shows("Two.")
        processes = len(launched)
        await room.talk("three")
        assert len(launched) == processes
    for words in ("rename it", "A-NOTE", "A-TASK", "the second question"):
        assert model.seen[-1].history.count(words) == 1


async def test_a_command_that_runs_again_leaves_the_session_as_it_is(serving_in, model, work):
    model.will("One.").will("At the desk.").will("Two.")
    settings = RULES | {"check": "test -e begun || { echo $$ > begun; exec sleep 300; }"}
    async with serving_in(room := MemoryChannel(), NAME, **settings):
        await room.talk("one")
        session = re.search(r"--resume (\S+)", await room.talk("/status"))[1]
        await desk_turn(model, Path.home(), work, "rename it", resume=session)
        await room.say("/check")
        await pid_in(work / "begun")
    async with serving_in(room, NAME, **settings):
        await room.talk("two")
        await room.shows("Two.")
    assert "rename it" in model.seen[-1].history


async def test_no_call_of_a_subagent_is_judged_before_it_is_announced(talk_to, model, monkeypatch):
    announced_by_then, feed = [], Control.feed

    def note_and_feed(control, line):
        announced = [call.id for call in only(PreExecutedToolCall, talk.events)]
        announced_by_then.append(line["request"]["tool_use_id"] in announced)
        feed(control, line)

    monkeypatch.setattr(Control, "feed", note_and_feed)
    model.will(Call("Agent", {"description": "Look", "prompt": "Look around"}))
    model.will(shell(NAME, "true"), Call("Glob", {"pattern": "*"}))
    model.will("I have looked.").will("Done.")
    talk = await talk_to(NAME, **RULES)
    await talk.say("go")
    assert announced_by_then == [True] * 3 and len(only(PreExecutedToolCall, talk.events)) == 3


def test_a_call_is_announced_once_by_its_request_or_its_message_whichever_is_first():
    use = {"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "ls"}}
    message = {"type": "assistant", "message": {"content": [use]}}
    asking = {"subtype": "can_use_tool", "tool_use_id": "a", "tool_name": "Bash"}
    request = {"type": "control_request", "request": asking | {"input": use["input"]}}
    result = {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "a"}]}}
    reader = TurnReader("message")
    for first, second in [(message, request), (request, message), (message, request)]:
        assert reader.feed(first) == [PreExecutedToolCall("a", "Bash", {"command": "ls"})]
        assert reader.feed(second) == []
        reader.feed(result)
