"""The agent's checklist in a room: one copy, kept up to date."""

import pytest

from cauce.core.events import CHECKLIST_TOOL, ApprovalRequest, Checklist, Final
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.delivery.reply import Reply
from cauce.output.html import render_html
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import Scanner
from tests.support.clock import simulate
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.progress import (
    Printing,
    ask,
    call,
    checklist,
    feed,
    messages_sent,
    play,
    ran,
    result,
)
from tests.support.samples import leaks, secrets

TOKEN, CORE = secrets()["GitHub"]
BEGUN = "📋 **0 of 2 done**\n▶️ Read\n⬜ Fix"
HALF = "📋 **1 of 2 done**\n☑️ Read\n▶️ Fix"
DONE = "📋 **2 of 2 done**\n☑️ Read\n☑️ Fix"


def update(done):
    return [ran("todo", CHECKLIST_TOOL), checklist(done, "Read", "Fix"), 1]


def copies(room):
    return [text[text.index("📋") :] for text in room.texts if "📋" in text]


@pytest.mark.parametrize("mode", ["partial", "multi_message"])
def test_alone_it_shows_at_once_and_is_edited_in_place(mode):
    room = play([update(0), update(1), update(2)], mode)
    assert [frame.text for frame in room.frames] == [BEGUN, HALF, DONE]
    assert messages_sent(room) == 1 and room.frames[0].at < 1002


def test_it_stands_below_the_draft_and_its_calls_only_part_paragraphs():
    room = play(["A plan.", update(0), "First.", ran("a"), update(1), ran("b"), update(2), "End."])
    assert room.texts == [f"A plan.\n\nFirst.\n\n🔧 Bash `a`\n🔧 Bash `b`\n\nEnd.\n\n{DONE}"]
    assert f"A plan.\n\nFirst.\n\n🔧 Bash `a`\n\n{HALF}" in [frame.text for frame in room.frames]


def test_between_paragraphs_it_keeps_its_own_message():
    room = play(["One.", update(0), "Two.", ran("a"), update(2), "End."], "multi_message")
    assert room.texts == ["One.", DONE, "Two.", "🔧 Bash `a`", "End."] and messages_sent(room) == 5


def test_with_streaming_off_it_comes_once_with_the_answer():
    [frame] = play([update(0), update(1), "End."], "off").frames
    assert frame.text == f"End.\n\n{HALF}"


@pytest.mark.parametrize("mode", ["off", "partial", "multi_message"])
def test_across_prompts_there_is_one_copy_and_no_more_messages(mode):
    steps = [update(0)]
    for done, command in enumerate("ab", 1):
        steps += [call(command), 1, ask(command), result(command), update(done)]
    room = play([*steps, "End."], mode)
    assert room.texts[0] == DONE and copies(room) == [DONE] and messages_sent(room) == 4


def test_it_moves_down_with_an_answer_that_outgrows_its_message():
    room = play([update(0), *[["word " * 10, 0.5]] * 20, update(1)], limit=300)
    assert copies(room) == [HALF] and room.texts[-1].endswith(HALF)
    assert " ".join(room.texts).count("word") == 200


def test_where_text_is_printed_for_good_it_is_printed_once_at_the_end():
    room = play(["One.", update(0), call("a"), ask("a"), result("a"), update(1)], kind=Printing)
    assert room.texts[0] == "One." and copies(room) == [HALF]
    [asked, answered] = [frame.at for frame in room.frames if "Run?" in frame.text]
    assert not [frame for frame in room.frames if asked < frame.at < answered]


def test_a_long_list_shows_the_items_around_the_current_one():
    [text] = play([checklist(500, *(f"n{n} " + "long " * 100 for n in range(1000)))]).texts
    assert text.startswith("📋 **500 of 1,000 done**\n☑️ n498 ") and "▶️ n500 " in text
    assert text.endswith("… and 990 more") and len(text) < 1000


def test_one_that_outgrows_its_complete_page_is_shortened_there():
    grown = checklist(1, *(f"Item {n} " + "long " * 12 for n in range(10)))
    room = play(["One.", update(0), call("a"), ask("a"), result("a"), grown], limit=400)
    assert copies(room) == ["📋 **1 of 10 done**\n▶️ Item 1" + " long" * 12]


def test_an_empty_list_shows_only_in_place_of_another():
    assert play([Checklist([]), "End."]).texts == ["End."]
    assert play([update(0), Checklist([])]).texts == ["📋 The checklist is empty."]


def test_items_stay_text_and_are_masked_before_they_are_shortened():
    hostile = "**b** [l](https://example.invalid) <i>\n```\n# h"
    [text] = play([checklist(0, hostile, f"{'x' * 55} {TOKEN}")]).texts
    assert not leaks(CORE, text, 7) and len(text.splitlines()) == 3
    assert "**b** [l](https://example.invalid) &lt;i&gt; ``` # h" in render_html(text)


@pytest.mark.parametrize("mode", ["off", "partial"])
def test_the_hook_sees_each_item_once_and_may_cancel_it(mode):
    seen = []

    async def hook(text, context):
        seen.append((context.kind, text))
        return None if text == "Read" else text

    room = play([update(0), update(1), update(2)], mode, hook)
    assert seen == [("tool", "Read"), ("tool", "Fix")]
    assert room.texts == ["📋 **2 of 2 done**\n☑️ Fix\n… and 1 more"]


def test_a_turn_that_is_rejoined_after_a_restart_keeps_its_one_copy():
    room, outbox = MemoryChannel(), {}

    async def save(place, record):
        outbox[place] = record

    def new_reply():
        policy = OutputPolicy(Scanner())
        return Reply(RateLimitedChannel(room), policy, HERE, save, list(outbox.values()))

    async def main():
        first = new_reply()
        await feed(first, [update(0)])
        await first.ask(ApprovalRequest("1", "Bash", "Run?", "a", seq=9))
        second = new_reply()
        await second.keep_stored("Closed.", everything=False)
        async with second.live():
            await feed(second, [update(2), Final()])
            await second.seal()

    simulate(main())
    assert copies(room) == [DONE]
