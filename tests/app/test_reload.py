"""A reload as a whole: its report, secrets, triggers and voice, and its place in time."""

import asyncio
import logging
import socket
import uuid

import aiohttp
import pytest

import cauce
from cauce.channels.telegram.channel import Telegram
from tests.support.script import Call, Hold
from tests.support.speech import encoded, silence
from tests.support.transcription import VOICE_KEY
from tests.support.waiting import free_port, until

OLD, NEW = "plain old words", "fresh" + "lyminted"


async def test_the_room_is_told_what_applied_and_what_needs_a_restart(deployment, bot):
    async with deployment.serving():
        await bot.talk("/reload", "Nothing has changed")
        deployment.settings["max_turns"] = 3
        deployment.more.update(state_dir="other", monitoring={"port": 1}, shutdown_grace=1)
        deployment.write()
        for _ in range(2):
            await bot.talk("/reload", "Needs a restart: state_dir, monitoring.")
    assert bot.count("agent main: changed (settings)") == bot.count("shutdown_grace: changed") == 1
    assert not (deployment.folder / "other").exists()


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("cauce.yaml", "agents:\n  - [", "cauce.yaml:2: not valid YAML"),
        ("cauce.yaml", "agents: [{name: a, model: openai/m}]\nvoyce: 1", "cauce.yaml:2: voyce"),
        (".env", "A=1\nB='open", ".env:2: expected NAME=value"),
        (".env", "", "BOT_TOKEN is not set"),
    ],
)
async def test_a_wrong_config_is_reported_and_the_old_one_stays(
    file, text, said, deployment, bot, model
):
    model.will("Still here.")
    async with deployment.serving():
        (deployment.folder / file).write_text(text)
        await bot.talk("/reload", said)
        await bot.talk("go", "Still here.")
    assert bot.count("the old one stays") == 1


async def test_an_error_that_quotes_a_new_secret_is_masked(deployment, bot, caplog):
    name = f"hook_{uuid.uuid4().hex}"
    (deployment.folder / f"{name}.py").write_text(f"raise ValueError({NEW!r})")
    async with deployment.serving():
        deployment.env["WORD"] = NEW
        deployment.more["output"] = {"secrets_env": ["WORD"], "on_message_sending": f"{name}:hook"}
        with pytest.raises(cauce.ConfigError, match=r"ValueError: \[redacted\]"):
            await deployment.reload()
        await bot.talk("/reload", "ValueError: [redacted]")
    assert NEW not in caplog.text


async def test_new_secrets_are_masked_in_a_running_turn_and_old_ones_stay_so(
    deployment, bot, model, caplog
):
    deployment.env["WORD"] = OLD
    deployment.more["output"] = {"secrets_env": ["WORD"], "patterns": [r"ticket\d+"]}
    words = f"{OLD}, {NEW}, ticket1, order2."
    model.will("First: ", hold := Hold(), words).will(f"Second: {words}")
    async with deployment.serving():
        await bot.say("go")
        await hold.reached.wait()
        deployment.env["WORD"] = NEW
        deployment.more["output"]["patterns"] = [r"order\d+"]
        await deployment.reload()
        hold.go.set()
        await bot.sent("First: [redacted], [redacted], [redacted], [redacted].")
        await bot.talk("again", "Second: [redacted], [redacted], ticket1, [redacted].")
        logging.getLogger("cauce.test").warning(words)
        deployment.more["output"]["patterns"] = ["("]
        with pytest.raises(cauce.ConfigError, match=r"yaml:\d+: output.patterns\[0\]"):
            await deployment.reload()
    assert "[redacted], [redacted], ticket1, [redacted]." in caplog.text


async def test_a_hook_comes_and_goes(deployment, bot, model):
    name = f"hook_{uuid.uuid4().hex}"
    model.otherwise = lambda seen: ["Quiet."]
    async with deployment.serving():
        (deployment.folder / f"{name}.py").write_text("def loud(text, _): return text.upper()")
        deployment.more["output"] = {"on_message_sending": f"{name}:loud"}
        await deployment.reload()
        await bot.talk("go", "QUIET.")
        del deployment.more["output"]
        await deployment.reload()
        await bot.talk("go", "Quiet.")


async def test_a_variable_that_becomes_a_token_is_withheld(deployment, bot, other_bot, model):
    deployment.env["LC_BOT"] = other_bot.token  # Commands inherit every such name.
    deployment.settings["allowed_tools"] = ["bash"]

    async def is_inherited():
        model.will(Call("bash", {"command": "env | grep -c ^LC_BOT"})).will("Done.")
        await bot.talk("go", "Done.")
        return model.seen[-1].body["messages"][-1]["content"].startswith("1")

    async with deployment.serving():
        assert await is_inherited()
        deployment.channels.append(other_bot.entry | {"token_env": "LC_BOT"})
        await deployment.reload()
        assert not await is_inherited()


