"""`/mode`, and the grants that last for an agent."""

from pathlib import Path

import pytest

from cauce.core.modes import Mode, ModeSwitch
from cauce.core.rules import Boundary
from cauce.core.settings import ModelSettings
from cauce.permissions.actions import Fetch, ReadPath, RunCommand, UseTool, WritePath
from cauce.permissions.judge import Judge
from cauce.permissions.tool_rules import ToolRules
from cauce.plugin import Address
from tests.support.agents import agent_entry
from tests.support.command import cauce
from tests.support.memory_channel import MemoryChannel
from tests.support.plans import will_present
from tests.support.sandbox import CLONE
from tests.support.script import Call
from tests.support.tools import both_kinds, shell, write

HERE = Path("/project")
ALLOWED = {"allowed_tools": ["read_file", "write_file", "bash", "WebFetch", "mcp__db"]}
ASKING = {"ask_tools": ["read_file", "write_file", "bash", "git", "mcp__db"]}
GUARDED = {"ask_tools": ["write_file", "bash", "Bash(git push:*)", "Edit(deploy/**)"]}
NOTHING = {"allowed_tools": []}
ASK, AUTO, PLAN = Mode("ask"), Mode("auto"), Mode("auto", planning=True)


def edit(path):
    return WritePath("Write", HERE / path)


@pytest.mark.parametrize(
    ("mode", "rules", "action", "outside", "in_sandbox"),
    [
        (ASK, ALLOWED, RunCommand("ls"), "ask", "ask"),
        (ASK, ALLOWED, edit("a"), "ask", "ask"),
        (ASK, ALLOWED, ReadPath("Read", HERE / "a", "Read"), "allow", "allow"),
        (ASK, NOTHING, RunCommand("ls"), "deny", "deny"),
        (AUTO, ASKING, RunCommand("git commit -m $(date)"), "ask", "allow"),
        (AUTO, ASKING, edit("a"), "allow", "allow"),
        (AUTO, ASKING, edit("/elsewhere/a"), "ask", "allow"),
        (AUTO, ASKING, edit(".git/config"), "ask", "allow"),
        (AUTO, {"ask_tools": ["write_file"]}, edit(".git/config"), "ask", "ask"),
        (AUTO, ASKING, UseTool("mcp__db__drop"), "ask", "ask"),
        (AUTO, ASKING, ReadPath("Read", HERE / "a", "Read"), "ask", "ask"),
        (AUTO, GUARDED, RunCommand("git status"), "ask", "allow"),
        (AUTO, GUARDED, RunCommand("ls && env git -C . push"), "ask", "ask"),
        (AUTO, GUARDED, RunCommand("git $(echo push)"), "ask", "ask"),
        (AUTO, GUARDED, edit("deploy/a"), "ask", "ask"),
        (AUTO, GUARDED, edit("/proc/self/cwd/deploy/a"), "ask", "ask"),
        (AUTO, {"ask_tools": ["Write(**)"]}, edit("a"), "ask", "ask"),
        (AUTO, NOTHING, edit("a"), "deny", "deny"),
        (AUTO, NOTHING, RunCommand("ls"), "deny", "deny"),
        (PLAN, ALLOWED, RunCommand("ls"), "deny", "deny"),
        (PLAN, ALLOWED, edit("a"), "deny", "deny"),
        (PLAN, ALLOWED, UseTool("mcp__db__drop"), "deny", "deny"),
        (PLAN, ALLOWED, Fetch("example.org"), "allow", "allow"),
        (PLAN, ASKING, ReadPath("Read", HERE / "a", "Read"), "ask", "ask"),
    ],
)
def test_what_each_mode_makes_of_the_rules(mode, rules, action, outside, in_sandbox):
    rules, switch = ToolRules(ModelSettings(**rules)), ModeSwitch(mode)
    judges = [Judge(rules, Boundary(), HERE, {}, sandboxed, switch) for sandboxed in (False, True)]
    assert [judge.ruling(action).verdict for judge in judges] == [outside, in_sandbox]


@both_kinds
async def test_the_mode_reaches_a_session_that_is_open_already(name, serving_in, model, work):
    async with serving_in(room := MemoryChannel(), name):
        model.will(shell(name, "touch a")).will("One.")
        await room.talk("go")
        await room.talk("always")
        await room.talk("/mode AUTO")
        model.will(write(name, work / "b")).will(shell(name, "touch c")).will("Two.")
        assert "Two." in await room.talk("go")
        await room.talk("/mode ask")
        model.will(shell(name, "touch d")).will("Three.")
        assert "always" not in (prompt := await room.talk("go")) and "touch d" in prompt
    assert sorted(file.name for file in work.iterdir()) == ["a", "b", "c"]


@pytest.mark.parametrize(("mode", "asks"), [("ask", "allowed_tools"), ("auto", "ask_tools")])
async def test_a_delegate_is_held_to_ask_and_not_freed_by_auto(serving_in, model, mode, asks):
    others = [agent_entry("openai/m", "helper", **{asks: "write_file"})]
    model.will(Call("helper", {"task": "Write"})).will(write("api", "a"))
    async with serving_in(room := MemoryChannel(), delegates="helper", others=others):
        await room.talk(f"/mode {mode}")
        assert "Change this file?" in await room.talk("go")


