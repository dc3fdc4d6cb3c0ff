"""A reload that meets background tasks."""

import pytest

from tests.support.agents import agent_entry
from tests.support.background import API, in_background, once_there_is
from tests.support.sandbox import odd_seconds, pids_of
from tests.support.tools import both_kinds
from tests.support.waiting import until


def with_tasks(name):
    return agent_entry(name, background=True, allowed_tools=["bash"], system_prompt="Be terse.")


@both_kinds
async def test_a_task_runs_on_and_its_follow_up_has_the_new_config(
    name, deployment, bot, model, work
):
    deployment.agents = [with_tasks(name)]
    model.will(in_background(name, once_there_is("go", "echo $((6 * 7))!"))).will("Started.")
    async with deployment.serving():
        await bot.talk("go", "Started.")
        deployment.settings["system_prompt"] = "Be ornate."
        await deployment.reload()
        model.will("Meanwhile.").will("It has ended.")
        await bot.talk("and?", "Meanwhile.")
        assert "Be terse." in model.seen[-1].text
        (work / "go").touch()
        await bot.sent("It has ended.")
    assert "Be ornate." in model.seen[-1].text and "42!" in model.seen[-1].history
    assert bot.count("under the earlier config") == 1 and not bot.count("earlier session")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("rules", "was ended, as the config has changed"),
        ("agent", "was ended, as its agent has left the config"),
        ("channel", "its background tasks end"),
    ],
)
async def test_a_task_that_a_reload_ends_is_told_of(
    change, said, deployment, bot, other_bot, model, monkeypatch
):
    monkeypatch.setattr("cauce.app.named_agent.TASKS_GRACE_SECS", 0.01)
    deployment.agents, seconds = [with_tasks(API)], odd_seconds()
    model.will(in_background(API, f"sleep {seconds}")).will("Started.")
    async with deployment.serving():
        await bot.talk("go", "Started.")
        await until(lambda: pids_of(seconds))
        if change == "rules":
            deployment.settings["allowed_tools"] = []
        elif change == "agent":
            deployment.agents[0]["name"] = deployment.channels[0]["agent"] = "other"
        else:
            deployment.channels, deployment.env["OTHER"] = [other_bot.entry], other_bot.token
        await deployment.reload()
        await bot.sent(said)
        await until(lambda: not pids_of(seconds))
