"""A reload gives a channel a new connection in the middle of an answer, on every platform."""

import cauce
from tests.support.agents import agent_entry
from tests.support.command import write_config
from tests.support.platforms.choice import everywhere
from tests.support.script import Call, Hold
from tests.support.tasks import tasks_of


@everywhere
async def test_an_answer_and_a_prompt_outlast_their_connection(
    platform, model, tmp_path, work, monkeypatch
):
    def configure(variable):
        monkeypatch.setenv(variable, dict(platform.env)["BOT_TOKEN"])
        channel = platform.config | {"token_env": variable, "draft_update_interval_ms": 20}
        write_config(tmp_path, agents=[agent_entry("openai/m")], channels=[channel])

    async def reconnect(variable):
        configure(variable)
        report = await service.reload()
        assert "connected anew" in report.applied[-1] and not report.warnings

    model.will("It begins, ", hold := Hold(), "and goes on.", Call("bash", {"command": "touch a"}))
    model.will("The end.")
    configure("BOT_TOKEN")
    async with cauce.serve(tmp_path / "cauce.yaml") as service:
        await platform.say("go")
        await platform.shows("It begins")
        await reconnect("SECOND")
        hold.go.set()
        await platform.shows("Run this command?")
        await reconnect("THIRD")
        await platform.say("yes")
        text = "\n".join(await platform.shows("The end."))
    assert text.count("It begins, and goes on.") == text.count("It begins") == 1
    assert (work / "a").exists() and not tasks_of("cauce", "discord", "nio", "slack_sdk")
