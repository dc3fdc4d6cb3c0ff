"""What a later process makes of what an earlier one left."""

import asyncio
import itertools
import time

import pytest

from cauce.core.channel import Press
from cauce.gateway.recovery import Action, Facts, TurnRow, next_action
from tests.support.command import cauce
from tests.support.memory_channel import MemoryChannel
from tests.support.script import Call, Fail, Hold
from tests.support.waiting import pid_in, until


@pytest.mark.parametrize("fault", [None, "hang", "taken, then hang"])
async def test_a_turn_with_no_tool_is_run_again_into_the_same_draft(fault, serving_in, model):
    model.will("First try ", hold := Hold()).will("Second try.").will("Next.")
    async with serving_in(room := MemoryChannel(faults=[fault])):
        await room.say("one")
        await hold.reached.wait()
        await until(lambda: room.texts or (fault == "hang" and not room.faults.__length_hint__()))
        await room.say("two")
        await room.shows("Queued")
    async with serving_in(room):
        texts = await room.shows("Next.")
    assert [text for text in texts if text[0] not in "⏳↻"] == ["Second try.", "Next."]
    assert sum("restarted in the middle" in text for text in texts) == 1
    assert model.seen[-1].history.count("one") == 1


@pytest.mark.parametrize("fault", ["hang", "taken, then hang"])
async def test_a_finished_answer_arrives_once_and_is_not_asked_for_again(fault, serving_in, model):
    model.will("word " * 50).will("Next.")
    async with serving_in(room := MemoryChannel(100, [None, fault], stream_mode="off")):
        await room.say("go", id="first")
        await until(lambda: not room.faults.__length_hint__())
    async with serving_in(room):
        await room.say("go", id="first")
        await room.talk("next")
    assert (" ".join(room.texts), len(model.seen)) == ("word " * 50 + "Next.", 2)


async def test_a_turn_with_a_tool_is_marked_and_never_replayed(serving_in, model, work):
    command = "echo $$ >> pid; exec sleep 300"
    model.will("Running it.", Call("bash", {"command": command})).will("I see.")
    async with serving_in(room := MemoryChannel(), allowed_tools="bash"):
        await room.say("go")
        await pid_in(work / "pid")
        await room.shows("🔧")
    async with serving_in(room, allowed_tools="bash"):
        draft, notice = await room.shows("Interrupted")
        assert await room.talk("continue") == "I see."
    assert draft.startswith("Running it.") and draft.endswith("(interrupted)") and command in notice
    assert (
        len((work / "pid").read_text().split()) == 1 and "may or may not" in model.seen[1].history
    )


async def test_a_pending_approval_is_closed_and_a_late_click_does_nothing(serving_in, model, work):
    model.will(Call("bash", {"command": "touch a"}))
    async with serving_in(room := MemoryChannel()):
        await room.talk("go")
    async with serving_in(room) as gateway:
        await room.shows("Interrupted")
        assert not await gateway.press(Press("room", "me", room.prompts[0], "yes"))
    assert room.messages[room.prompts[0]].endswith("(interrupted)") and not (work / "a").exists()


async def test_a_message_that_keeps_crashing_is_set_aside(serving_in, model):
    room = MemoryChannel()
    for attempt in range(3):
        model.will(hold := Hold())
        async with serving_in(room):
            if not attempt:
                await room.say("poison")
            await hold.reached.wait()
    async with serving_in(room):
        await room.shows("Set aside")
        model.will("Fine.")
        assert await room.talk("next") == "Fine." and "poison" not in model.seen[-1].history


async def test_a_message_past_the_backlogs_age_is_skipped_visibly(serving_in, model):
    async with serving_in(room := MemoryChannel(backlog_max_age=60)):
        assert "Skipped" in await room.talk("old", sent_at=time.time() - 61)
    assert not model.seen


async def test_draining_lets_a_turn_finish_and_only_stores_the_next(serving_in, model):
    model.will("Half ", hold := Hold(), "whole.").will("Later.")
    async with serving_in(room := MemoryChannel()) as gateway:
        await room.say("one")
        await hold.reached.wait()
        draining = asyncio.create_task(gateway.drain(60))
        await room.say("two")
        hold.go.set()
        await draining
    assert "Half whole." in room.texts and len(model.seen) == 1
    async with serving_in(room):
        await room.shows("Later.")


async def test_past_the_grace_a_turn_that_has_acted_says_so(serving_in, model, work):
    model.will(Call("bash", {"command": "echo $$ > pid; exec sleep 300"}))
    async with serving_in(room := MemoryChannel(), allowed_tools="bash") as gateway:
        await room.say("go")
        await pid_in(work / "pid")
        await gateway.drain(0.01)
    assert "shutting down" in room.texts[-2]


async def test_a_turn_is_not_replayed_by_another_agent(serving_in, model, work):
    model.will(Call("bash", {"command": "echo $$ > pid; exec sleep 300"}))
    async with serving_in(room := MemoryChannel(), allowed_tools="bash") as gateway:
        await room.say("go")
        await pid_in(work / "pid")
        await gateway.db.query("UPDATE conversations SET agent = 'its former name'")
    async with serving_in(room, allowed_tools="bash"):
        await room.shows("Interrupted")
    assert len(model.seen) == 1


async def test_a_store_error_during_an_approval_is_outlasted(serving_in, model, work):
    model.will(Call("bash", {"command": "touch a"}))
    async with serving_in(room := MemoryChannel()) as gateway:
        await room.talk("go")
        await gateway.db.query("DROP TABLE approvals")
        await room.say("yes")
        await room.shows("Interrupted")
    assert not (work / "a").exists()


