"""Deliveries to a whole service, configured by the manual's own example."""

import asyncio
import hmac
import json
import re
import secrets
import uuid
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlencode

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

import cauce
from cauce.gateway.triggers import webhooks
from cauce.gateway.triggers.payload import first_mismatch, read_payload
from cauce.store.database import Database
from tests.support.agents import agent_entry
from tests.support.command import write_config
from tests.support.full_disk import full_disk
from tests.support.platforms.telegram import Telegram
from tests.support.script import Call, Hold
from tests.support.waiting import free_port, until

MANUAL = (Path(__file__).parents[2] / "docs/triggers.md").read_text()
[EXAMPLE] = [text for text in re.findall(r"(?s)```yaml\n(.*?)```", MANUAL) if "webhook:" in text]
SECRET = secrets.token_hex(16)
BEARER = {"Authorization": f"Bearer {SECRET}"}
FORM = "application/x-www-form-urlencoded"


def workflow_run(action="completed", **fields):
    """The fields that the example reads, as GitHub's schema of `workflow_run` has them."""
    run = {"conclusion": "failure", "event": "push", "head_branch": "main", "id": 7}
    run["head_commit"] = {"message": "Round the total: 1+1 & ñ"}
    return {"action": action, "workflow_run": run | fields, "repository": {"full_name": "a/shop"}}


def from_github(payload, event="workflow_run", form=False, secret=SECRET):
    body = (urlencode({"payload": json.dumps(payload)}) if form else json.dumps(payload)).encode()
    headers = {
        "Content-Type": FORM if form else "application/json",
        "User-Agent": "GitHub-Hookshot/0000000",
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": str(uuid.uuid4()),
        "X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest(),
    }
    return {"data": body, "headers": headers}


