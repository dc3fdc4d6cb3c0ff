"""What plan mode promises with every provider, as a room sees it."""

import pytest

from tests.support.agents import APIS, agent_entry
from tests.support.desk import kinds
from tests.support.memory_channel import MemoryChannel
from tests.support.plans import will_present
from tests.support.script import Call
from tests.support.tools import own, read, shell, write

EVERYTHING = ["read_file", "write_file", "bash", "helper"]


@pytest.mark.parametrize("name", [*APIS, "claude-code"])
async def test_nothing_changes_until_a_plan_is_approved(name, serving_in, model, work):
    (work / "cart.py").write_text("the cart's code")
    others = [agent_entry("openai/m", "helper", allowed_tools="bash")]
    settings = {"allowed_tools": EVERYTHING, "delegates": "helper", "others": others}
    room = MemoryChannel()
    async with serving_in(room, name, **settings):
        await room.talk("/mode plan")
    async with serving_in(room, name, **settings):
        model.will(read(name, work / "cart.py")).will(write(name, work / "a"))
        model.will(shell(name, "touch b")).will(own(name, "helper", task="touch c"))
        will_present(model, name, "Use floats")
        assert "Use floats" in await room.talk("fix the cart")
        history = model.seen[-1].history
        assert "the cart's code" in history and history.count("Plan mode is on") == 4

        model.will(write(name, work / "a"))
        will_present(model, name, "Use Decimal")
        assert "Use Decimal" in await room.talk("floats would round")
        assert "floats would round" in model.seen[-1].history
        assert "no clear answer" in await room.talk("yes, I guess")
        assert [file.name for file in work.iterdir()] == ["cart.py"]

        model.will(write(name, work / "a")).will("Done.")
        assert "Done." in await room.talk("yes")
        assert "Sent back by me" in str(room.texts) and "Approved by me" in str(room.texts)
        model.will(shell(name, "touch b")).will("That too.")
        assert "That too." in await room.talk("and b")
    assert (work / "a").exists() and (work / "b").exists()
    assert "present_plan" not in str(model.seen[-1].body["tools"])
    assert "ExitPlanMode" not in [tool.get("name") for tool in model.seen[-1].body["tools"]]


@kinds("worker")
async def test_on_a_worker_in_a_sandbox_and_with_a_subagent(desk, model):
    name = "claude-code"
    async with desk(name) as room:
        await room.talk("/mode plan")
        model.will(Call("Agent", {"description": "Do", "prompt": "Do it"}))
        model.will(shell(name, "touch early")).will("I could not.")
        will_present(model, name, "Touch a file")
        assert "Touch a file" in await room.talk("go")
        model.will(shell(name, "touch late")).will("Done.")
        await room.talk("yes")
        assert "`late`" in room.texts[-1] and "early" not in room.texts[-1]
        assert "Mode" not in await room.talk("/status")


async def test_claude_code_may_write_its_plan_and_nothing_else_of_its_own(
    serving_in, model, tmp_path, monkeypatch
):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(folder := tmp_path / "claude"))
    files = [folder / "CLAUDE.md", folder / "plans/run.sh", folder / "plans/deeper/a.md"]
    async with serving_in(room := MemoryChannel(), "claude-code", allowed_tools="read_file"):
        await room.talk("/mode plan")
        for file in files:
            model.will(write("claude-code", file))
        will_present(model, "claude-code", "A plan")
        assert "A plan" in await room.talk("go")
        model.will(write("claude-code", tmp_path / "work/a")).will("No rule lets me write.")
        await room.talk("yes")
    assert not any(file.exists() for file in [*files, tmp_path / "work/a"])
