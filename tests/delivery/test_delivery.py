"""A turn's events into a room, on a simulated clock."""

import asyncio
import re
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cauce.core.errors import RateLimited
from cauce.core.events import Checklist, ChecklistItem, Final, Retract, TextDelta
from cauce.core.messages import PreExecutedToolCall, PreExecutedToolResult
from cauce.delivery.hook import guarded
from cauce.delivery.outbox import MAX_EDITS, Delivery
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.delivery.reply import Reply
from cauce.output.fences import open_fence
from cauce.output.policy import BLOCKED, OutputPolicy
from cauce.output.scanner import MASK, Scanner
from cauce.output.transcript import Page
from tests.support.clock import simulate
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.samples import leaks, secrets
from tests.support.script import pieces

SECRETS = secrets()
TOKEN, CORE = SECRETS["GitHub"]
TOOL = PreExecutedToolCall("1", "bash", {"command": "ls"})
RESULT = PreExecutedToolResult("1", "a.py")
CHECKLIST = Checklist([ChecklistItem("Look", "in_progress"), ChecklistItem(TOKEN)])
MODES = ["off", "partial", "multi_message"]


async def reply_with(limited, steps, hook=None, final=None):
    """A step is an event, a text, or seconds to wait."""
    reply = Reply(limited, OutputPolicy(Scanner(), hook and guarded(hook)), HERE)
    async with reply.live():
        for step in steps:
            if isinstance(step, int | float):
                await asyncio.sleep(step)
            else:
                reply.add(TextDelta(step) if isinstance(step, str) else step)
        reply.add(final or Final())
        await reply.seal()


def play(steps, hook=None, final=None, **options):
    channel = MemoryChannel(**{"draft_update_interval_ms": 1000} | options)

    async def main():
        await reply_with(RateLimitedChannel(channel), steps, hook, final)

    simulate(main())
    return channel


def show_across_a_crash(before, after, faults=()):
    """Write each page of `before` over the last, and then, in a new process, the page `after`."""
    channel, outbox = MemoryChannel(faults=faults), {}

    async def save(place, record):
        outbox[place] = record

    async def main():
        first = Delivery(RateLimitedChannel(channel), HERE, save)
        for page in before:
            with suppress(TimeoutError):
                await asyncio.wait_for(first.show([page]), 5)
        await Delivery(RateLimitedChannel(channel), HERE, save, list(outbox.values())).show([after])

    simulate(main())
    return channel


def slowly(text, pause=0.1):
    return [step for piece in pieces(text) for step in (piece, pause)]


@st.composite
def turns(draw):
    """Steps, and the numbered words that must be left standing."""
    steps, standing, count = [], [], iter(range(10_000))
    fillers = [
        " ",
        " ",
        "\n",
        "\n\n",
        "\n```py\n",
        "\n```\n",
        " **",
        " 👩‍👩‍👧 ",
        " 日本語 ",
        "\n- ",
    ]
    for _ in range(draw(st.integers(1, 4))):
        for withdrawn in draw(st.lists(st.booleans(), min_size=1, max_size=3)):
            text = ""
            for kind in draw(st.lists(st.sampled_from([*fillers * 6, *SECRETS]), max_size=25)):
                word = f"w{next(count)}w"
                text += f" {word} {SECRETS[kind][0]} " if kind in SECRETS else f" {word}{kind}"
                standing += [] if withdrawn else [word]
            pause = draw(st.sampled_from([0, 0.01, 0.4]))
            steps += [s for p in pieces(text, draw(st.integers(1, 40))) for s in (p, pause)]
            steps += [Retract(len(text))] * withdrawn
        last_call = len(steps)
        steps += [TOOL, draw(st.sampled_from([0, 6]))]
        steps += draw(st.lists(st.sampled_from([TOOL, RESULT, CHECKLIST, 2]), max_size=4))
    return steps[:last_call], standing


