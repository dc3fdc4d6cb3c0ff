"""A reload as the agents meet it: what the next turn gets, and what a running one keeps."""

import asyncio
import os
import sys
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

import cauce
from cauce.agent.session import AgentSession
from tests.support import mcp_server
from tests.support.agents import agent_entry
from tests.support.claude import CLAUDE
from tests.support.model_server import KEY
from tests.support.sandbox import CLONE, pids_of
from tests.support.script import Call, Hold
from tests.support.tasks import tasks_of
from tests.support.tools import both_kinds, shell
from tests.support.waiting import running, until


def children():
    """The Claude Code processes that this one has started."""
    ours = set()
    for pid in pids_of("stream-json", CLAUDE):
        with suppress(OSError):
            if f"PPid:\t{os.getpid()}\n" in Path(f"/proc/{pid}/status").read_text():
                ours.add(pid)
    return ours


def most_tasks_of_one_kind():
    return max(Counter(task.get_coro().__qualname__ for task in tasks_of("cauce")).values())


def with_server(deployment):
    """Returns what lists the processes of the MCP server."""
    script = deployment.folder / "server.py"
    script.write_text(Path(mcp_server.__file__).read_text())
    server = {"command": sys.executable, "args": [str(script)]}
    deployment.settings.update(mcp_servers={"sums": server}, allowed_tools=["mcp__sums"])
    return lambda: pids_of(str(script), sys.executable)


@both_kinds
async def test_a_running_turn_keeps_its_config_and_the_next_has_the_new_one(
    name, deployment, bot, model, work
):
    (prompt := deployment.folder / "prompt.md").write_text("Be terse.")
    rules = {"allowed_tools": ["bash"], "system_prompt_file": "prompt.md"}
    deployment.agents = [agent_entry(name, **rules)]
    model.will(hold := Hold(), shell(name, "touch first")).will("One done.")
    model.will(shell(name, "touch second")).will("Two done.")
    async with deployment.serving():
        await bot.say("the first question")
        await hold.reached.wait()
        prompt.write_text("Be ornate.")
        deployment.settings.update(allowed_tools=[], ask_tools=["bash"])
        assert (await deployment.reload()).applied == ["agent main: changed (settings, prompt)"]
        hold.go.set()
        await bot.sent("One done.")
        assert (work / "first").exists() and "Be terse." in model.seen[-1].text
        await bot.talk("the second", "Run this command?")
        await bot.talk("no", "Two done.")
    assert not (work / "second").exists() and "the first question" in model.seen[-1].history
    assert "Be ornate." in model.seen[2].text and "Be terse." not in model.seen[2].text


async def test_a_running_turn_keeps_its_budget(deployment, bot, model):
    deployment.settings.update(allowed_tools=["bash"], price={"input": 1e5, "output": 1e5})
    model.will(Call("bash", {"command": "true"})).will(
        hold := Hold(), Call("bash", {"command": ":"})
    )
    model.will("Done.")
    async with deployment.serving():
        await bot.say("go")
        await hold.reached.wait()
        deployment.settings["budget"] = {"per_day_usd": 0.01}
        await deployment.reload()
        hold.go.set()
        await bot.sent("Done.")
        await bot.talk("again", "budget of $0.01 is spent")


async def test_an_unchanged_agent_keeps_its_processes(deployment, bot, other_bot, model):
    deployment.agents = [agent_entry("claude-code", pool={"warm": 0})]
    model.will("Hello.")
    async with deployment.serving():
        await bot.talk("go", "Hello.")
        await until(lambda: len(children()) == 1)
        before, calls = children(), bot.calls.count("getMe")
        assert await deployment.reload() == cauce.ReloadReport()
        deployment.channels.append(other_bot.entry)
        deployment.env["OTHER"] = other_bot.token
        assert (await deployment.reload()).applied == ["channel telegram:5151: added"]
        model.will("Again.")
        await bot.talk("go on", "Again.")
        assert children() == before and bot.calls.count("getMe") == calls


async def test_repeated_reloads_leak_no_process_and_no_task(deployment, bot, model):
    deployment.agents = [agent_entry("claude-code")]
    model.otherwise = lambda seen: ["Hello."]
    async with deployment.serving():
        await bot.talk("go", "Hello.")
        await until(lambda: len(children()) == 2)  # The conversation's, and a spare.
        first = children()
        for number in range(4):
            deployment.settings["system_prompt"] = f"Number {number}."
            await deployment.reload()
        await bot.talk("go on", "Hello.")
        await until(lambda: len(children()) == 2 and not children() & first)
        await until(lambda: most_tasks_of_one_kind() <= 2)
    assert "Number 3." in model.seen[-1].text and not children()


