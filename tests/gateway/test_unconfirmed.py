"""A message can be in the room, and be answered, before the platform has confirmed it."""

import asyncio

import pytest

from cauce.core.channel import Press
from cauce.core.errors import Unreachable
from cauce.delivery import rate_limits
from cauce.gateway.triggers.submissions import submitted
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.script import Call, Hold
from tests.support.tools import shell
from tests.support.triggers import fire
from tests.support.waiting import until


class Unconfirming(MemoryChannel):
    """Shows a message with that text, and confirms it only once its `hold` lets go.

    Until then the response is `slow`, or each one is `lost`. It orders its messages.
    """

    def __init__(self, text, response, **settings):
        super().__init__(**settings)
        self.text, self.response, self.hold = text, response, Hold()

    def came_after(self, message, prompt_id):
        return int(message.id.removeprefix("in")) > int(prompt_id.removeprefix("out"))

    async def send(self, post):
        message_id = await super().send(post)
        if self.text in post.text:
            self.hold.reached.set()
            if self.response == "lost" and not self.hold.go.is_set():
                raise Unreachable("the response was lost")
            await self.hold.go.wait()
        return message_id


@pytest.fixture(params=["slow", "lost"])
def response(request, monkeypatch):
    monkeypatch.setattr(rate_limits, "LONGEST_RETRY_SECS", 0.05)
    return request.param


async def a_prompt_waits(gateway):
    await until(lambda: any(room.is_asking for room in gateway.rooms))


@pytest.mark.parametrize("how", ["typed", "pressed"])
async def test_an_answer_to_an_unconfirmed_prompt_counts(how, response, serving_in, model, work):
    model.will(shell("", "touch a")).will("Done.")
    async with serving_in(room := Unconfirming("Run this command?", response)) as gateway:
        await room.say("go")
        await room.hold.reached.wait()
        asyncio.get_running_loop().call_soon(room.hold.go.set)
        if how == "typed":
            await room.say("yes")
        else:
            assert await gateway.press(Press(HERE.room, "me", list(room.messages)[-1], "yes"))
        await room.shows("Done.")
    assert (work / "a").exists()


async def test_what_is_said_below_an_unconfirmed_prompt_makes_a_bare_yes_ambiguous(
    response, serving_in, model, work
):
    model.will(shell("", "touch a")).will("Done.")
    async with serving_in(room := Unconfirming("Run this command?", response)) as gateway:
        await room.say("go")
        await room.hold.reached.wait()
        await gateway.announce(submitted(HERE, "Shall I open an issue?", "script", "1"))
        await room.shows("Shall I open an issue?")
        room.hold.go.set()
        await a_prompt_waits(gateway)
        await room.say("yes")
        assert any(each.is_asking for each in gateway.rooms)
        await room.shows("That could be meant for several things")
    assert not (work / "a").exists()


async def test_a_yes_to_an_unconfirmed_question_allows_nothing_of_a_firing(
    response, serving_in, model, work
):
    model.will(Call("bash", {"command": "touch fired"})).will("Shall I explain?").will("Well.")
    async with serving_in(room := Unconfirming("Shall I", response), ask_tools="bash") as gateway:
        await fire(gateway)
        await a_prompt_waits(gateway)
        await room.say("what is a monad?")
        await room.hold.reached.wait()
        await room.say("yes")
        assert any(each.is_asking for each in gateway.rooms)
        room.hold.go.set()
        await room.shows("Well.")
    assert not (work / "fired").exists()


async def test_a_prompts_own_reminder_leaves_a_bare_yes_its_meaning(
    response, serving_in, model, work
):
    model.will(shell("", "touch a")).will("Done.")
    room = Unconfirming("Still waiting", response, approval_timeout_secs=1)
    async with serving_in(room):
        await room.say("go")
        await room.hold.reached.wait()
        await room.say("yes")
        room.hold.go.set()
        await room.shows("Done.")
    assert (work / "a").exists()