@pytest.mark.parametrize("name", ["openai/m", "claude-code"])
async def test_continue_gives_the_model_what_the_person_saw(name, serving_in, model, work):
    tool = "Bash" if name == "claude-code" else "bash"
    (work / "fact").write_text("the vault is blue")
    model.will("First I read. ", Call(tool, {"command": "cat fact"}))
    model.will("Then I found half of ", Hold())
    async with serving_in(room := MemoryChannel(), name, allowed_tools=tool):
        await room.say("go")
        await room.shows("half of")
    model.will("Going on.")
    async with serving_in(room, name, allowed_tools=tool):
        notice = (await room.shows("Interrupted"))[-1]
        assert await room.talk("continue") == "Going on."
    assert "Finished before it" in notice and "Begun before it" not in notice
    for seen in ("First I read", "the vault is blue", "Then I found half of"):
        assert seen in model.seen[-1].history


@pytest.mark.parametrize("name", ["openai/m", "claude-code"])
async def test_a_call_that_nobody_allowed_is_not_listed_as_begun(name, serving_in, model):
    model.will(Call("Bash" if name == "claude-code" else "bash", {"command": "touch a"}))
    async with serving_in(room := MemoryChannel(), name):
        await room.talk("go")
    model.will("I see.")
    async with serving_in(room, name):
        notice = (await room.shows("Interrupted"))[-1]
        await room.talk("continue")
    assert "Never allowed" in notice and "touch a" in notice and "Begun" not in notice
    assert "before anyone allowed it" in model.seen[-1].history


async def test_a_call_that_was_allowed_is_listed_as_begun(serving_in, model, work):
    model.will(Call("bash", {"command": "echo $$ > pid; exec sleep 300"}))
    async with serving_in(room := MemoryChannel()):
        await room.talk("go")
        await room.say("yes")
        await pid_in(work / "pid")
    async with serving_in(room):
        notice = (await room.shows("Interrupted"))[-1]
    assert "Begun before it" in notice and "Never allowed" not in notice


async def test_a_turn_that_was_stopped_just_before_a_crash_is_not_run_again(serving_in, model):
    model.will("Half ", Hold())
    async with serving_in(room := MemoryChannel()):
        await room.say("go")
        await room.shows("Half")
        await room.say("/stop")
    async with serving_in(room):
        await until(lambda: any("Stopped" in t or "Interrupted" in t for t in room.texts))
    assert len(model.seen) == 1 and "another agent" not in "".join(room.texts)


UNENDED = TurnRow.UNENDED
ROWS = [
    (Facts(), Action.ANSWER),
    (Facts(too_old=True), Action.SKIP),
    (Facts(TurnRow.FORGOTTEN, too_old=True, tries=9), Action.ANSWER),
    (Facts(reply_stored=True, too_old=True), Action.DELIVER),
    (Facts(TurnRow.ENDED, reply_stored=True, acted=True), Action.DELIVER),
    (Facts(TurnRow.ENDED), Action.REPORT_ENDED),
    (Facts(TurnRow.FOREIGN, remote=True), Action.REPORT_FOREIGN),
    (Facts(UNENDED, acted=True, remote=True, tries=9), Action.REJOIN),
    (Facts(UNENDED, acted=True, tries=9), Action.REPORT_INTERRUPTED),
    (Facts(UNENDED, tries=2, too_old=True), Action.RERUN),
    (Facts(UNENDED, tries=3), Action.SET_ASIDE),
    (Facts(UNENDED, tries=3, remote=True), Action.RERUN),
]


@pytest.mark.parametrize(("facts", "action"), ROWS)
def test_each_row_of_the_table(facts, action):
    assert next_action(facts) is action


def test_no_facts_lead_to_running_again_what_may_have_acted():
    either = (False, True)
    for turn, stored, remote, tries, old in itertools.product(
        (UNENDED, TurnRow.ENDED, TurnRow.FOREIGN), either, either, range(5), either
    ):
        action = next_action(Facts(turn, stored, True, remote, tries, old))
        assert action not in (Action.ANSWER, Action.RERUN, Action.SKIP)


async def test_a_rerun_that_is_stopped_at_once_leaves_the_half_answer(serving_in, model):
    model.will("The half answer ", Hold()).will(again := Hold()).will("Going on.")
    async with serving_in(room := MemoryChannel()):
        await room.say("go")
        await room.shows("The half answer")
    async with serving_in(room):
        await again.reached.wait()
        await room.talk("/stop")
        assert await room.talk("continue") == "Going on."
    assert "The half answer" in room.texts[0] and "Stopped" in room.texts[-2]
    assert "The half answer" in model.seen[-1].history


async def test_an_interrupted_turn_keeps_its_cost_and_the_model_that_ran_it(
    serving_in, model, work, tmp_path
):
    def first_is_down(seen):
        sleeper = Call("bash", {"command": "echo $$ > pid; exec sleep 300"})
        return [Fail(503)] if seen.body["model"] == "m" else [sleeper]

    model.otherwise = first_is_down
    settings = {"fallback": "openai/spare", "allowed_tools": "bash", "max_retries": 0}
    async with serving_in(room := MemoryChannel(), **settings) as gateway:
        await room.say("go")
        await pid_in(work / "pid")
        [(conversation,)] = await gateway.db.query("SELECT id FROM conversations")
    unended = await cauce(tmp_path, "history", "show", conversation)
    assert "not ended" in unended.out and "sleep 300" in unended.out
    async with serving_in(room, **settings):
        await room.shows("Interrupted")
    ended = await cauce(tmp_path, "history", "show", conversation)
    assert "openai/spare: Interrupted" in ended.out and "11 tokens in" in ended.out
