import json
import os
import re
import subprocess
import sys

import jsonschema
import pytest
from ruamel.yaml import YAML

from cauce.cli.doctor import doctor
from tests.config.test_load import EXAMPLE
from tests.support.agents import agent_entry
from tests.support.claude import CLAUDE
from tests.support.command import cauce, make_repository, service, write_config
from tests.support.platforms.telegram import TOKEN, Telegram
from tests.support.waiting import until


async def test_from_init_to_an_answer(model, api_env, tmp_path):
    make_repository(tmp_path)
    (tmp_path / ".env").write_text("KEPT=1")
    async with Telegram().running() as telegram:
        init = ("init", "--channel", "Telegram", "--api-url", telegram.url)
        refused = await cauce(tmp_path, *init, env=api_env | {"TELEGRAM_TOKEN": "1:wrong"})
        assert "refused the token" in refused.err and not (tmp_path / "cauce.yaml").exists()
        env = api_env | {"TELEGRAM_TOKEN": TOKEN}
        async with service(tmp_path, *init, env=env, ready="private chat") as process:
            await telegram.say("00000000", "group", "stranger", mention=True)
            await telegram.say(re.search(r"chat: (\d+)", process.log())[1])
            assert await process.wait() == 0
        [confirmation] = telegram.messages.values()
        assert "That is the code" in confirmation.text and confirmation.place == "private"
        config = (tmp_path / "cauce.yaml").read_text()
        wanted = ("model: sonnet", "{{worktree}}", 'allow_from: ["7"]', "on_busy: steer")
        assert all(text in config for text in wanted)
        assert TOKEN not in config and (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
        assert (tmp_path / ".env").read_text().startswith("KEPT=1\n")
        assert (await cauce(tmp_path, *init, env=env)).status == 2

        assert (tmp_path / ".gitignore").read_text() == ".env\n"
        (tmp_path / ".gitignore").unlink()
        env = {"ANTHROPIC_BASE_URL": model.url}
        checked = await cauce(tmp_path, "doctor", env=env)
        assert checked.status == 0 and "@test_bot" in checked.out and ".gitignore" in checked.out
        model.will("Hello.")
        async with service(tmp_path, env=env):
            await telegram.say("hi")
            await until(lambda: len(telegram.messages) == 2)
    assert len(model.seen) == 1 and "hi" in model.seen[0].history


async def test_doctor_gives_a_remedy_for_each_finding(model, tmp_path, work):
    cli = {"binary": CLAUDE, "allowed_tools": "bash"}
    write_config(
        tmp_path,
        agents=[
            {"name": "cli", "model": "claude-code", "model_config": cli},
            agent_entry("sonnet", "keyless"),
            agent_entry("ollama/m", "absent", base_url=model.url),
        ],
        channels=[{"type": "web", "agent": "cli", "host": "0.0.0.0"}],
    )
    ran = await cauce(tmp_path, "doctor")
    remedies = ["claude auth login", "ANTHROPIC_API_KEY", "ollama pull m", "`ask_tools`", "proxy"]
    assert ran.status == 1 and "3 failed" in ran.out and all(each in ran.out for each in remedies)


async def test_doctor_finds_a_shared_account_and_a_shared_login(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", {"BOT_TOKEN": TOKEN, "SAME": TOKEN, "PATH": ""})
    monkeypatch.setattr("cauce.cli.doctor.Log", lambda *_: None)
    async with Telegram().running() as telegram:
        team = telegram.config | {"agents": ["first", "second"], "allow_from": [7, 8]}
        write_config(
            tmp_path,
            agents=[{"name": name, "model": "claude-code"} for name in ("first", "second")],
            channels=[team, telegram.config | {"agent": "first", "token_env": "SAME"}],
        )
        assert not await doctor(tmp_path / "cauce.yaml")
    out = capsys.readouterr().out
    assert out.count("ok   channel telegram") == 1
    assert re.search(r"FAIL channel telegram: .*channels\[1\]: an earlier channel uses", out)
    assert "agent second: it serves other people" in out


async def test_the_schema_takes_the_example_and_refuses_a_misspelt_key(tmp_path):
    schema = json.loads((await cauce(tmp_path, "schema")).out)
    jsonschema.validate(YAML(typ="safe").load(EXAMPLE), schema)
    for good, bad in (("max_turns", "max_turn"), ("stream_mode: off", "stream_mode: fast")):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(YAML(typ="safe").load(EXAMPLE.replace(good, bad)), schema)


async def test_shell_completion(tmp_path):
    asked = {"_CAUCE_COMPLETE": "complete_bash", "COMP_WORDS": "cauce do", "COMP_CWORD": "1"}
    assert (await cauce(tmp_path, env=asked)).out.split() == ["doctor"]


def test_help_and_import_load_no_provider_or_platform_library():
    code = "import sys, cauce, cauce.cli.commands; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    heavy = {"aiohttp", "nio", "discord", "slack_sdk", "mcp", "nats", "mistralrs", "genai_prices"}
    assert "cauce.cli.commands" in loaded and not heavy & set(loaded.split())
