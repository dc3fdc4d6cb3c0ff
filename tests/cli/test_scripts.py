"""`cauce` in a script: pipes at either end, and a conversation that goes on."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE
from contextlib import AsyncExitStack, ExitStack

import pytest

from cauce.cli.run_conversation import run_conversation
from cauce.cli.streams import input_may_hold_something
from cauce.core.errors import CauceError
from cauce.core.messages import Message
from cauce.core.state import WORKDIR
from cauce.gateway.record import TurnRecord
from cauce.store.database import Database
from tests.support.agents import agent_entry
from tests.support.command import CAUCE, bare_env, cauce, make_repository, write_config
from tests.support.script import Call
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("source", "data", "may_hold"),
    [
        ("open pipe", b"", True),
        ("closed pipe", b"FAILED", True),
        ("closed pipe", b"", False),
        ("file", b"FAILED", True),
        ("file", b"", False),
        ("null", b"", False),
    ],
)
def test_input_is_looked_at_and_not_read(source, data, may_hold, tmp_path, monkeypatch):
    with ExitStack() as stack:
        if "pipe" in source:
            where, writing = os.pipe()
            writer = stack.enter_context(os.fdopen(writing, "wb", buffering=0))
            writer.write(data)
            if source == "closed pipe":
                writer.close()
        else:
            (tmp_path / "log").write_bytes(data)
            where = tmp_path / "log" if source == "file" else os.devnull
        monkeypatch.setattr(sys, "stdin", stack.enter_context(open(where, "rb")))  # noqa: PTH123
        assert input_may_hold_something() == may_hold
        assert sys.stdin.read(len(data)) == data


async def test_a_run_is_continued_with_its_worktree_and_its_input(model, api_env, tmp_path):
    make_repository(tmp_path)
    agent = agent_entry("openai/m", working_dir="{{worktree}}", allowed_tools="bash")
    write_config(tmp_path, agents=[agent])
    model.will(Call("bash", {"command": "echo $((6 * 1111)) > made"})).will("Made.")
    plain = await cauce(tmp_path, "run", "make it", stdin=b"DROPPED", env=api_env)
    assert "Pass --stdin" in plain.err and plain.out == "Made.\n"
    model.will(Call("bash", {"command": "cat made"})).will("Read.")
    flags = ("--continue", "--stdin")
    again = await cauce(tmp_path, "run", *flags, "explain", stdin=b"FAILED\n", env=api_env)
    assert again.status == 0 and "--stdin" not in again.err and "branch cauce/main-" in again.err
    history = model.seen[-1].history
    assert all(text in history for text in ("make it", "explain\\n\\nFAILED", "6666"))
    assert "DROPPED" not in history


@pytest.fixture
async def begin_run(start_agent, tmp_path):
    agent = await start_agent("openai/m")
    async with Database(tmp_path / "state") as db:

        async def begin(stack, go_on):
            conversation, _ = await stack.enter_async_context(run_conversation(db, agent, go_on))
            await TurnRecord.begin(conversation, Message("user", "go"))
            return conversation

        begin.agent = agent
        yield begin


async def whole_run(begin_run, go_on):
    async with AsyncExitStack() as stack:
        return (await begin_run(stack, go_on)).id


async def test_which_conversation_is_continued(begin_run, tmp_path, monkeypatch):
    first, same = await asyncio.gather(whole_run(begin_run, True), whole_run(begin_run, True))
    afresh = await whole_run(begin_run, False)
    assert first == same != afresh == await whole_run(begin_run, True)
    begin_run.agent.name = "other"
    of_other = await whole_run(begin_run, True)
    monkeypatch.chdir(tmp_path)
    assert len({first, afresh, of_other, await whole_run(begin_run, True)}) == 4
    assert not list(tmp_path.glob("state/locks/run-*"))


@pytest.mark.parametrize("first_goes_on", [True, False])
async def test_a_run_that_is_going_on_is_waited_for(first_goes_on, begin_run, capsys):
    async with AsyncExitStack() as stack:
        running = await begin_run(stack, first_goes_on)
        waiting = asyncio.create_task(whole_run(begin_run, True))
        await until(lambda: "Waiting for another" in capsys.readouterr().err)
        assert not waiting.done()
    assert await waiting == running.id


async def test_a_plain_run_waits_for_nobody(begin_run):
    async with AsyncExitStack() as stack:
        running = await begin_run(stack, True)
        assert await whole_run(begin_run, False) != running.id


async def test_a_conversation_of_another_folder_is_not_continued(begin_run, tmp_path):
    async with AsyncExitStack() as stack:
        await (await begin_run(stack, True)).remember(WORKDIR.entry(str(tmp_path)))
    with pytest.raises(CauceError, match="Leave out --continue"):
        await whole_run(begin_run, True)


@pytest.mark.parametrize("command", ["usage", "run --json go", "chat"])
async def test_a_reader_that_has_left_ends_it_quietly(command, model, api_env, tmp_path, work):
    write_config(tmp_path, agents=[agent_entry("openai/m")])
    model.will("One.").will("Two.")
    reading, writing = os.pipe()
    os.close(reading)
    process = await asyncio.create_subprocess_exec(
        *CAUCE,
        *command.split(),
        cwd=tmp_path,
        env=bare_env(tmp_path, **api_env),
        stdin=PIPE,
        stdout=writing,
        stderr=PIPE,
    )
    os.close(writing)
    _, err = await process.communicate(b"one\ntwo\n" if command == "chat" else b"")
    assert (process.returncode, err.decode()) == (1, "") and len(model.seen) <= 1