@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=70)
@given(
    turn=turns(),
    faults=st.lists(
        st.sampled_from([None, "limit", "down", "lost", "markup", "deleted"]), max_size=30
    ),
    limit=st.sampled_from([120, 500]),
    unit=st.sampled_from(["paragraph", "narration"]),
    hooked=st.booleans(),
)
def test_the_answer_stands_once_and_no_frame_leaks(mode, turn, faults, limit, unit, hooked):
    async def same(text, context):
        return text

    steps, standing = turn
    channel = play(
        steps, same if hooked else None, stream_mode=mode, faults=faults, limit=limit, unit=unit
    )
    words = re.findall(r"w\d+w", " ".join(channel.texts))
    assert words == standing or ("deleted" in faults and sorted(words) == sorted(standing))
    shown = "\n".join({frame.text for frame in channel.frames})
    assert not any(leaks(core, shown, 7) for _, core in SECRETS.values())
    assert not any(open_fence(frame.text) for frame in channel.frames)


def test_first_words_go_at_once_and_edits_keep_the_interval():
    *drafts, last = play(slowly("one two three four five six " * 8)).frames
    assert (drafts[0].at, drafts[0].text) == (1000, "one") and len(drafts) > 3
    assert all(b.at - a.at >= 1 - 1e-6 and b.text != a.text for a, b in pairwise(drafts))
    assert {frame.id for frame in drafts} == {last.id}


def test_the_text_after_a_refused_draft_is_not_taken_for_its_repeat():
    channel = play(["It begins ", 1, "and ends."], faults=["lost", "refused"])
    assert channel.texts[-1] == "It begins and ends."


def test_a_draft_that_may_have_arrived_is_not_skipped_after_its_markup_is_refused():
    channel = play(["It begins ", 1, "and ends."], faults=["lost", "markup", "limit"])
    assert channel.texts == ["It begins and ends."]


def test_an_answer_that_equals_its_refused_draft_stands_once():
    assert play(["Short.\n", 2], faults=["lost", "refused"]).texts == ["Short."]


def test_a_refusal_is_remembered_after_a_crash():
    channel = show_across_a_crash([Page("Old.")], Page("New."), ["lost", "refused"])
    assert channel.texts[-1] == "New."


def test_a_draft_sent_after_a_refusal_is_found_again_after_a_crash():
    drafts = [Page("It", complete=False), Page("It begins", complete=False)]
    channel = show_across_a_crash(drafts, Page("It ends."), ["refused", "taken, then hang"])
    assert channel.texts == ["It ends."]


def test_a_complete_page_that_became_a_draft_again_is_restored_after_a_crash():
    channel = show_across_a_crash([Page("Right."), Page("Wrong", complete=False)], Page("Right."))
    assert channel.texts == ["Right."]


def test_a_tool_status_stands_below_the_narration():
    channel = play(["Let me look.", TOOL, 2, RESULT, "Found it."])
    assert [frame.text for frame in channel.frames] == [
        "Let me look.\n\n🔧 bash `ls`",
        "Let me look.\n\n🔧 bash `ls`\n\nFound it.",
    ]


def test_paragraphs_are_paced_and_a_code_block_is_never_split():
    text = "One.\n\n```\na\n\nb\n```\n\nThree."
    channel = play([text], stream_mode="multi_message", multi_message_delay_ms=700)
    assert channel.texts == ["One.", "```\na\n\nb\n```", "Three."]
    assert all(b.at - a.at == pytest.approx(0.7) for a, b in pairwise(channel.frames))


def test_a_narration_is_sent_when_its_model_turn_ends():
    steps = ["One.\n\nTwo.", 1, TOOL, RESULT, 9, "Three."]
    frames = play(steps, stream_mode="multi_message", unit="narration").frames
    assert [(f.at - 1000, f.text) for f in frames] == [
        (1, "One.\n\nTwo."),
        (1, "🔧 bash `ls`"),
        (10, "Three."),
    ]


