"""What a room is told of a full context, a usage limit, and a turn that says nothing."""

import re
import time
from functools import partial

import pytest

from tests.support.agents import agent_entry
from tests.support.claude import CLAUDE
from tests.support.memory_channel import MemoryChannel
from tests.support.model_server import KEY
from tests.support.script import Fail
from tests.support.tools import both_kinds, shell
from tests.support.waiting import until


def usage_limit(seconds):
    facts = {"status": "rejected", "reset": int(time.time() + seconds)}
    headers = {f"anthropic-ratelimit-unified-{name}": str(each) for name, each in facts.items()}
    return Fail(
        429, headers=headers | {"anthropic-ratelimit-unified-representative-claim": "five_hour"}
    )


@pytest.fixture
def subscribed(serving_in, monkeypatch):
    """Only a subscription has usage limits."""
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", KEY)
    monkeypatch.setattr("cauce.gateway.turn_commands.MARGIN_SECS", 0)
    return partial(serving_in, model="claude-code/sonnet", binary=CLAUDE, allowed_tools="bash")


async def test_a_turn_goes_on_when_the_limit_ends_also_after_a_restart(subscribed, model):
    room = MemoryChannel()
    async with subscribed(room):
        model.will(usage_limit(3 * 3600))
        await room.talk("fix the cart")
        assert re.search(r"usage limit. It ends on \w+ \d\d:\d\d .*, in [23] h", room.texts[0])
        assert "The turn goes on" in await room.tap("/continue")
        assert "goes on after a usage limit" in await room.talk("/status")
        assert "will not go on" in await room.talk("/stop")

        model.will(shell("claude-code", "echo one >>log")).will(usage_limit(3))
        await room.talk("/retry")
        assert "older receipt" in await room.tap("/continue", next(iter(room.buttons)))
        await room.talk("/continue")
        await room.talk("/continue")
        asked = len(model.seen)
    model.will("Fixed.")
    async with subscribed(room):
        await room.shows("Fixed.")
        await room.settled()
        assert "Nothing is running" in await room.talk("/stop")
    assert len(model.seen) == asked + 1 and "echo one" in model.seen[-1].history
    assert str(room.texts).count("The usage limit has ended") == 1


async def test_no_message_is_lost_to_the_limit_and_none_runs_once_the_talk_has_moved_on(
    subscribed, model
):
    async with subscribed(room := MemoryChannel()):
        assert "no turn to go on with" in await room.talk("/continue")
        model.will(usage_limit(3600)).will(usage_limit(1)).will("Fixed.")
        await room.talk("fix the cart")
        await room.talk("in Decimal")
        await room.talk("/continue")
        await room.shows("Fixed.")
        assert "fix the cart" in model.seen[-1].history and "in Decimal" in model.seen[-1].history

        model.will(usage_limit(2))
        await room.talk("and the tax")
        await room.talk("/continue")
        await room.talk("/new")
        await room.shows("has moved on, so nothing is run")
        await until(room.settled)
    assert len(model.seen) == 4


@pytest.mark.parametrize(
    ("name", "settings", "shown"),
    [
        ("claude-code", {}, "0% full, 18 of 1,000,000 tokens"),
        ("anthropic/claude-haiku-4-5", {}, "0% full, 18 of 200,000 tokens"),
        ("openai/m", {"context_tokens": 100}, "18% full, 18 of 100 tokens"),
        ("openai/m", {}, "18 tokens"),
    ],
)
async def test_status_shows_the_last_request_and_not_the_sum(
    serving_in, model, name, settings, shown
):
    model.will(shell(name, "true")).will("Done.")
    async with serving_in(room := MemoryChannel(), name, allowed_tools="bash", **settings):
        assert "Context" not in await room.talk("/status")
        await room.talk("go")
    async with serving_in(room, name, **settings):
        assert f"**Context:** {shown}\n" in await room.talk("/status")


@both_kinds
async def test_an_empty_answer_after_a_tool_is_called_so(name, serving_in, model):
    model.will("Looking.", shell(name, "true"))
    model.otherwise = lambda seen: []
    async with serving_in(room := MemoryChannel(), name, allowed_tools="bash"):
        assert (await room.talk("go")).endswith("The model gave an empty answer.")


async def test_compact_on_claude_code_says_how_it_went(serving_in, model):
    async with serving_in(room := MemoryChannel(), "claude-code"):
        assert "nothing to summarise" in await room.talk("/compact")
        model.will("Hello.")
        await room.talk("hello")
        assert "could not be summarised" in await room.talk("/compact")
        model.otherwise = lambda seen: ["A summary."]
        assert await room.talk("/compact") == "Earlier turns were summarised to make room."
        assert "**Context:**" in await room.talk("/status")


async def test_new_and_model_say_what_they_did(serving_in, model):
    model.will("Hello.")
    async with serving_in(room := MemoryChannel(), models="openai/big"):
        assert await room.talk("/new hello") == "Started a new conversation.\n\nHello."
        assert "`models: [" in await room.talk("/model opus")
        assert "now uses `openai/big`" in await room.talk("/model BIG")


@pytest.mark.parametrize("has_begun", [True, False])
async def test_words_after_continue_reach_the_model(subscribed, model, has_begun):
    async with subscribed(room := MemoryChannel()):
        if has_begun:
            model.will(shell("claude-code", "true"))
        model.will(usage_limit(2)).will("Fixed.")
        await room.talk("fix the cart")
        await room.talk("/continue but leave the tests alone")
        await room.shows("Fixed.")
    assert "leave the tests alone" in model.seen[-1].history


async def test_a_switch_of_agents_says_that_it_calls_the_wait_off(subscribed, model):
    room = MemoryChannel(agents=["main", "blog"])
    async with subscribed(room, others=[agent_entry("openai/m", "blog")]):
        model.will(usage_limit(3600))
        await room.talk("fix the cart")
        await room.talk("/continue")
        assert "will not go on" not in await room.talk("/agent main")
        assert "**main** will not go on" in await room.talk("/agent blog")
        assert "usage limit" not in await room.talk("/status")
