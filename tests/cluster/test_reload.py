"""A worker and a gateway reload, with a real NATS between them."""

import signal

from tests.support.agents import agent_entry
from tests.support.command import service, write_config
from tests.support.nats import PASSWORDS
from tests.support.script import Call, Hold
from tests.support.waiting import until

SECRET = "fresh" + "lyminted"


def remote(model, name="main", **settings):
    return agent_entry(model, name, **settings) | {"runs_on": "build"}


async def test_a_worker_reloads_under_a_running_turn(deployment, bot, model, nats, api_env, work):
    (folder := deployment.folder / "worker").mkdir()
    (folder / "work").symlink_to(work)

    def configure(*agents, output=None, **cluster):
        write_config(
            folder, agents=agents, output=output, cluster=nats.settings("worker", **cluster)
        )

    async def hang_up(logged):
        worker.send_signal(signal.SIGHUP)
        await until(lambda: logged in worker.log(), 30)

    configure(remote("openai/old"))
    model.will(hold := Hold(), Call("bash", {"command": "touch ran"})).will(f"It is {SECRET}.")
    model.otherwise = lambda seen: [f"I am {seen.body['model']}."]
    async with (
        service(folder, "worker", "--label", "build", env=api_env | PASSWORDS) as worker,
        deployment.serving(),
    ):
        deployment.agents = [remote("openai/m"), remote("openai/m", "blog")]
        deployment.channels[0]["agents"] = ["main", "blog"]
        deployment.more["cluster"] = nats.settings("gateway")
        assert not (await deployment.reload()).needs_restart  # It had no link before.
        await bot.say("go")
        await hold.reached.wait()

        configure(remote("openai/m", working_dir="missing"))
        await hang_up("the old one stays")
        (folder / ".env").write_text(f"WORD={SECRET}")
        configure(remote("openai/blog", "blog"), output={"secrets_env": ["WORD"]}, capacity=2)
        await hang_up("agent main: removed; agent blog: added; cluster.capacity: changed")
        hold.go.set()
        await bot.sent("Run this command?")
        await bot.talk("yes", "It is [redacted].")
        assert (work / "ran").exists() and model.seen[-1].body["model"] == "old"
        await bot.talk("who?", "main is no longer in the config")

        configure(remote("openai/new"), remote("openai/blog", "blog"), name="other")
        await hang_up("needs a restart: cluster")
        await bot.talk("who?", "I am new.")
        assert "touch ran" in model.seen[-1].history
        await bot.talk("/agent blog", "blog")
        await bot.talk("who?", "I am blog.")

        deployment.more["cluster"]["name"] = "other"
        assert (await deployment.reload()).needs_restart == ["cluster"]
        await bot.talk("who?", "I am blog.")
    stored = b"".join(file.read_bytes() for file in deployment.folder.glob("state/cauce.db*"))
    assert worker.returncode == 0 and SECRET.encode() not in stored
