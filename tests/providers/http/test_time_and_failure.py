import asyncio

import pytest
from aiohttp import web

from cauce import CompletionRequest, ConfigError, Message, ToolCall, default_registry
from cauce.providers.http import provider as http
from cauce.providers.http import transport
from cauce.providers.http.failure import Failure
from tests.support.agents import APIS
from tests.support.model_server import KEY, serving
from tests.support.script import Call, Cut, Fail, Hold, Sleep, StayOpen, Think
from tests.support.sessions import only, shown

HELLO = CompletionRequest(messages=[Message("user", "Hello")])
every_api = pytest.mark.parametrize("name", APIS)


async def streamed(name, **config):
    async with default_registry().build(name, config) as provider:
        return [event async for event in provider.stream(HELLO)]


@every_api
async def test_ends_at_the_terminal_event_on_an_open_connection(name, api_env, model):
    model.will("ok", StayOpen())
    assert (await streamed(name))[-1].finish_reason == "stop"


@every_api
async def test_a_stream_without_one_is_an_error_that_keeps_its_text(name, api_env, model):
    model.will("Half", Call("bash", {"command": "ls"}), Cut())
    final = (await streamed(name, max_retries=0))[-1]
    assert (final.finish_reason, final.content) == ("error", "Half")
    assert not only(ToolCall, final.messages[0].parts)


@every_api
@pytest.mark.parametrize("fault", [Cut(), Fail(529)])
async def test_text_of_a_failed_attempt_is_withdrawn(name, fault, api_env, model):
    model.will(Fail(429, headers={"retry-after-ms": "1"})).will(Think("Hm"), "Wro", fault)
    model.will("Right.")
    events = await streamed(name)
    assert shown(events) == events[-1].content == "Right."


@every_api
async def test_connections_are_kept(name, api_env, model):
    model.will("a").will("b")
    async with default_registry().build(name) as provider:
        for _ in range(2):
            _ = [event async for event in provider.stream(HELLO)]
    assert model.seen[0].peer == model.seen[1].peer


@pytest.mark.parametrize(
    ("name", "timeout", "idle"),
    [("sonnet", 900, 90), ("openai/m", 10, 300), ("ollama/m", 900, 900)],
)
def test_timeout_secs_only_ever_raises_the_idle_limit(name, timeout, idle):
    assert default_registry().build(name, {"timeout_secs": timeout}).idle_limit == idle


async def test_silence_ends_a_stream_and_activity_does_not(api_env, model, monkeypatch):
    monkeypatch.setattr(http.HttpProvider, "idle_secs", 1.0)
    model.will(*["a", Sleep(0.1)] * 15).will("b", Hold()).will(Hold())
    config = {"timeout_secs": 0.2, "max_retries": 0}
    assert (await streamed("openai/m", **config))[-1].content == "a" * 15
    assert "no answer for 1 s" in (await streamed("openai/m", **config))[-1].error
    assert "0.2 s" in (await streamed("openai/m", **config, stream=False))[-1].error


def test_a_long_retry_after_is_capped():
    assert http.pause_after(Failure("", retry_after=3600), 1) == http.LONGEST_WAIT_SECS
    assert transport.asked_wait({"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}) > 3600


@pytest.mark.parametrize(
    ("name", "fail", "remedy"),
    [
        ("sonnet", Fail(401, f"bad key {KEY}"), "ANTHROPIC_API_KEY"),
        ("ollama/m", Fail(404, "model not found"), "ollama pull m"),
        ("sonnet", Fail(400, "prompt is too long: 9 tokens"), "too long for the model"),
        ("openai/m", Fail(429, "insufficient_quota"), "billing"),
        ("sonnet", Fail(500, headers={"x-should-retry": "false"}), "Try again"),
        ("sonnet", Fail(307, headers={"location": "/v1/messages"}), "base_url"),
    ],
)
async def test_errors_give_a_remedy_at_once_and_never_the_key(name, fail, remedy, api_env, model):
    model.will(fail)
    error = (await streamed(name))[-1].error
    assert remedy in error and KEY not in error and len(model.seen) == 1


async def test_a_missing_key_is_named():
    with pytest.raises(ConfigError, match="ANTHROPIC_API_KEY is not set"):
        await streamed("sonnet")


def test_one_vendors_key_does_not_follow_a_change_of_model():
    moved = default_registry().build("openai/m", {"api_key_env": "ANTHROPIC_API_KEY"})
    assert moved.settings.key_variable == "OPENAI_API_KEY"


async def test_an_endless_error_body_is_bounded():
    async def endless(request):
        await (response := web.StreamResponse(status=400)).prepare(request)
        while True:
            await response.write(b"x" * 10_000)
            await asyncio.sleep(0)

    app = web.Application()
    app.router.add_post("/api/chat", endless)
    async with serving(app) as url:
        assert "HTTP 400" in (await streamed("ollama/m", base_url=url))[-1].error


async def test_proxy_variables_are_followed(model, monkeypatch):
    for name in ("NO_PROXY", "no_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", model.url)
    model.will("ok")
    assert (await streamed("ollama/m", base_url="http://model.invalid"))[-1].content == "ok"
