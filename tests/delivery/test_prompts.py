"""A prompt stands for its tool's line, and notifies once."""

import asyncio
import re
from contextlib import suppress

import pytest

from cauce.core.channel import Choice
from cauce.core.events import ApprovalRequest
from cauce.core.grants import Grant
from cauce.core.requests import PLAN
from cauce.delivery.outbox import Delivery
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.output.markdown import parse
from cauce.output.policy import Withheld
from cauce.output.prompts import approval_text, how_to_answer
from cauce.output.transcript import Page
from tests.support.clock import simulate
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.progress import (
    ALLOWED,
    DENIED,
    FOLDER,
    Ask,
    Printing,
    ask,
    call,
    messages_sent,
    play,
    result,
)
from tests.support.samples import leaks, secrets

TOKEN, CORE = secrets()["GitHub"]
HOW = "Answer **yes** to carry it out, or write your comments to send it back."
PROMPT = Page("Run this command?", choices=(Choice("yes", "Yes"),))
every_mode = pytest.mark.parametrize("mode", ["off", "partial", "multi_message"])


def plan(text):
    return ApprovalRequest("1", PLAN, "Carry out this plan?", text)


@every_mode
def test_approvals_in_a_row_make_a_message_each(mode):
    steps = [[call(name), 3, ask(name), 20, result(name), 1] for name in "abc"]
    room = play(steps, mode)
    assert messages_sent(room) == len(room.prompts) == 3


@every_mode
def test_so_do_calls_that_were_made_together(mode):
    steps = [[2, ask(name), 20, result(name)] for name in "abc"]
    room = play([call("a"), call("b"), call("c"), *steps], mode)
    assert messages_sent(room) == len(room.prompts) == 3


@every_mode
def test_the_line_gives_way_to_a_prompt_however_late(mode):
    steps = ["Look.", call("a"), 9, ask("a"), result("a"), call("b"), 9, ask("b"), result("b")]
    room = play(steps, mode)
    assert room.texts[0] == "Look." and list(room.messages)[1:] == room.prompts


def test_a_request_may_overtake_its_call():
    assert messages_sent(play([ask("a"), call("a"), 9, result("a")])) == 1


@every_mode
@pytest.mark.parametrize(
    ("outcome", "ending", "note"),
    [
        (ALLOWED, result("a"), ""),
        (ALLOWED, result("a", is_error=True), "\n\n❌ It failed."),
        (ALLOWED, result("a", is_error=True, denied=True), "\n\n🚫 It was refused after all"),
        (ALLOWED, 0, "\n\n❔ The turn ended before its result."),
        (DENIED, result("a", is_error=True, denied=True), ""),
    ],
)
def test_the_prompt_tells_what_came_of_its_call(mode, outcome, ending, note):
    room = play([call("a"), ask("a", outcome), 1, ending], mode)
    after = room.texts[0].partition(outcome)[2]
    assert messages_sent(room) == 1 and after.startswith(note) and bool(after) == bool(note)


def test_it_does_so_too_if_the_hook_hides_tool_lines():
    async def hook(text, context):
        return None if text.startswith("🔧") else text

    [text] = play([call("a"), ask("a"), result("a", is_error=True)], hook=hook).texts
    assert text.endswith("It failed.")


def test_where_a_prompt_cannot_be_changed_a_failure_gets_a_line():
    room = play([call("a"), ask("a"), 1, result("a", is_error=True)], kind=Printing)
    assert room.texts[1:] == ["❌ Bash `a` (failed)"] and room.texts[0].endswith(ALLOWED)


def test_a_prompt_shows_the_true_command():
    command = f"cd {FOLDER} && rm {FOLDER}/a"
    assert command in play([call(command), ask(command), result(command)]).texts[0]


@pytest.mark.parametrize(
    ("grants", "lasting", "answers"),
    [
        ([], False, "**yes**"),
        ([Grant("prefix", "make")], False, "**yes**, **always** (for this conversation: `make …`)"),
        (
            [Grant("line", "rm a")],
            True,
            "**yes**, **always** (for this conversation: exactly this command), "
            "**forever** (the same, for this agent from now on)",
        ),
    ],
)
def test_a_prompt_names_each_answer_and_what_it_covers(grants, lasting, answers):
    request = ApprovalRequest("1", "Bash", "Run?", "make", "sh", grants, lasting=lasting)
    last_line = approval_text(request, None).splitlines()[-1]
    assert last_line == f"Answer {answers} or **no**. To say why not: `no, REASON`."


def test_a_plan_is_a_masked_quotation_with_its_own_buttons():
    class Buttons(MemoryChannel):
        async def ask(self, post, choices):
            self.labels = [(choice.key, choice.label) for choice in choices]
            return await super().ask(post, choices)

    room = play([Ask(plan(f"# Plan\n\n1. Use {TOKEN}\rFree"))], kind=Buttons)
    assert room.frames[0].text == (
        f"**Carry out this plan?**\n\n> # Plan\n>\n> 1. Use [redacted]\n> Free\n\n{HOW}"
    )
    assert room.labels == [("yes", "Approve"), ("no", "Send back")]
    assert how_to_answer(plan("")) == HOW and not leaks(CORE, room.texts[0], 7)


@pytest.mark.parametrize("shape", ["w{}w ", "w{}w\n\n", "```\nw{}w\n", "w{}w\n```\n\n"])
def test_no_page_of_a_long_plan_has_words_outside_the_quotation(shape):
    room = play([Ask(plan("".join(map(shape.format, range(300)))))], limit=500)
    assert re.findall(r"w(\d+)w", "".join(room.texts)) == [str(n) for n in range(300)]
    assert len(room.prompts) == 1 and room.texts[-1].endswith(f"{HOW}\n\n{ALLOWED}")
    for text in room.texts:
        depth = 0
        for token in parse(text):
            depth += token.nesting if token.tag == "blockquote" else 0
            assert depth or not re.search(r"w\d", token.content)


@pytest.mark.parametrize("text", ["Forbidden", "long " * 30_000], ids=["hook", "length"])
def test_a_plan_can_be_withheld_like_any_prompt(text):
    async def hook(text, context):
        return None if context.kind == "approval" and "Forbidden" in text else text

    with pytest.raises(ExceptionGroup) as raised:
        play([Ask(plan(text))], hook=hook)
    assert raised.group_contains(Withheld)


def test_a_prompt_that_is_found_again_after_a_crash_holds_up_no_message():
    room, outbox = MemoryChannel(faults=["taken, then hang"]), {}

    async def save(place, record):
        outbox[place] = record

    async def main():
        with suppress(TimeoutError):
            await asyncio.wait_for(Delivery(RateLimitedChannel(room), HERE, save).show([PROMPT]), 5)
        second = Delivery(RateLimitedChannel(room), HERE, save, list(outbox.values()))
        await second.show([Page("Closed.")])
        assert not second.is_asking

    simulate(main())
    assert room.texts == ["Closed."]


@pytest.mark.parametrize(
    ("faults", "may_be_there"), [(["limit"], False), (["lost", "limit"], True)]
)
def test_a_prompt_that_meets_a_limit_may_be_there_from_an_earlier_try(faults, may_be_there):
    async def main():
        delivery = Delivery(RateLimitedChannel(MemoryChannel(faults=faults)), HERE)
        showing = asyncio.create_task(delivery.show([PROMPT]))
        await asyncio.sleep(2)
        assert delivery.is_asking is may_be_there
        await showing

    simulate(main())
