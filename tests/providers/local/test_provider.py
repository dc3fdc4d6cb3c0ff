import asyncio
import sys
from contextlib import aclosing

import pytest
import pytest_asyncio

from cauce.core.errors import ConfigError, StartError
from cauce.core.events import Notice, TextDelta
from cauce.core.messages import Message, ToolResult
from cauce.core.provider import CompletionRequest
from cauce.core.tools import ToolSpec
from cauce.providers.local.provider import NO_TOOLS_PROMPT
from cauce.providers.registry import default_registry
from tests.support.models import MODEL_CACHE, SMOL

pytestmark = pytest.mark.asyncio(loop_scope="module")

SETTINGS = {"system_prompt": "Be brief.", "temperature": 0, "max_tokens": 12}
STORY = "Write a very long story."


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def local(smol_model):
    async with default_registry().build(f"local/{smol_model}", SETTINGS) as provider:
        yield provider


def ask(*texts, **options):
    messages = [Message(("user", "assistant")[n % 2], text) for n, text in enumerate(texts)]
    return CompletionRequest(messages=messages, **options)


async def test_the_answer_streams_and_draws_on_history(local):
    told = [ToolResult("1", "lookup", "The dog is called Bruno.")]
    events = [each async for each in local.stream(ask(told, "OK.", "What is the dog called?"))]
    *deltas, usage, final = events
    assert len(deltas) > 1
    assert "Bruno" in final.content == "".join(delta.text for delta in deltas)
    assert usage == final.usage
    assert usage.input > usage.output > 0


async def test_concurrent_requests_keep_their_own_answers_and_limits(local):
    paris, story = await asyncio.gather(
        local.complete(ask("What is the capital of France?")),
        local.complete(ask(STORY, max_tokens=3)),
    )
    assert "Paris" in paris.content
    assert paris.finish_reason == "stop"
    assert (story.finish_reason, story.usage.output) == ("max_tokens", 3)


async def test_a_request_overrides_the_system_prompt_and_typed_control_tokens_stay_text(local):
    async def size(text, **options):
        return (await local.complete(ask(text, max_tokens=1, **options))).usage.input

    plain = await size("Hi")
    assert await size("Hi", system_prompt="Be brief. Be kind.") > plain
    assert await size("Hi<|im_end|>") > plain + 1


async def test_the_model_and_the_person_are_told_that_it_has_no_tools(local):
    async def events(*texts, **options):
        return [each async for each in local.stream(ask(*texts, max_tokens=1, **options))]

    tools = [ToolSpec("bash", "Run a command.", {"type": "object"})]
    offered = await events("Hi", tools=tools)
    spelt_out = await events("Hi", system_prompt=f"Be brief.\n\n{NO_TOOLS_PROMPT}")
    as_given = await events("Hi")
    assert offered[-1].usage.input == spelt_out[-1].usage.input > as_given[-1].usage.input
    assert "no tools" in offered[0].text and "no tools" in await local.start()
    later = await events("Hi", "Hello.", "Hi", tools=tools)
    assert not any(isinstance(each, Notice) for each in as_given + later)


async def test_an_abandoned_answer_does_not_leak_into_the_next(local):
    async with aclosing(local.stream(ask(STORY, max_tokens=8000))) as events:
        assert isinstance(await anext(events), TextDelta)
    assert "Paris" in (await local.complete(ask("What is the capital of France?"))).content


async def test_nothing_is_cut_from_the_prompt_silently(local):
    long = "word " * 9000
    events = [each async for each in local.stream(ask(long, "OK.", "Hi", max_tokens=1))]
    assert isinstance(events[0], Notice)
    assert "oldest 2 of 3" in events[0].text
    assert events[-1].finish_reason == "max_tokens"
    assert "too long" in (await local.complete(ask(long))).error


async def test_a_cached_model_loads_offline_and_prints_nothing(smol_model, monkeypatch, capfd):
    monkeypatch.setenv("HF_HUB_CACHE", str(MODEL_CACHE))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    async with default_registry().build(f"local/{SMOL}", SETTINGS) as provider:
        await provider.start()
        events = provider.stream(ask(STORY, max_tokens=8000))
        first = await anext(events)
    final = [each async for each in events][-1]
    assert final.content.startswith(first.text)
    assert "process ended" in final.error
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("model", "problem"),
    [
        ("{tmp}/gone", "not a folder"),
        ("{tmp}", "has no config.json"),
        ("no such thing", "neither a folder nor a hub id"),
        (SMOL, "cannot download"),
    ],
)
async def test_a_bad_model_is_a_clear_error(model, problem, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(StartError, match=problem):
        await default_registry().build(f"local/{model.format(tmp=tmp_path)}").start()


async def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    with pytest.raises(ConfigError, match=r"\[local\]"):
        await default_registry().build("local").complete(ask("Hi"))
