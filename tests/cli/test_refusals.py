"""What the commands refuse or warn of, before any agent starts."""

import os
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from cauce import default_registry
from cauce.app.send_socket import SendRequest
from cauce.app.setup import read_config
from cauce.cli import doctor, history, run, send
from cauce.cli.init.agent import choose
from cauce.cli.init.project import Project
from cauce.cli.risks import risks_in
from cauce.core.errors import ConfigError, StoreError
from cauce.core.incoming import Address
from cauce.store.conversations import Conversations
from cauce.store.database import Database
from tests.support.agents import agent_entry
from tests.support.command import write_config

TELEGRAM = {"type": "telegram", "token_env": "BOT", "allow_from": [7], "agent": "main"}
WEBHOOK = {
    "name": "ci",
    "prompt": "Look",
    "webhook": {"secret_env": "HOOK"},
    "to": {"channel": "telegram", "room": "7"},
}
RISKS = {
    "nobody is admitted": {"channels": [TELEGRAM | {"allow_from": []}]},
    "token travels in clear text": {"channels": [TELEGRAM | {"api_url": "http://a.test"}]},
    "asks for no token": {"monitoring": {"host": "0.0.0.0"}},
    "runs the repository's hooks": {"agents": [agent_entry("claude-code", trust_project=True)]},
    "not all that it does": {"agents": [agent_entry("gemini-cli", accept_no_sandbox=True)]},
    "short enough to guess": {"triggers": [WEBHOOK]},
    "a stranger's words": {
        "triggers": [WEBHOOK],
        "agents": [agent_entry("openai/m", allowed_tools=["bash"])],
    },
    "without TLS": {"triggers": [WEBHOOK], "webhooks": {"host": "0.0.0.0"}},
}


@pytest.mark.parametrize("risk", RISKS)
async def test_doctor_warns_only_of_a_risk_that_is_there(risk, tmp_path, work):
    async def warnings(**changes):
        plain = {"agents": [agent_entry("openai/m")], "channels": [TELEGRAM]}
        write_config(tmp_path, **plain | changes)
        config = read_config(tmp_path / "cauce.yaml", environ={"HOOK": "short"})
        return str(await risks_in(config))

    assert risk not in await warnings()
    assert risk in await warnings(**RISKS[risk])


async def test_doctor_warns_of_an_env_file_that_others_can_read(tmp_path, work):
    write_config(tmp_path, agents=[agent_entry("openai/m")])
    (tmp_path / ".env").touch()
    for mode, warns in ((0o600, False), (0o640, True)):
        (tmp_path / ".env").chmod(mode)
        assert ("chmod 600" in str(await risks_in(read_config(tmp_path / "cauce.yaml")))) == warns


async def test_doctor_fails_on_a_disk_that_is_nearly_full(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=5 << 20))
    with pytest.raises(StoreError, match="only 5 MiB are free"):
        await doctor._state(tmp_path)


async def test_doctor_fails_on_a_damaged_store(tmp_path):
    async with Database(tmp_path) as db:
        pass
    with closing(sqlite3.connect(db.path)) as damaged:
        damaged.executescript(
            "CREATE TABLE checked (number CHECK (number > 0));"
            "PRAGMA ignore_check_constraints = ON; INSERT INTO checked VALUES (0)"
        )
    with pytest.raises(StoreError, match="is damaged"):
        await doctor._state(tmp_path)


async def test_an_id_must_name_exactly_one_conversation(tmp_path):
    listed = [SimpleNamespace(id="ab12"), SimpleNamespace(id="ab34")]

    async def listing():
        return listed

    store = SimpleNamespace(listing=listing)
    assert await history.find_conversation(store, "AB3") is listed[1]
    with pytest.raises(ConfigError, match="2 conversations begin with"):
        await history.find_conversation(store, "ab")


@pytest.mark.parametrize(
    ("prompt", "problem"),
    [
        (" \n", "is empty"),
        (os.fsdecode(b"caf\xe9"), "not UTF-8"),
        ("x" * (run.MAX_PROMPT_BYTES + 1), "over the limit"),
    ],
    ids=["empty", "latin-1", "long"],
)
def test_run_refuses_a_prompt_that_no_model_should_get(prompt, problem, monkeypatch):
    monkeypatch.setattr(run, "input_may_hold_something", lambda: False)
    with pytest.raises(ConfigError, match=problem):
        run._read_prompt(prompt, append_stdin=False)


def test_send_refuses_an_option_that_is_not_utf8():
    request = SendRequest(channel="web", room="a", text="Hi", key=os.fsdecode(b"caf\xe9"))
    with pytest.raises(ConfigError, match="not UTF-8"):
        send.read_request(request, None)


def test_send_refuses_a_text_or_a_file_over_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(send, "MAX_TEXT_BYTES", 3)
    monkeypatch.setattr(send, "MAX_FILE_BYTES", 3)
    (file := tmp_path / "file").write_text("four")
    with pytest.raises(ConfigError, match="the text is over the limit"):
        send.read_request(SendRequest(channel="web", room="a", text="four"), None)
    with pytest.raises(ConfigError, match="file is over the limit"):
        send.read_request(SendRequest(channel="web", room="a"), file)


async def test_prune_leaves_a_conversation_that_is_not_old_enough(tmp_path, work, capsys):
    write_config(tmp_path, agents=[agent_entry("openai/m")])
    async with Database(tmp_path / "state") as db:
        await Conversations(db).current("web:main", Address("a"), "main")
        await db.query(
            "INSERT INTO turns (id, conversation, model, started, message)"
            " SELECT 'turn', id, 'm', strftime('%s') - 86400, '{}' FROM conversations"
        )
    for days, count in ((2, 0), (0.5, 1)):
        await history.prune(tmp_path / "cauce.yaml", days, dry_run=True)
        assert f"Would delete {count} " in capsys.readouterr().out


async def test_init_writes_no_agent_that_needs_a_sandbox_without_one(tmp_path, monkeypatch):
    async def no_sandbox(project):
        return False

    monkeypatch.setattr("cauce.cli.init.agent._sandbox_works", no_sandbox)
    monkeypatch.setenv("GEMINI_API_KEY", "a-dummy-key")
    settings, _ = default_registry().read_settings("gemini-cli", {}, tmp_path)
    with pytest.raises(ConfigError, match="needs the sandbox"):
        await choose("gemini-cli", settings, Project(".", tmp_path), "none")
