"""Runs of tool calls in a room: folded, marked, and as they happen."""

import re
from itertools import pairwise

import pytest

from cauce.core.events import CHECKLIST_TOOL, Final, Notice, Retract
from cauce.delivery.outbox import MAX_EDITS
from cauce.delivery.reply import PROMPT_MAY_FOLLOW_SECS
from tests.support.memory_channel import MemoryChannel
from tests.support.progress import FOLDER, call, messages_sent, play, ran, result

every_mode = pytest.mark.parametrize("mode", ["off", "partial", "multi_message"])


@every_mode
def test_a_run_is_two_lines_that_keep_what_went_wrong(mode):
    steps = ["Look.", *[ran(f"f{n}", "Read") for n in range(5)], ran("make", is_error=True)]
    steps += [ran("rm x", is_error=True, denied=True), ran("ls"), "Done."]
    assert "\n\n".join(play(steps, mode).texts) == (
        "Look.\n\n"
        "🔧 8 steps (5 Read, 3 Bash) · ❌ 1 failed: Bash `make` · 🚫 1 denied: Bash `rm x`\n"
        "🔧 Bash `ls`\n\n"
        "Done."
    )


@every_mode
def test_two_calls_keep_their_lines_and_narration_parts_runs(mode):
    steps = [ran("a"), ran("b", is_error=True), "Again.", ran("c", is_error=True, denied=True)]
    assert "\n\n".join(play(steps, mode).texts) == (
        "🔧 Bash `a`\n❌ Bash `b` (failed)\n\nAgain.\n\n🚫 Bash `c` (denied)"
    )


@pytest.mark.parametrize("mode", ["partial", "multi_message"])
def test_a_run_grows_in_one_message_at_the_channels_cadence(mode):
    steps = [[call(f"c{n}"), 0.1, result(f"c{n}")] for n in range(50)]
    room = play([*steps, call("slow"), 3, result("slow")], mode, draft_update_interval_ms=1000)
    assert messages_sent(room) == 1
    assert room.frames[-1].text == "🔧 51 steps (51 Bash)\n🔧 Bash `slow`"
    assert room.frames[-1].at < 1007  # While it ran.
    assert all(b.at - a.at >= 1 - 1e-6 for a, b in pairwise(room.frames))


def test_a_very_long_run_goes_on_in_another_message():
    room = play([ran(f"c{n}") for n in range(MAX_EDITS + 20)])
    counts = re.findall(r"(\d+) steps", "".join(room.texts))
    assert len(counts) == 2 and sum(map(int, counts)) == MAX_EDITS + 20


def test_a_slow_first_call_is_shown_while_it_runs():
    [frame] = play([call("make"), 20, result("make")]).frames
    assert frame.at - 1000 == pytest.approx(PROMPT_MAY_FOLLOW_SECS)


@every_mode
def test_a_call_with_no_result_does_not_look_as_if_it_worked(mode):
    room = play([call("make"), 9], mode, final=Final(finish_reason="cancelled"))
    assert "\n".join(room.texts) == "❔ Bash `make` (unfinished)\n⏹ Stopped."


@every_mode
def test_a_failure_that_comes_after_other_text_is_still_marked(mode):
    steps = [call("make"), Notice("Waiting."), "It is ", 1, result("make", is_error=True), "slow."]
    text = "\n\n".join(play(steps, mode).texts)
    assert text == "Waiting.\n\nIt is slow.\n\n❌ Bash `make` (failed)"


def test_blank_space_parts_no_run_and_can_be_withdrawn():
    steps = [ran("a"), "\n\n", 1, ran("b"), "\n\n", 1, Retract(2), ran("c")]
    assert play(steps).texts == ["🔧 3 steps (3 Bash)\n🔧 Bash `c`"]


def test_a_long_run_before_a_new_message_needs_no_closing_line():
    room = play([ran("a"), 40, "Done."], "multi_message")
    assert room.texts == ["🔧 Bash `a`", "Done."]


def test_a_run_that_does_not_fit_below_the_text_goes_on_in_another_message():
    room = play(["word " * 22, 1, call("make all of it"), 1, result("make all of it")], limit=120)
    assert any(frame.at < 1002 and "make all" in frame.text for frame in room.frames)
    assert " ".join(room.texts).count("word") == 22


@pytest.mark.parametrize("mode", ["partial", "multi_message"])
def test_the_hook_sees_each_line_once_and_what_it_hides_stays_out_of_the_fold(mode):
    seen = []

    async def hook(text, context):
        seen.append((context.kind, text))
        return None if "hide" in text else text.replace("Vault", "A tool")

    steps = [ran("a"), ran("hide", is_error=True), ran("b", "Vault"), ran("c")]
    assert play(steps, mode, hook).texts == ["🔧 3 steps (2 Bash, 1 more)\n🔧 Bash `c`"]
    lines = ["Bash `a`", "Bash `hide`", "Vault `b`", "Bash `c`"]
    assert seen == [("tool", f"🔧 {line}") for line in lines]


def test_a_hook_for_whole_replies_sees_every_line_and_its_outcome():
    seen = []

    async def same(text, context):
        seen.append(text)
        return text

    async def shout(text, context):
        return text.upper()

    steps = [ran(f"cat {FOLDER}/a"), ran("b", is_error=True), ran("c")]
    whole = "🔧 Bash `cat a`\n❌ Bash `b` (failed)\n🔧 Bash `c`"
    assert play(steps, "off", same).texts[0].startswith("🔧 3 steps") and seen == [whole]
    assert play(steps, "off", shout).texts == [whole.upper()]


def test_a_channel_that_folds_by_itself_is_given_every_step_and_its_outcome():
    class Page(MemoryChannel):
        shows_steps = True

    steps = [ran("a"), ran("b", is_error=True), ran("todo", CHECKLIST_TOOL)]
    [text] = play([*steps, ran("c", is_error=True, denied=True), call("d")], kind=Page).texts
    parts = re.findall(r"```(\w+)\.", text)
    assert parts[::2] == ["input"] * 4
    assert parts[1::2] == ["output", "failure", "denial", "unfinished"]


def test_a_failure_of_a_call_from_before_a_restart_is_told():
    room = play([result("old"), result("older", is_error=True)])
    assert room.texts == ["❌ An earlier step (failed)"]
