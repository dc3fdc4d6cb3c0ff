"""A message can be in the room, and be answered, before the platform has confirmed it."""

import asyncio

import pytest

from cauce.core.channel import Press
from cauce.core.errors import RateLimited, Unreachable
from cauce.delivery import rate_limits
from cauce.gateway import approvals
from cauce.gateway.triggers.submissions import submitted
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.script import Call, Hold
from tests.support.tools import shell
from tests.support.triggers import fire
from tests.support.waiting import until


class Unconfirming(MemoryChannel):
    """Shows a message with that text, and confirms it only once its `hold` lets go.

    Until then the response is `slow`, or each one is `lost`. One that is `limited` is not shown
    until then either. The channel orders its messages.
    """

    def __init__(self, text, response, **settings):
        super().__init__(**settings)
        self.text, self.response, self.hold = text, response, Hold()

    def came_after(self, message, prompt_id):
        return int(message.id.removeprefix("in")) > int(prompt_id.removeprefix("out"))

    async def send(self, post):
        if self.text in post.text and self.response == "limited" and not self.hold.go.is_set():
            self.hold.reached.set()
            raise RateLimited(0.05)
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


def is_asking(gateway):
    return any(room.is_asking for room in gateway.rooms)


async def a_prompt_waits(gateway):
    await until(lambda: is_asking(gateway), 30)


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
        assert is_asking(gateway)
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
        assert is_asking(gateway)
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


async def test_a_prompt_that_is_confirmed_too_late_takes_no_answer(
    serving_in, model, work, monkeypatch
):
    """A second wait would find the prompt open, with nobody asking what was said below it."""

    async def run_out_once(event, seconds):
        if room.hold.go.is_set():
            await event.wait()
        room.hold.go.set()

    monkeypatch.setattr(approvals, "is_set_within", run_out_once)
    model.will(shell("", "touch a"))
    async with serving_in(room := Unconfirming("Run this command?", "slow")) as gateway:
        await room.say("go")
        await room.hold.reached.wait()
        await gateway.announce(submitted(HERE, "Shall I open an issue?", "script", "1"))
        await room.shows("Shall I open an issue?")
        await room.say("yes")
        await a_prompt_waits(gateway)
    assert not (work / "a").exists()


async def test_a_press_waits_for_no_other_prompt(serving_in, model, work, monkeypatch):
    monkeypatch.setattr(approvals, "_CONFIRMATION_SECS", 1000)
    model.will(shell("", "touch own")).will(shell("", "touch fired")).will("Done.")
    async with serving_in(room := Unconfirming("touch own", "slow"), ask_tools="bash") as gateway:
        await room.say("go")
        await room.hold.reached.wait()
        await fire(gateway)
        await a_prompt_waits(gateway)
        pressing = gateway.press(Press(HERE.room, "me", room.prompts[-1], "yes"))
        assert await asyncio.wait_for(pressing, 30)
        await until((work / "fired").exists)
        room.hold.go.set()


async def test_what_has_only_met_a_rate_limit_leaves_a_bare_yes_its_meaning(
    serving_in, model, work
):
    model.will(shell("", "touch a")).will("Done.")
    async with serving_in(room := Unconfirming("Shall I", "limited")) as gateway:
        await room.talk("go")
        await gateway.announce(submitted(HERE, "Shall I open an issue?", "script", "1"))
        await room.hold.reached.wait()
        await room.say("yes")
        assert not is_asking(gateway)
        room.hold.go.set()
        await until((work / "a").exists)


async def test_an_answer_that_is_delivered_after_a_restart_counts_as_written(
    serving_in, model, work
):
    model.will("Shall I explain?").will(shell("", "touch fired")).will("Well.")
    room = Unconfirming("Shall I", "limited", stream_mode="off")
    async with serving_in(room, ask_tools="bash"):
        await room.say("what is a monad?")
        await room.hold.reached.wait()
    async with serving_in(room, ask_tools="bash") as gateway:
        await fire(gateway)
        await a_prompt_waits(gateway)
        room.hold.go.set()
        await room.shows("Shall I explain?")
        await room.say("yes")
        assert is_asking(gateway)
        await room.shows("Well.")
    assert not (work / "fired").exists()