async def test_a_replaced_mcp_server_serves_its_turn_and_then_ends(deployment, bot, model):
    servers = with_server(deployment)
    model.will(hold := Hold(), Call("mcp__sums__add", {"a": 20, "b": 22})).will("Added.")
    async with deployment.serving():
        await bot.say("go")
        await hold.reached.wait()
        [old] = servers()
        del deployment.settings["mcp_servers"]
        await deployment.reload()
        hold.go.set()
        await bot.sent("Added.")
        await until(lambda: not running(old))
    assert model.seen[-1].body["messages"][-1]["content"] == "42"


async def test_what_a_refused_config_had_started_is_ended(deployment, bot, model):
    async with deployment.serving():
        servers = with_server(deployment)
        deployment.agents.append(agent_entry("sonnet", "keyless", api_key_env="NONE"))
        deployment.channels[0]["agents"] = ["main", "keyless"]
        with pytest.raises(cauce.ConfigError, match=r"cauce.yaml:\d+: .*NONE is not set"):
            await deployment.reload()
        assert not servers()
        model.will("As before.")
        await bot.talk("go", "As before.")
    assert "mcp__sums" not in model.seen[-1].text


@pytest.mark.parametrize("sandbox", [False, True])
async def test_a_worktree_keeps_its_uncommitted_work(
    sandbox, deployment, bot, model, repository, bwrap
):
    deployment.settings.update(CLONE, allowed_tools=["bash"])
    model.will(Call("bash", {"command": "echo unsaved > draft"}))
    model.will(hold := Hold(), "Written.")
    model.will(Call("bash", {"command": "cat draft"})).will("Read.")
    async with deployment.serving():
        await bot.say("write")
        await hold.reached.wait()
        [draft] = deployment.folder.glob("state/worktrees/*/draft")
        deployment.settings.update(system_prompt="New.", sandbox=sandbox)
        await deployment.reload()
        await bot.talk("/diff", "draft")
        assert (draft.parent / ".git").is_file()  # It is not made a clone under its turn.
        hold.go.set()
        await bot.sent("Written.")
        await bot.talk("read", "Read.")
        assert (draft.parent / ".git").is_dir() == sandbox
    assert model.seen[-1].body["messages"][-1]["content"].strip() == "unsaved"
    assert list(deployment.folder.glob("state/worktrees/cauce-*/")) == [draft.parent]


async def test_a_sandbox_keeps_its_home_and_no_spare_is_left(
    deployment, bot, model, repository, bwrap
):
    deployment.settings.update(CLONE, sandbox=True)
    model.will(Call("bash", {"command": "echo kept > ~/note"})).will("Written.")
    model.will(Call("bash", {"command": "cat ~/note"})).will("Read.")
    async with deployment.serving():
        await bot.talk("write", "Written.")
        for number in range(3):
            deployment.settings["system_prompt"] = f"Number {number}."
            await deployment.reload()
        await bot.talk("read", "Read.")
    assert model.seen[-1].body["messages"][-1]["content"].strip() == "kept"
    assert len(list(deployment.folder.glob("state/homes/*"))) == 1
    assert len(list(deployment.folder.glob("state/worktrees/cauce-*/"))) == 1


async def test_a_shared_worktree_is_not_converted_under_another_turn(
    deployment, bot, model, repository, bwrap
):
    deployment.settings.update(CLONE, worktree={"repo": "work", "shared": True})
    model.will(hold := Hold(), "First.").will("Second.")
    async with deployment.serving():
        await bot.say("go")
        await hold.reached.wait()
        deployment.settings["sandbox"] = True
        await deployment.reload()
        await bot.talk("go", "still works in the shared worktree", place="group", mention=True)
        hold.go.set()
        await bot.sent("First.")
        await bot.talk("go", "Second.", place="group", mention=True)


async def test_agents_come_and_go(deployment, bot, model):
    model.otherwise = lambda seen: [f"I am {seen.body['model']}."]
    async with deployment.serving():
        await bot.talk("who?", "I am m.")
        deployment.agents.append(agent_entry("openai/n", "blog"))
        deployment.channels[0].update(agent="blog", agents=["main", "blog"])
        assert "agent blog: added" in (await deployment.reload()).applied
        await bot.talk("who?", "I am n.")
        await bot.talk("/agent main", "main")
        model.will(hold := Hold(), "Last words.")
        await bot.say("go")
        await hold.reached.wait()
        del deployment.agents[0], deployment.channels[0]["agents"]
        assert "agent main: removed" in (await deployment.reload()).applied
        hold.go.set()
        await bot.sent("Last words.")
        await bot.talk("who?", "is not available")
    assert len(model.seen) == 3


