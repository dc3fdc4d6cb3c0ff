"""SIGHUP, and the `.env` that a command exports, with real processes."""

import asyncio
import json
import os
import pty
import signal
import sys

import aiohttp

from cauce.app.change import Change
from cauce.cli.exports import Exports
from tests.support.command import CAUCE, bare_env, service
from tests.support.script import Call, Hold
from tests.support.waiting import free_port, until

READS_ENV = """
import os

def words() -> str:
    return " ".join(os.environ.get(name, "-") for name in ("CHANGED", "DELETED", "REAL"))
"""


async def hang_up(process, logged="reloaded: "):
    before = process.log().count(logged)
    process.send_signal(signal.SIGHUP)
    await until(lambda: process.log().count(logged) > before, 30)


async def test_sighup_reloads_the_config_and_the_env_file(deployment, bot, model, api_env):
    (deployment.folder / "reads.py").write_text(READS_ENV)
    deployment.settings.update(tools=["reads:words"], allowed_tools=["words"])
    deployment.env.update(CHANGED="old", DELETED="there", REAL="file")
    deployment.write()

    async def words():
        model.will(Call("words", {})).will("Read.")
        await bot.talk("go", "Read.")
        return model.seen[-1].body["messages"][-1]["content"]

    async with service(deployment.folder, env=api_env | {"REAL": "real"}) as process:
        assert await words() == "old there real"
        deployment.env.update(CHANGED="new", REAL="newer", BOT_TOKEN="4242:" + "z" * 12)
        del deployment.env["DELETED"]
        deployment.more["log_format"] = "json"
        deployment.write()
        await hang_up(process, "the old one stays")
        assert await words() == "old there real"
        bot.token = deployment.env["BOT_TOKEN"]
        await hang_up(process)
        assert await words() == "new - real"
    assert process.returncode == 0 and bot.token not in process.log()
    assert "REAL of the `.env` is not used" in process.log()
    [line] = [line for line in process.log().splitlines() if "reloaded: " in line]
    assert "channel telegram:4242: connected anew" in json.loads(line)["message"]


async def test_a_bot_that_cannot_listen_does_not_end_the_service(
    deployment, bot, other_bot, model, api_env
):
    (deployment.folder / "reads.py").write_text(READS_ENV)
    deployment.settings.update(tools=["reads:words"], allowed_tools=["words"])
    deployment.env["CHANGED"] = "old"
    deployment.write()
    other_bot.conflict = True
    model.will(Call("words", {})).will("Read.")
    async with service(deployment.folder, env=api_env) as process:
        deployment.channels = [other_bot.entry]
        deployment.env.update(CHANGED="new", OTHER=other_bot.token)
        deployment.more["log_format"] = "json"
        deployment.write()
        await bot.talk("/reload", "the old one stays")
        await bot.talk("go", "Read.")
    assert model.seen[-1].body["messages"][-1]["content"] == "old - -"
    assert process.returncode == 0 and "INFO turn ended" in process.log()


async def test_sighup_cuts_neither_a_turn_nor_the_grace_of_a_shutdown(
    deployment, bot, model, api_env
):
    deployment.settings.update(api_key_env="MODEL_KEY", allowed_tools=["bash"])
    deployment.env["MODEL_KEY"] = api_env["ANTHROPIC_API_KEY"]
    deployment.write()
    model.will(hold := Hold(), Call("bash", {"command": "true"})).will("Last words.")
    async with service(deployment.folder, env=api_env) as process:
        await bot.say("go")
        await hold.reached.wait()
        deployment.env["MODEL_KEY"] = "another-" + "key"
        deployment.write()
        await hang_up(process)
        process.terminate()
        await until(lambda: "to finish" in process.log())
        process.send_signal(signal.SIGHUP)
        hold.go.set()
        assert await process.wait() == 0
    assert bot.count("Last words.") == 1
    assert model.seen[1].headers["Authorization"] == model.seen[0].headers["Authorization"]


def test_an_earlier_config_sees_what_a_module_adds_and_no_later_token(deployment, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    deployment.write()
    first = (exports := Exports()).read(deployment.path)
    os.environ["FROM_A_VAULT"] = "value"
    deployment.env["LATER"] = "token"
    deployment.write()
    second = exports.reread(deployment.path, Change())
    assert "FROM_A_VAULT" in first.environ and "FROM_A_VAULT" in second.environ
    assert "LATER" in second.environ and "LATER" not in first.environ


async def test_sighup_during_the_start_is_answered_after_it(deployment, api_env):
    os.mkfifo(gate := deployment.folder / "gate")
    (deployment.folder / "slow.py").write_text(
        f"print('importing', flush=True)\nopen({str(gate)!r}).read()\n"
        "def hook(text, context): return text"
    )
    deployment.more["output"] = {"on_message_sending": "slow:hook"}
    deployment.write()
    async with service(deployment.folder, env=api_env, ready="importing") as process:
        deployment.settings["max_turns"] = 3
        deployment.write()
        process.send_signal(signal.SIGHUP)
        gate.write_text("")
        await until(lambda: "reloaded: agent main: changed" in process.log(), 30)


async def test_a_terminal_takes_sighup_for_a_reload_until_it_is_closed(deployment, api_env):
    deployment.write()
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    log_in = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", log_in, *CAUCE, "serve"),
        cwd=deployment.folder,
        env=bare_env(deployment.folder, **api_env),
        stdin=theirs,
    )
    shown = bytearray()
    asyncio.get_running_loop().add_reader(ours, lambda: shown.extend(os.read(ours, 4096)))
    try:
        await until(lambda: b"ready" in shown)
        process.send_signal(signal.SIGHUP)
        await until(lambda: b"reloaded" in shown)
    finally:
        asyncio.get_running_loop().remove_reader(ours)
        os.close(ours)
        os.close(theirs)
        try:
            await until(lambda: process.returncode is not None, 30)
        finally:
            if process.returncode is None:
                process.kill()
    assert process.returncode == 0


async def test_cauce_web_reloads_with_its_options_and_ends_on_sighup(deployment, model, api_env):
    page = {"type": "web", "token_env": "PAGE"}
    deployment.channels.append(page)
    deployment.env["PAGE"] = token = "made-" + "up"
    deployment.write()
    port = free_port()
    url = f"http://127.0.0.1:{port}/api/rooms/a/messages"
    model.will("Hello.")
    options = ("--port", str(port), "--model", "openai/given")
    async with (
        service(deployment.folder, "web", *options, env=api_env) as process,
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as http,
    ):
        deployment.settings["system_prompt"] = "Be terse."
        page["show_reasoning"] = True
        deployment.write()
        await http.post(url, json={"id": "1", "text": "/reload"})
        await until(lambda: "reloaded: " in process.log())
        await http.post(url, json={"id": "2", "text": "go"})
        await until(lambda: "turn ended" in process.log())
        process.send_signal(signal.SIGHUP)
        assert await process.wait() == 0
    assert model.seen[0].body["model"] == "given" and "Be terse." in model.seen[0].text
    assert "telegram" not in process.log()