class Hooks:
    def __init__(self, telegram, http, folder):
        self.telegram, self.http, self.folder, self.port = telegram, http, folder, free_port()

    @asynccontextmanager
    async def serving(self, secret=SECRET, channels=(), **settings):
        """`ci` is the manual's webhook, and `any` has no `when`."""
        [ci] = YAML(typ="safe").load(EXAMPLE)["triggers"]
        ci["to"]["room"] = 7
        plain = {key: value for key, value in ci.items() if key != "when"} | {"name": "Any"}
        if channels:
            plain["to"] = {"channel": "broken", "room": 7}
        (self.folder / ".env").write_text(
            f'CI_SECRET="{secret}"\nBOT_TOKEN={dict(self.telegram.env)["BOT_TOKEN"]}'
        )
        write_config(
            self.folder,
            agents=[agent_entry("openai/m", **settings)],
            channels=[self.telegram.config | {"id": "telegram"}, *channels],
            triggers=[ci, plain],
            webhooks={"port": self.port},
        )
        async with cauce.serve(self.folder / "cauce.yaml"):
            yield

    async def post(self, name="any", **request):
        url = f"http://127.0.0.1:{self.port}/hooks/{name}"
        async with self.http.post(url, **{"headers": BEARER} | request) as response:
            assert len(await response.json()) <= 2
            return response.status

    async def begin(self, *headers):
        """A request whose body has yet to come."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(
            "\r\n".join(["POST /hooks/any HTTP/1.1", "Host: x", *headers, "\r\n"]).encode()
        )
        return reader, writer

    async def answers(self, count):
        await until(lambda: len(self.telegram.messages) >= count)
        return await self.telegram.reads()


@pytest.fixture
async def hooks(api_env, tmp_path, work, model):
    model.otherwise = lambda seen: ["Looked."]
    async with Telegram().running() as telegram, aiohttp.ClientSession() as http:
        yield Hooks(telegram, http, tmp_path)
    assert not telegram.violations


@pytest.mark.parametrize("form", [False, True])
async def test_only_a_failed_build_starts_a_turn_and_only_once(form, hooks, model):
    ignored = [
        from_github({"zen": "Keep it simple.", "hook_id": 1}, "ping", form),
        from_github(workflow_run("requested", conclusion=None), form=form),
        from_github(workflow_run(conclusion="success"), form=form),
        from_github(workflow_run(event="pull_request"), form=form),
        from_github({"action": "completed", "workflow_job": {}}, "workflow_job", form),
    ]
    failed = from_github(workflow_run(), form=form)
    async with hooks.serving():
        assert [await hooks.post("ci", **each) for each in ignored] == [200] * 5
        assert await hooks.post(**ignored[0]) == 200
        at_once = await asyncio.gather(*(hooks.post("ci", **failed) for _ in range(3)))
        assert sorted(at_once) == [200, 200, 202]
        [answer] = await hooks.answers(1)
    async with hooks.serving():
        assert await hooks.post("ci", **failed) == 200
    assert answer.startswith("🪝 Webhook ci: “The build failed.") and answer.endswith("Looked.")
    *_, data, _, prompt = model.seen[0].body["messages"][-1]["content"].splitlines()
    assert json.loads(data.removeprefix("> ")) == workflow_run() and len(model.seen) == 1
    assert prompt.startswith("The build failed.")


async def test_githubs_published_signature_passes(hooks):
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    headers = {"X-Hub-Signature-256": signature}
    async with hooks.serving("It's a Secret to Everybody"):
        assert await hooks.post(data="Hello, World?", headers=headers) == 401
        assert await hooks.post(data="Hello, World!", headers=headers) == 202


async def test_what_is_refused_starts_nothing(hooks, model):
    async with hooks.serving():
        for headers in (
            {},
            {"Authorization": "Bearer "},
            {"Authorization": f"Bearer {SECRET[:-1]}ñ"},
            {"Authorization": f"Basic {SECRET}"},
            {"X-Hub-Signature-256": "sha256=ñ"},
            from_github({}, secret="another")["headers"],
        ):
            assert await hooks.post(data="{}", headers=headers) == 401
        assert await hooks.post("other") == 404
        assert await hooks.post("ci", data="[" * 100_000) == 400
        assert await hooks.post(data="{}", compress=True) == 415
        assert await hooks.post(data="last") == 202
        await hooks.answers(1)
    assert len(model.seen) == 1


async def test_the_secret_is_compared_in_constant_time(hooks, monkeypatch):
    monkeypatch.setattr(hmac, "compare_digest", lambda one, other: False)
    async with hooks.serving():
        assert await hooks.post() == await hooks.post(**from_github({})) == 401


async def test_the_limits_of_size_and_time(hooks, monkeypatch):
    monkeypatch.setattr(webhooks, "MAX_BODY_BYTES", 1000)
    monkeypatch.setattr(webhooks, "MAX_UNPROVEN", 1)

    async def chunks(size):
        yield b"x" * size

    async with hooks.serving():
        assert await hooks.post(data=chunks(1000)) == 202
        assert await hooks.post(data=chunks(1001)) == 413
        for header, status in ((f"Authorization: Bearer {SECRET}", b"413"), ("A: b", b"401")):
            reader, writer = await hooks.begin(header, "Content-Length: 999999999")
            assert status in await reader.readline()
            writer.close()
        reader, writer = await hooks.begin("X-Hub-Signature-256: x", "Content-Length: 9")

        async def is_turned_away():
            return await hooks.post(**from_github({}, "ping")) == 503

        await until(is_turned_away)
        assert await hooks.post() == 202
        writer.close()
        monkeypatch.setattr(webhooks, "READ_SECS", 0.05)
        reader, writer = await hooks.begin(f"Authorization: Bearer {SECRET}", "Content-Length: 9")
        assert b"408" in await reader.readline()
        writer.close()


@pytest.mark.parametrize("limit", ["MAX_A_MINUTE", "MAX_UNANSWERED"])
async def test_the_limits_of_rate_count_only_what_starts_a_turn(limit, hooks, model, monkeypatch):
    monkeypatch.setattr(webhooks, limit, 2)
    hold, first = Hold(), from_github(workflow_run())
    model.otherwise = lambda seen: [hold, "Looked."]
    async with hooks.serving():
        for _ in range(3):
            await hooks.post("ci", headers={})
            await hooks.post("ci", json={})
            await hooks.post("ci", **first)
        assert await hooks.post("ci", json=workflow_run()) == 202
        assert await hooks.post("ci", json=workflow_run()) == 429
        assert await hooks.post("ci", **first) == 200 and await hooks.post() == 202
        hold.go.set()


async def test_what_cannot_be_stored_is_refused_and_may_come_again(hooks, monkeypatch):
    stores, enter = [], Database.__aenter__
    monkeypatch.setattr(Database, "__aenter__", lambda db: stores.append(db) or enter(db))
    named = {"headers": BEARER | {"Idempotency-Key": "1"}}
    async with hooks.serving():
        async with full_disk(stores[0]):
            assert await hooks.post(**named) == 503
        assert [await hooks.post(**named), await hooks.post(**named)] == [202, 200]


async def test_a_webhook_whose_channel_did_not_start_says_so(hooks):
    broken = {"type": "telegram", "id": "broken", "token_env": "UNSET"}
    async with hooks.serving(channels=[broken]):
        assert await hooks.post() == 503


async def test_the_secret_is_masked_and_no_command_gets_it(hooks, model):
    model.will(Call("bash", {"command": "env"})).will(f"It is {SECRET}.")
    async with hooks.serving(allowed_tools="bash"):
        await hooks.post()
        [answer] = await hooks.answers(1)
    assert answer.endswith("It is [redacted].") and SECRET not in model.seen[1].text


async def test_a_missing_secret_or_a_busy_port_keeps_the_service_from_starting(hooks):
    with pytest.raises(cauce.ConfigError, match=r"cauce.yaml:\d+: triggers\[0\].*CI_SECRET"):
        async with hooks.serving(""):
            pass
    async with await asyncio.start_server(print, "127.0.0.1", hooks.port):
        with pytest.raises(cauce.StartError, match=r"webhooks\.port"):
            async with hooks.serving():
                pass


async def test_a_host_that_is_none_is_refused_clearly():
    with pytest.raises(cauce.StartError, match="is no host"):
        await webhooks.WebhookServer().listen("a..b", 0)


@pytest.mark.parametrize(
    ("path", "value", "passes"),
    [
        ("a.n", "7", True),
        ("a.ok", "true", True),
        ("a.word", "failure", True),
        ("a.none", "null", True),
        ("labels.name", "bug", True),
        ("a.missing", "null", False),
        ("a.n.deeper", "7", False),
        ("a", "{}", False),
    ],
)
def test_when(path, value, passes):
    fields = {"a": {"n": 7, "ok": True, "word": "Failure", "none": None}}
    fields["labels"] = [{"name": "docs"}, {"name": "bug"}]
    assert (first_mismatch(fields, {path: {value}}) is None) == passes


PIECES = [
    b'{"a":',
    b"[",
    b"]",
    b"}",
    b'"\\ud800"',
    b"1e999",
    b"NaN",
    b"9" * 30,
    b"payload=",
    b"%7B",
]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=4)), st.sampled_from([FORM, ""]))
def test_any_body_is_read_as_text_of_about_its_size(pieces, content_type):
    payload = read_payload(body := b"".join(pieces), content_type)
    assert len(payload.text.encode()) <= 4 * len(body)
    assert first_mismatch(payload.fields or {}, {"a.a": {"x"}}) == "a.a"


@pytest.mark.parametrize("depth", [100, 900, 990, 100_000])
def test_a_deep_payload_stays_small(depth):
    body = b'\xef\xbb\xbf{"a":' + b"[" * depth + b"1," * 1000 + b"1" + b"]" * depth + b"}"
    assert len(read_payload(body, "").text) < 2 * len(body)
