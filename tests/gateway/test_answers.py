"""Only a clear answer counts, and only for a prompt that the person has seen."""

import asyncio
import time

import pytest

from cauce.core.events import ApprovalRequest
from cauce.gateway.answers import read_answer
from tests.support.memory_channel import MemoryChannel
from tests.support.tools import shell

REQUEST = ApprovalRequest("1", "bash", "Run?", "ls")


@pytest.mark.parametrize(
    ("text", "allowed", "reason"),
    [
        (" Yes! ", True, ""),
        ("/yes", True, ""),
        ("No.", False, ""),
        ("no, use a copy", False, "use a copy"),
        ("No - too risky", False, "too risky"),
        ("no\nuse a copy", False, "use a copy"),
        ("/deny too risky", False, "too risky"),
        ("!no, later", False, "later"),
    ],
)
def test_clear_answers(text, allowed, reason):
    answer = read_answer(REQUEST, text).answer
    assert (answer.allowed, answer.text.partition(". ")[2]) == (allowed, reason)


@pytest.mark.parametrize(
    "text", ["No problem, go ahead", "yes please", "yes, but not that", "ok?", "no-brainer"]
)
async def test_an_unclear_answer_decides_nothing_and_draws_a_hint(text, serving_in, model, work):
    model.will(shell("", "touch a")).will("Done.")
    async with serving_in(room := MemoryChannel()):
        await room.talk("go")
        hint = await room.talk(text)
        assert "decided nothing" in hint and "**yes**" in hint and not (work / "a").exists()
        assert await room.talk("yes") == "Done."
    assert (work / "a").exists() and len(model.seen) == 2


async def test_another_message_is_kept_for_later_with_a_hint(serving_in, model):
    model.will(shell("", "touch a")).will("Done.").will("Docs too.")
    async with serving_in(room := MemoryChannel()):
        await room.talk("go")
        assert "waits for an answer" in await room.talk("note it in the docs")
        assert await room.talk("yes") == "Docs too."


async def test_a_second_yes_does_not_approve_the_prompt_that_is_being_sent(serving_in, model, work):
    sending, go = asyncio.Event(), asyncio.Event()

    class Slow(MemoryChannel):
        async def ask(self, post, choices):
            if self.prompts:
                sending.set()
                await go.wait()
            return await super().ask(post, choices)

    model.will(shell("", "touch a"), shell("", "touch b"))
    async with serving_in(room := Slow(allow_from=["me", "you"])):
        await room.talk("go")
        await room.say("yes")
        await sending.wait()
        asyncio.get_running_loop().call_soon(go.set)
        await room.say("yes", sender="you")
        await room.shows("decided nothing")
    assert [path.name for path in work.iterdir()] == ["a"]


async def test_without_the_platforms_order_the_clock_decides(serving_in, model, work):
    model.will(shell("", "touch a")).will("Done.")
    async with serving_in(room := MemoryChannel()):
        await room.talk("go")
        assert "decided nothing" in await room.talk("ok", sent_at=time.time() - 20)
        assert await room.talk("ok", sent_at=int(time.time())) == "Done."


@pytest.mark.parametrize("is_dated", [False, True])
async def test_an_answer_counts_while_its_prompt_is_still_being_stored(
    is_dated, serving_in, model, work, storing_prompt
):
    model.will(shell("", "touch a")).will("Done.")
    async with serving_in(room := MemoryChannel()):
        await room.say("go")
        await storing_prompt.reached.wait()
        asyncio.get_running_loop().call_soon(storing_prompt.go.set)
        assert await room.talk("yes", sent_at=time.time() if is_dated else None) == "Done."
    assert (work / "a").exists()
