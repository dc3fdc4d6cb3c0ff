"""From the desk to the phone, and back."""

import asyncio
import re
import shlex
from pathlib import Path

import pytest

from cauce.store.accounts import Accounts
from tests.support.agents import agent_entry
from tests.support.claude_process import desk_turn
from tests.support.command import cauce, write_config
from tests.support.desk import kinds
from tests.support.memory_channel import MemoryChannel
from tests.support.samples import leaks, secrets
from tests.support.sandbox import marker
from tests.support.script import Hold
from tests.support.tools import shell

TOKEN, CORE = secrets()["GitHub"]
PRICE, ONE_ANSWER_USD = {"input": 4, "output": 20}, (11 * 4 + 7 * 20) / 1e6  # As the CLI has it.


@kinds("linked", "clone")
async def test_the_owner_adopts_a_terminals_session_as_a_fork(desk, model, repository, tmp_path):
    (tmp_path / "work2").mkdir()
    model.otherwise = lambda seen: ["Noted."]
    session = await desk_turn(model, Path.home(), repository, f"the cart {TOKEN}")
    await desk_turn(model, Path.home(), tmp_path / "work2", "another repository")
    [file] = Path.home().glob(f".claude/projects/*/{session}.jsonl")
    before = file.read_bytes()
    async with desk("claude-code", channel={"allow_from": ["me", "guest"]}) as room:
        for others in ({}, {"sender": "guest", "private": True}):
            assert "no conversations" in await room.talk("/sessions", **others)
            assert "copy" not in await room.talk(f"/resume {session}", **others)
        listed = await room.talk("/sessions", private=True)
        assert "1. the cart" in listed and "in a terminal" in listed and "another" not in listed
        assert "goes on from a copy" in await room.talk("/resume 1", private=True)
    async with desk("claude-code", room, price=PRICE):
        await room.talk("from the phone")
        history = model.seen[-1].history
        assert "the cart" in history and "<history>" not in history
        await room.talk("once more")
        spent = await Accounts(room.gateway.db).spent_today("main")
        assert spent.cost_usd == pytest.approx(2 * ONE_ANSWER_USD)  # Not the terminal's too.
    assert file.read_bytes() == before and not leaks(CORE, str(room.frames))


async def test_a_turn_made_with_claude_resume_is_part_of_the_next(serving_in, model, work):
    model.will("One.").will("At the desk.").will("Two.").will("Half ", hold := Hold()).will(
        "Three."
    )
    async with serving_in(room := MemoryChannel(), "claude-code"):
        await room.talk("one")
        session = re.search(r"--resume (\S+)", await room.talk("/status"))[1]
        await desk_turn(model, Path.home(), work, "rename it", resume=session)
        assert await room.talk("two") == (
            "This goes on from what was done in Claude Code at the desk.\n\nTwo."
        )
        assert "rename it" in model.seen[-1].history
        await room.say("long")
        await hold.reached.wait()
        await room.talk("/stop")
        assert await room.talk("three") == "Three."


@kinds("clone")
async def test_cauce_open_goes_on_in_the_sandbox_and_the_room_goes_on_from_there(
    desk, model, api_env, tmp_path
):
    name, secret = "claude-code", marker(tmp_path / "private")
    async with desk(name) as room:
        await room.agent_runs("touch phone")
        conversation = re.search(r"cauce open (\w+)", await room.talk("/status"))[1]
        model.will(hold := Hold(), shell(name, f"ls; cat {tmp_path}/private; touch desk"))
        model.will("Done at the desk.").will("Back in the room.")
        typed = b"from the desk\n/new\n/agent\n/sessions\n"
        opened = asyncio.create_task(
            cauce(tmp_path, "open", conversation[:6], stdin=typed, env=api_env)
        )
        await hold.reached.wait()
        await room.say("never mind")
        await room.shows("running elsewhere")
        await room.say("/status")
        await room.shows("waiting for another turn")
        await room.say("/stop")
        await room.shows("not run. The turn elsewhere goes on")
        await room.settled()
        await room.say("from the phone")
        await room.shows("running elsewhere")
        hold.go.set()
        printed = (await opened).out
        assert "Done at the desk." in printed and printed.count("stays with one conversation") == 3
        assert (await room.settled())[-1] == "Back in the room."
        history = model.seen[-1].history
        assert "Done at the desk." in history and "<history>" not in history
        assert secret not in history and (room.folder / "desk").exists()
        assert "3 turns" in await room.talk("/status")


async def test_the_mode_and_the_missing_tools_of_a_served_agent_hold_at_the_desk(
    serving_in, model, api_env, tmp_path
):
    model.otherwise = lambda seen: ["ok"]
    async with serving_in(room := MemoryChannel(), working_dir=None):
        await room.talk("/mode plan")
        await room.talk("hello")
        conversation = re.search(r"cauce open (\w+)", await room.talk("/status"))[1]
        await cauce(tmp_path, "open", conversation, stdin=b"go\n", env=api_env)
        assert "2 turns" in await room.talk("/status")
    assert [tool["function"]["name"] for tool in model.seen[-1].body["tools"]] == ["present_plan"]
    assert (await cauce(tmp_path, "open", "zz", env=api_env)).status == 2


async def test_a_turn_at_the_desk_is_not_missed_after_one_that_failed(serving_in, model, work):
    async with serving_in(room := MemoryChannel(), "claude-code", allowed_tools="bash"):
        model.will(shell("claude-code", "true"))
        await room.talk("one")  # The script runs out.
        model.otherwise = lambda seen: ["ok"]
        session = re.search(r"--resume (\S+)", await room.talk("/status"))[1]
        await desk_turn(model, Path.home(), work, "rename it", resume=session)
        await room.talk("two")
    assert "rename it" in model.seen[-1].history


async def test_from_another_folder_it_takes_the_services_config_and_keeps_the_sandbox(
    model, api_env, bwrap, work, tmp_path
):
    model.otherwise = lambda seen: ["ok"]
    write_config(tmp_path, agents=[agent_entry("openai/m", sandbox=True)])
    status = (await cauce(tmp_path, "chat", stdin=b"hello\n/status\n", env=api_env)).out
    arguments = shlex.split(re.search(r"cauce (open .*)", status)[1])
    (other := tmp_path / "other").mkdir()
    unconfined = agent_entry("openai/m", working_dir=str(work))
    write_config(other, state_dir=str(tmp_path / "state"), agents=[unconfined])
    refused = await cauce(other, *arguments[:2], stdin=b"go\n", env=api_env)
    assert refused.status == 2 and "works in a sandbox" in refused.err
    write_config(other, state_dir=str(tmp_path / "state"), agents=[unconfined | {"name": "b"}])
    assert "--config FILE" in (await cauce(other, *arguments[:2], env=api_env)).err
    assert (await cauce(other, *arguments, stdin=b"go\n", env=api_env)).out.strip() == "ok"