def test_reasoning_is_hidden_unless_asked_for():
    steps = [TextDelta(reasoning=f"Hm\n{TOKEN}"), "So.", 1, Retract(3, 3 + len(TOKEN))]
    steps += [TextDelta(reasoning="Again\nthen"), "Yes."]
    assert play(steps).texts == ["Yes."]
    channel = play(steps, show_reasoning=True)
    assert channel.texts == ["> Again\n> then\n\nYes."] and MASK in channel.frames[0].text


def test_a_long_turn_ends_with_a_message_that_notifies():
    assert play(["Working on ", 31, "it."]).texts == ["Working on it.", "✅ Finished after 31 s."]
    assert play([31, "Done."], stream_mode="off").texts == ["Done."]


def test_edits_per_message_are_capped():
    channel = play(slowly("abc " * 400, pause=1))
    ids = [frame.id for frame in channel.frames]
    assert max(map(ids.count, set(ids))) <= MAX_EDITS + 1
    assert " ".join(channel.texts).count("abc") == 400


def test_no_grapheme_is_cut():
    family = "👩‍👩‍👧"
    assert {text.replace(family, "") for text in play([family * 50], limit=100).texts} == {""}


def test_a_turn_cut_short_drops_half_a_token():
    channel = play([f"It is {TOKEN[:20]}"], final=Final(finish_reason="cancelled"))
    assert channel.texts == ["It is \n\n⏹ Stopped."]


def test_conversations_share_a_wait_and_answers_are_not_starved():
    """Synapse's default: ten at once, then one in five seconds."""

    class Bucket(MemoryChannel):
        tokens, filled = 10, 1000

        async def _write(self, message_id, post, new):
            now = self._not_waiting()
            self.tokens, self.filled = min(self.tokens + (now - self.filled) / 5, 10), now
            if self.tokens < 1 - 1e-6:
                self._resume_at = now + (1 - self.tokens) * 5
                raise RateLimited(self._resume_at - now)
            self.tokens -= 1
            return await super()._write(message_id, post, new)

    channel = Bucket(draft_update_interval_ms=1500)

    async def main():
        limited = RateLimitedChannel(channel)
        await asyncio.gather(*(reply_with(limited, slowly("abc " * 250)) for _ in range(2)))

    simulate(main())
    assert [text.count("abc") for text in channel.texts] == [250, 250]
    assert channel.frames[-1].at - 1025 <= 10


@pytest.mark.parametrize(
    ("options", "units"),
    [
        ({"stream_mode": "partial"}, ["One.", "Two.", "Three."]),
        ({"stream_mode": "multi_message"}, ["One.", "Two.", "Three."]),
        ({"stream_mode": "multi_message", "unit": "narration"}, ["One.\n\nTwo.", "Three."]),
        ({"stream_mode": "off"}, ["One.\n\nTwo.\n\n🔧 bash `ls`\n\nThree."]),
    ],
)
def test_the_hook_sees_each_unit_once(options, units):
    seen = []

    async def shout(text, context):
        seen.extend([text] * (context.kind == "answer"))
        return text.upper()

    steps = [*slowly("One.\n\nTwo. Oops", 2), Retract(5), TOOL, RESULT, *slowly("Three.", 2)]
    channel = play(steps, shout, **options)
    assert seen == units and all(frame.text == frame.text.upper() for frame in channel.frames)


def test_a_hook_may_cancel_and_one_that_fails_blocks_visibly():
    async def hook(text, context):
        if text == "hang":
            await asyncio.sleep(3600)
        return {"cancel": None, "keep": text, "number": 7}[text]

    channel = play(["cancel\n\nraise\n\nkeep\n\nhang\n\nnumber"], hook, stream_mode="multi_message")
    assert channel.texts == [BLOCKED, "keep", BLOCKED, BLOCKED]


def test_a_secret_that_the_hook_spreads_over_two_narrations_is_caught():
    async def hook(text, context):
        return {"one": f"See {TOKEN[:3]}", "two": f"{TOKEN[3:]} there"}.get(text, text)

    channel = play(
        ["one", TOOL, RESULT, 5, "two"], hook, stream_mode="multi_message", unit="narration"
    )
    assert channel.texts[-1] == f"{MASK} there"
