"""What every provider promises."""

import asyncio
from contextlib import aclosing

import pytest

from cauce import (
    CompletionRequest,
    CompletionResult,
    ConfigError,
    Final,
    ImagePart,
    Message,
    Provider,
    TextDelta,
    TextPart,
    ToolCall,
    ToolResult,
    ToolSpec,
    default_registry,
)
from tests.support.agent_clis import ACP, CLIS, CODEX
from tests.support.agents import APIS
from tests.support.claude import CLAUDE
from tests.support.samples import png
from tests.support.script import Fail, Hold, RanOut
from tests.support.sessions import only, shown
from tests.support.tools import own

SCRIPTED = [(m, {"stream": s}) for m in APIS for s in (True, False)]
SCRIPTED.append(("claude-code", {"binary": CLAUDE, "env": {"CLAUDE_CODE_MAX_RETRIES": 0}}))
SCRIPTED += [(CODEX, {}), *((name, {"accept_no_sandbox": True}) for name in ACP)]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("get_weather", "The weather in a city.", CITY)


def named(value):
    return value[0] + "-whole" * (value[1].get("stream") is False)


def ask(text="What is the capital of France?", **more):
    return CompletionRequest(messages=[Message("user", text)], **more)


@pytest.fixture(params=SCRIPTED, ids=named)
async def scripted(request, isolated):
    name, config = request.param
    if name in CLIS:
        isolated(name)
    async with default_registry().build(name, config) as provider:
        provider.name = name
        yield provider


@pytest.fixture(params=[*SCRIPTED, ("local", {"temperature": 0, "max_tokens": 12})], ids=named)
async def provider(request, isolated):
    name, config = request.param
    if name in CLIS:
        isolated(name)
    if name == "local":
        name = f"local/{request.getfixturevalue('smol_model')}"
    async with default_registry().build(name, config) as built:
        yield built


async def test_streams_completes_and_can_be_abandoned(provider, model):
    model.otherwise = lambda seen: ["The capital is Paris, señor. 🗼"]
    events = [event async for event in provider.stream(ask())]
    [final] = only(Final, events)
    assert final is events[-1] and "Paris" in final.content and final.content == shown(events)
    assert (len(only(TextDelta, events)) > 1) == provider.supports_streaming
    assert final.usage.input > 0 and final.usage.output > 0

    model.will("The", *[Hold()] * provider.supports_streaming)
    async with aclosing(provider.stream(ask())) as abandoned:
        await anext(abandoned)
    model.script.clear()
    result = await provider.complete(ask())
    assert (result.content, result.finish_reason) == (final.content, final.finish_reason)
    await provider.close()


async def test_a_tool_round_trip(scripted, model):
    model.will("Checking.", own(scripted.name, "get_weather", city="Lima")).will("Mild.")
    first = await scripted.complete(request := ask(tools=[WEATHER]))
    [call] = first.tool_calls
    assert (first.finish_reason, first.content) == ("tool_calls", "Checking.")
    assert (call.name, call.arguments) == ("get_weather", {"city": "Lima"})
    answer = Message("user", [ToolResult(call.id, call.name, "18 degrees")])
    history = [*request.messages, *first.messages, answer]
    events = [
        e async for e in scripted.stream(CompletionRequest(messages=history, tools=[WEATHER]))
    ]
    assert shown(events) == "Mild." and not only(ToolCall, events)
    assert "18 degrees" in model.seen[-1].history


@pytest.mark.parametrize(("text", "failed"), [("", False), ("No map.", True)])
async def test_the_image_of_a_tool_result_reaches_the_model(scripted, model, text, failed):
    call = ToolCall("call_0", "get_weather", {"city": "Lima"})
    result = ToolResult(call.id, call.name, text, failed, images=(ImagePart("image/png", png()),))
    messages = [Message("user", "Lima?"), Message("assistant", [call]), Message("user", [result])]
    for tools in ([WEATHER], []):
        model.will("ok")
        await scripted.complete(CompletionRequest(messages=messages, tools=tools))
        assert model.seen[-1].history.count("iVBOR") == 1


async def test_the_system_prompt_history_and_images_reach_the_model(scripted, model):
    look = Message("user", [ImagePart("image/png", png()), TextPart("third")])
    messages = [Message("user", "first"), Message("assistant", "second"), look]
    model.will("ok")
    await scripted.complete(CompletionRequest(messages=messages, system_prompt="Be terse."))
    assert all(t in model.seen[0].text for t in ("Be terse.", "first", "second", "third", "iVBOR"))


async def test_a_failure_is_a_result_and_no_answer(scripted, model):
    model.otherwise = lambda seen: [Fail(500, headers={"retry-after-ms": "1"})]
    result = await scripted.complete(ask())
    assert (result.finish_reason, result.content, result.fault) == ("error", "", "down")
    assert "Try again" in result.error


# An ACP agent does not report it. In a sandbox the proxy does, as its own tests show.
@pytest.mark.parametrize("scripted", SCRIPTED[: -len(ACP)], ids=named, indirect=True)
async def test_the_token_limit_is_reported(scripted, model):
    model.otherwise = lambda seen: ["Cut", RanOut()]
    assert (await scripted.complete(ask(max_tokens=5))).finish_reason == "max_tokens"


async def test_cancelling_leaves_it_usable(scripted, model):
    model.will(hold := Hold()).will("ok")
    task = asyncio.create_task(scripted.complete(ask()))
    await hold.reached.wait()
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    assert (await scripted.complete(ask())).content == "ok"


class Plain(Provider):
    def __init__(self, spec):
        self.model = spec.model

    async def complete(self, request):
        return CompletionResult(f"from {self.model}")


async def test_a_provider_from_an_entry_point_needs_only_complete(tmp_path, monkeypatch, talk_to):
    (info := tmp_path / "site/plain-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: plain\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[cauce.providers]\nplain = {__name__}:Plain\n")
    monkeypatch.syspath_prepend(info.parent)
    talk = await talk_to("plain/x")
    assert (await talk.say("hi")).content == shown(talk.events) == "from x"


def test_an_unknown_model_lists_the_known_ones():
    with pytest.raises(ConfigError, match=r"claude-code.*ollama.*sonnet"):
        default_registry().build("gpt")
