"""The manual's commands and Python examples, really run, with a scripted model and a fake Telegram.

The reader has done step 2 of the tutorial, and has a config with Telegram, a page and the webhook.
"""

import json
import re
import shlex
import sys
import textwrap
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from cauce import CompletionRequest, Message, default_registry
from tests.manual import checks
from tests.manual.pages import PAGES
from tests.support.claude import CLAUDE
from tests.support.nats import PASSWORDS
from tests.support.platforms.telegram import TOKEN, Telegram
from tests.support.waiting import free_port, program, until

ROOM = 123456789
SECOND_PROJECT = [
    line for line, _ in PAGES["docs/usage.md"].block("A second project", "sh").commands
]
WEB_PAGES = ["cauce web", "cauce web --port 8800"]
RUN_APART = {*SECOND_PROJECT, "cauce worker --label build", "cauce worker --label L"}
RUN_APART |= {*WEB_PAGES, "cauce serve", "cauce init", "cauce init --channel telegram"}
"""By the other tests of this file, or by those of the tutorial."""


def config_in(page, heading):
    return YAML(typ="safe").load(PAGES[page].block(heading, "yaml").text)


@pytest.fixture
async def terminal(terminal, api_env, claude_env, model):
    model.otherwise = lambda seen: ["Scripted."]
    terminal.env |= api_env | claude_env | {"TELEGRAM_TOKEN": TOKEN, "CI_SECRET": "s" * 32}
    await terminal.run("cd ~/shop")
    return terminal


@pytest.fixture
async def telegram(terminal):
    async with Telegram().running() as telegram:
        telegram.places = {(ROOM, None): "private"}
        config = config_in("docs/models.md", "Model APIs") | config_in(
            "docs/triggers.md", "Webhooks"
        )
        config |= config_in("docs/channels/telegram.md", "Telegram")
        config["channels"][0] |= {"api_url": telegram.url, "allow_from": [7]}
        config["channels"].append({"type": "web", "port": 0})
        config["webhooks"]["port"] = telegram.webhook_port = free_port()
        (terminal.folder / "cauce.yaml").write_text(json.dumps(config))
        yield telegram


async def run_python(terminal, name):
    """The examples use `async with`, so each becomes the body of a coroutine."""
    body = textwrap.indent(checks.PYTHON[name].text, "    ")
    code = f"import asyncio\nasync def main():\n{body}\nasyncio.run(main())"
    return await terminal.start(shlex.join([sys.executable, "-c", code]))


async def has_answered(telegram):
    await telegram.say("Hello")
    await until(lambda: "Scripted." in telegram.notified)


@pytest.mark.timeout(600)
async def test_every_command_succeeds(terminal, telegram):
    lines = checks.command_lines(played=False)
    [curl] = filter(checks.is_the_webhook, lines)
    lines = [line for line in lines if checks.is_cauce(line) and not checks.is_only_a_name(line)]
    lines = [line for line in lines if line not in RUN_APART and line not in checks.NOT_RUN]
    for line in WEB_PAGES:
        page = await terminal.start(re.sub(r"\d+", str(free_port()), line))
        await page.prints("Open http://127.0.0.1:")
        await page.stop()
    service = await terminal.start("cauce serve")
    await service.prints("telegram:4242: ready")
    await has_answered(telegram)
    await telegram.say("/status")
    found = await until(lambda: re.search(r"cauce open (\w+)", "".join(telegram.notified)))

    values = {"ID": found[1], "C": "telegram", "R": str(ROOM), "WORDS": "Hello"}
    (terminal.folder / "report.pdf").write_bytes(b"%PDF-1.4\n")
    (terminal.folder / "Makefile").write_text("test:\n\tfalse\n")  # One example explains a failure.
    for line in lines:
        filled = re.sub(r"\b[A-Z]+\b", lambda word: values.get(word[0], word[0]), line)
        await terminal.run(f"{{ {filled}; }} </dev/null; exit $?")
    assert "The backup is done." in telegram.notified and telegram.files[0][0] == "report.pdf"
    await terminal.follow(PAGES["docs/troubleshooting.md"].block("Troubleshooting", "console"))

    run = {"conclusion": "failure", "head_branch": "main", "event": "push"}
    payload = {"action": "completed", "workflow_run": run}
    (terminal.folder / "report.json").write_text(json.dumps(payload))
    program("curl")
    curl = curl.replace("https://YOUR-HOST", f"http://127.0.0.1:{telegram.webhook_port}")
    await terminal.run(f"{curl} --silent --include", "202 Accepted")
    # The first answer, that to `cauce send --ask`, and that to the webhook.
    await until(lambda: sum("Scripted." in each for each in telegram.notified) == 3)
    await service.stop()


async def test_a_second_project_is_added_to_the_first_config(terminal):
    await terminal.run("cp -r ~/shop ~/blog")
    first = await terminal.start(SECOND_PROJECT[0])
    for question in ["Model [", "works in [", "checks its work", "Channel ("]:
        await first.answer(question, "")
    await first.succeeds()
    second = await terminal.start(SECOND_PROJECT[1])
    for question in ["Add an agent", "works in [", "Model [", "checks its work"]:
        await second.answer(question, "")
    await second.succeeds()
    config = YAML(typ="safe").load(terminal.home / "shop/cauce.yaml")
    assert config["channels"][0]["agents"] == ["shop", "blog"]


async def test_the_worker_starts_on_the_pages_config(terminal, nats):
    config = config_in("docs/cluster.md", "Agents on other machines")
    config["cluster"] |= {"url": nats.settings("worker")["url"], "user": "worker"}
    (terminal.folder / "cauce.yaml").write_text(json.dumps(config))
    terminal.env["NATS_PASSWORD"] = PASSWORDS["WORKER_PASSWORD"]
    terminal.env["PATH"] += f":{Path(CLAUDE).parent}"
    await (await terminal.start("cauce worker --label build")).prints("ready as")


async def test_nginx_takes_the_pages_lines(terminal):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
    server = f"server {{ listen 127.0.0.1:{free_port()}; {checks.NGINX.text} }}"
    text = f"pid nginx.pid; events {{}} http {{ access_log off; {folders} {server} }}"
    (terminal.folder / "nginx.conf").write_text(text)
    nginx = program("nginx", "/usr/sbin")
    await terminal.run(f"{nginx} -t -p . -c nginx.conf -e stderr", "test is successful")


async def test_the_service_in_python_answers(terminal, telegram):
    await run_python(terminal, "service")
    await has_answered(telegram)


@pytest.mark.parametrize(
    ("name", "printed"), [("model", "Scripted. stop"), ("claude", "text_delta … result")]
)
async def test_a_call_in_python_prints_the_answer(terminal, name, printed):
    terminal.env["PATH"] += f":{Path(CLAUDE).parent}"
    example = await run_python(terminal, name)
    await example.succeeds()
    await example.prints(printed)


async def test_the_provider_echoes():
    exec(checks.PYTHON["provider"].text, names := {})
    (registry := default_registry()).register("echo", names["Echo"])
    async with registry.build("echo") as provider:
        result = await provider.complete(CompletionRequest(messages=[Message("user", "Hello")]))
    assert result.content == "Hello"