async def test_a_changed_delegate_reaches_its_caller(deployment, bot, model):
    deployment.agents.append(agent_entry("openai/n", "helper"))
    deployment.settings.update(delegates=["helper"], allowed_tools=["helper"])
    model.will(Call("helper", {"task": "help"})).will("Helped.").will("Done.")
    async with deployment.serving():
        deployment.agents[1]["model"] = "openai/newer"
        assert "agent main: changed (delegates)" in (await deployment.reload()).applied
        await bot.talk("go", "Done.")
    assert model.seen[1].body["model"] == "newer"


async def test_a_rotated_api_key_is_used(deployment, bot, model):
    deployment.settings["api_key_env"] = "MODEL_KEY"
    deployment.env["MODEL_KEY"] = earlier = "earlier-" + "key"
    model.otherwise = lambda seen: ["Paid for."]
    async with deployment.serving():
        await bot.talk("go", "Paid for.")
        deployment.env["MODEL_KEY"] = KEY
        assert (await deployment.reload()).applied == ["agent main: changed (variables)"]
        await bot.talk("go", "Paid for.")
    keys = [seen.headers["Authorization"].removeprefix("Bearer ") for seen in model.seen]
    assert keys == [earlier, KEY]


async def test_a_changed_module_is_imported_anew_unless_the_config_is_refused(
    deployment, bot, model, monkeypatch
):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    name = f"tools_{uuid.uuid4().hex}"
    (words := deployment.folder / f"{name}_words.py").write_text("WORD = 'one'")
    source = f"import {name}_words as words\ndef say() -> str:\n    return words.WORD"
    (deployment.folder / f"{name}.py").write_text(source)
    deployment.settings.update(tools=[f"{name}:say"], allowed_tools=["say"])

    async def said():
        model.will(Call("say", {})).will("Said.")
        await bot.talk("go", "Said.")
        return model.seen[-1].body["messages"][-1]["content"]

    async with deployment.serving():
        words.write_text("raise SystemExit")
        with pytest.raises(cauce.ConfigError, match="cannot import"):
            await deployment.reload()
        assert await said() == "one"
        words.write_text("WORD = 'two'")
        assert (await deployment.reload()).applied == ["agent main: changed (tools)"]
        assert await said() == "two"
        assert not (await deployment.reload()).applied
        written = words.stat().st_mtime
        words.write_text("WORD = 'six'")
        os.utime(words, (written, written))  # So its bytecode passes for current.
        await deployment.reload()
        assert await said() == "six"


async def test_a_changed_library_is_said_to_need_a_restart(deployment, tmp_path_factory):
    name, site = f"library_{uuid.uuid4().hex}", tmp_path_factory.mktemp("site")
    (site / f"{name}.py").write_text("def hook(text, context): return text")
    sys.path.append(str(site))
    deployment.more["output"] = {"on_message_sending": f"{name}:hook"}
    async with deployment.serving():
        (site / f"{name}.py").write_text("def hook(text, context): return None")
        assert (await deployment.reload()).needs_restart == [f"the module {name}"]


async def test_an_agent_cannot_have_its_own_edit_applied(deployment, bot, model):
    """Nor can it write, unasked, a prompt that the reload has given to another agent."""
    (prompt := deployment.folder / "blog.md").write_text("Mine.")
    deployment.settings.update(working_dir=".", allowed_tools=["write_file"])
    async with deployment.serving():
        deployment.agents.append(agent_entry("openai/n", "blog", system_prompt_file="blog.md"))
        assert (await deployment.reload()).applied == ["agent main: changed (guarded files)"]
        for times, file in enumerate(("cauce.yaml", "blog.md"), 1):
            model.will(Call("write_file", {"path": file, "content": "x"})).will("/reload")
            await bot.say("go")
            await until(lambda: any("no" in each.buttons for each in bot.messages.values()))
            await bot.press("no")
            await bot.sent("/reload", times)
    assert prompt.read_text() == "Mine." and not bot.count("Reloaded")


async def test_a_stop_reaches_a_turn_that_waits_for_the_old_session(
    deployment, bot, model, monkeypatch
):
    close, may_close = AgentSession.close, asyncio.Event()

    async def slow_close(session):
        await may_close.wait()
        await close(session)

    monkeypatch.setattr(AgentSession, "close", slow_close)
    model.will("Hello.")
    async with deployment.serving():
        await bot.talk("go", "Hello.")
        deployment.settings["system_prompt"] = "New."
        await deployment.reload()
        typing = bot.typing
        await bot.say("again")
        await until(lambda: bot.typing > typing)
        await bot.say("/stop")
        await until(lambda: not bot.updates)
        may_close.set()
        await bot.sent("Stopped")
    assert len(model.seen) == 1