async def test_triggers_and_the_webhooks_port_change(deployment, bot, other_bot, model):
    to = {"channel": "telegram", "room": "7"}
    hook = {"name": "ci", "prompt": "Look.", "webhook": {"secret_env": "CI_SECRET"}, "to": to}
    deployment.env["CI_SECRET"] = secret = uuid.uuid4().hex
    model.otherwise = lambda seen: ["Looked."]

    async def deliver(port):
        url, headers = f"http://127.0.0.1:{port}/hooks/ci", {"Authorization": f"Bearer {secret}"}
        async with aiohttp.ClientSession() as http, http.post(url, headers=headers, json={}) as got:
            return got.ok

    async with deployment.serving():
        deployment.more.update(triggers=[hook], webhooks={"port": (first := free_port())})
        assert "trigger ci: added" in (await deployment.reload()).applied
        with socket.create_server(("127.0.0.1", 0)) as taken:
            deployment.more["webhooks"]["port"] = second = taken.getsockname()[1]
            with pytest.raises(cauce.CauceError, match=r"cauce.yaml:\d+: webhooks"):
                await deployment.reload()
        assert await deliver(first)
        await bot.sent("Looked.")
        deployment.channels.append(other_bot.entry)
        deployment.channels[0]["id"] = to["channel"] = "first"
        deployment.env["OTHER"] = other_bot.token
        daily = {"name": "daily", "prompt": "Sum up.", "every": "24h"}
        deployment.more["triggers"].append(daily | {"to": to | {"channel": "other"}})
        await deployment.reload()
        assert await deliver(second)
        with pytest.raises(aiohttp.ClientConnectionError):
            await deliver(first)
        await other_bot.talk("/schedule", "daily")


async def test_voice_is_turned_on(deployment, bot, model, endpoint):
    model.will("Heard.")
    note = bot.file(encoded(silence(1)), duration=1, mime_type="audio/ogg")
    async with deployment.serving():
        deployment.more["voice"] = endpoint.config
        with pytest.raises(cauce.ConfigError, match=r"yaml:\d+: voice.api_key_env"):
            await deployment.reload()
        deployment.env["VOICE"] = VOICE_KEY
        assert (await deployment.reload()).applied == ["voice: changed"]
        assert not (await deployment.reload()).applied
        bot.post(voice=note)
        await bot.sent("Heard.")
    assert "Run the tests." in model.seen[0].text


@pytest.fixture
def slow_check(deployment, other_bot, monkeypatch):
    """Holds a reload that adds a channel."""
    check, hold = Telegram.check, Hold()

    async def held(channel):
        hold.reached.set()
        await hold.go.wait()
        return await check(channel)

    async def begin():
        deployment.channels.append(other_bot.entry)
        deployment.env["OTHER"] = other_bot.token
        reloading = asyncio.create_task(deployment.reload())
        await hold.reached.wait()
        return reloading

    monkeypatch.setattr(Telegram, "check", held)
    hold.begin = begin
    return hold


async def test_reloads_go_one_at_a_time_and_outlast_their_caller(deployment, slow_check, caplog):
    async with deployment.serving() as service:
        (await slow_check.begin()).cancel()
        second = asyncio.create_task(service.reload())
        await asyncio.sleep(0)
        slow_check.go.set()
        assert await second == cauce.ReloadReport()
    assert caplog.text.count("reloaded: channel telegram:5151: added") == 1


async def test_the_end_of_the_service_takes_a_reload_back(deployment, slow_check, other_bot):
    async with deployment.serving() as service:
        reloading = await slow_check.begin()
    for reload in (reloading, service.reload()):
        with pytest.raises(cauce.StartError, match="cauce is ending"):
            await reload
    assert not other_bot.calls


async def test_healthz_follows_the_channels(deployment, other_bot):
    deployment.more["monitoring"] = {"port": (port := free_port())}

    async def channels():
        async with aiohttp.ClientSession() as http:
            return (await (await http.get(f"http://127.0.0.1:{port}/healthz")).json())["channels"]

    async with deployment.serving():
        deployment.channels, deployment.env["OTHER"] = [other_bot.entry], other_bot.token
        await deployment.reload()
        assert await until(channels) == {"telegram:5151": True}