async def test_anyone_may_tighten_and_only_an_approver_loosen(serving_in, model):
    model.otherwise = lambda seen: ["ok"]
    room = MemoryChannel(allow_from=["me", "guest"], approvers=["me"])

    async def guest(text):
        return await room.talk(text, sender="guest")

    async with serving_in(room):
        await guest("hello")
        assert "Only an approver" in await guest("/mode auto")
        assert "now **ask**" in await guest("/mode ask")
        assert "Only an approver" in await guest("/mode default")
        assert "now **plan**" in await guest("/mode plan")
        assert "Only an approver" in await guest("/mode ask")
        assert "The mode is **plan**" in await guest("/new")
        await guest("/resume 1")
        assert "**Mode:** plan" in await guest("/status")
        assert "no such mode" in await guest("/mode yolo")
        assert "is **default**" in await room.talk("/mode", address=Address("other"))

        model.will(Call("present_plan", {"plan": "A plan"}))
        await guest("go")
        await room.say("yes", sender="guest")
        await room.shows("waits for an answer")
        await room.talk("yes")
        assert "is **ask**" in await guest("/mode")
        await room.talk("/mode auto")
        assert await guest("/new") == "Started a new conversation."


async def test_the_model_is_told_when_plan_mode_is_left(serving_in, model):
    model.otherwise = lambda seen: ["ok"]
    async with serving_in(room := MemoryChannel()):
        for text in ("/mode plan", "one", "/mode default", "two", "three"):
            await room.talk(text)
    told = [each["content"] for each in model.seen[-1].body["messages"] if each["role"] == "user"]
    assert ["is on" in told[0], "is over" in told[1], told[2]] == [True, True, "three"]


@both_kinds
async def test_forever_holds_in_later_worktrees_until_it_is_revoked(
    name, serving_in, model, repository
):
    room = MemoryChannel()
    async with serving_in(room, name, **CLONE):
        model.will(shell(name, "touch a")).will(shell(name, "rm a")).will("One.")
        await room.talk("go")
        assert "forever" not in await room.talk("forever")  # `rm` is never allowed for good.
        await room.talk("no")
        await room.talk("/new")
    async with serving_in(room, name, **CLONE):
        model.will(shell(name, "touch b")).will("Two.")
        assert "Two." in await room.talk("go")
        assert "1. `touch …`" in await room.talk("/permissions")
        assert "no such grant" in await room.talk("/permissions revoke 2")
        assert "no longer allowed" in await room.talk("/permissions revoke 1")
        model.will(shell(name, "touch c"))
        assert "Run this command?" in await room.talk("go")


async def test_forever_does_not_reach_another_project_under_the_same_name(
    serving_in, model, tmp_path
):
    (tmp_path / "other").mkdir()
    model.will(shell("api", "touch a")).will("One.").will(shell("api", "touch b"))
    async with serving_in(room := MemoryChannel()):
        await room.talk("go")
        await room.talk("forever")
    async with serving_in(room, working_dir="other"):
        assert "Run this command?" in await room.talk("/new go")


async def test_a_guest_leaves_a_strict_mode_neither_by_a_thread_nor_by_another_agent(
    serving_in, model, work
):
    room = MemoryChannel(allow_from=["me", "guest"], approvers=["me"], agents=["main", "blog"])
    guest = {"sender": "guest", "address": Address("room", "thread")}
    async with serving_in(room, allowed_tools="bash", others=[agent_entry("openai/m", "blog")]):
        await room.talk("/mode auto")
        assert "is **default**" in await room.talk("/mode", **guest)
        await room.talk("/mode default")
        await room.talk("/mode plan")
        model.will(shell("api", "touch a")).will("I could not.")
        await room.talk("go", **guest)
        assert "Only an approver" in await room.talk("/agent blog", **guest)
        assert "answers here now" in await room.talk("/agent blog")
        assert "answers here now" in await room.talk("/agent main", sender="guest")
    assert not (work / "a").exists()


@both_kinds
async def test_the_check_waits_for_a_plan_too(name, serving_in, model, work, repository):
    async with serving_in(room := MemoryChannel(), name, allowed_tools="bash", check="touch ran"):
        await room.talk("/mode plan")
        will_present(model.will(shell(name, "ls")), name, "A plan")
        await room.talk("go")
        (work / "mine").write_text("saved while reading the plan")
        model.will("What should change?")
        await room.talk("no")
        assert not (work / "ran").exists()
        await room.talk("/check")
        assert "Check passed" in room.texts[-1]


async def test_in_ask_mode_the_check_asks_in_a_sandbox_too(serving_in, model, bwrap, repository):
    async with serving_in(room := MemoryChannel(), sandbox=True, check="true"):
        await room.talk("/mode ask")
        model.will(write("api", "a")).will("Done.")
        await room.talk("go")
        assert "Run the check?" in (prompt := await room.talk("yes")) and "always" not in prompt


async def test_forever_holds_in_a_script(serving_in, model, work, api_env, tmp_path):
    async with serving_in(room := MemoryChannel()):
        model.will(shell("api", "touch a")).will("One.")
        await room.talk("go")
        await room.talk("forever")
    model.will(shell("api", "touch b")).will(shell("api", "mkdir c")).will("Two.")
    await cauce(tmp_path, "run", "go", env=api_env)
    assert sorted(file.name for file in work.iterdir()) == ["a", "b"]


@pytest.mark.parametrize("words", ["Always use Decimal", "No need for it", "yes, but keep the API"])
async def test_comments_on_a_plan_may_begin_like_an_answer(serving_in, model, words):
    async with serving_in(room := MemoryChannel()):
        await room.talk("/mode plan")
        will_present(model, "api", "A plan")
        model.will("Another plan, then.")
        await room.talk("go")
        await room.talk(words)
    assert f"Their comments: {words}" in model.seen[-1].history
