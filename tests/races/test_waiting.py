"""What the room's other commands do while attempts wait to be picked."""

import re

import pytest

from cauce.core.errors import CauceError
from cauce.gateway.overview import RoomsOverview
from cauce.store.conversations import Conversations
from tests.support.command import cauce
from tests.support.memory_channel import HERE
from tests.support.races import FIX, branches, racer
from tests.support.sandbox import odd_seconds, sh
from tests.support.script import Call, Hold
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def a_draft_and_two_attempts(scripts):
    scripts.will("main", "echo 2 >draft", ["A draft."], FIX)
    scripts.will("other", f"{FIX}; touch more; git add more; git commit -qm More")


async def test_nothing_changes_the_work_until_the_attempts_are_discarded(
    track, model, shop, tmp_path, api_env
):
    async with track() as room:
        await room.talk("Leave a draft")
        folder = room.folder
        table, asked, buttons = await room.race(), len(model.seen), room.last_receipt
        for text in ("Use Decimal", "/queue more", "/retry", "/undo", "/merge", "/compact"):
            assert f"wait to be picked: “{text}”" in await room.talk(text)
        assert "still wait" in await room.race()
        assert await room.talk("/race") == table
        assert "Fix the cart" not in await room.talk("/sessions")
        assert "0 removed, 3 kept" in (await cauce(tmp_path, "worktrees", "prune", env=api_env)).out
        [listed] = await (store := Conversations(room.gateway.db)).listing()
        assert not await store.delete(listed.id)
        assert len(model.seen) == asked

        said = await room.talk("/discard")
        assert room.worktrees == [folder] and len(room.homes) == len(branches(shop)) == 1
        second = re.findall(r"refs/[^`]+", said)[1]
        assert sh(shop, f"git show {second}:cart {second}:draft") == "fixed\n2"
        assert "More" in sh(shop, f"git log --format=%s {second}")
        assert "race that is over" in await room.tap("/pick 1", buttons)
        assert await room.talk("Go on") == "Done, says main."
        assert "Fix the cart" not in model.seen[-1].history

        await room.race()
        assert "race that is over" in await room.tap("/pick 1", buttons)
        assert "race that is over" in await room.tap("/diff 1", buttons)
        assert "Discarded" in await room.talk("/pick None")
        assert room.worktrees == [folder]


async def test_a_new_conversation_discards_them_and_says_where_their_work_is(track):
    async with track() as room:
        await room.talk("Leave a draft")
        folder = room.folder
        await room.race()
        assert "Their work is kept: 1 at `refs/cauce/discarded/" in await room.talk("/new")
        assert room.worktrees == [folder]
        assert "No attempts wait" in await room.talk("/pick 1")


async def test_they_wait_through_a_visit_to_another_agent(track, model):
    async with track() as room:
        await room.talk("Leave a draft")
        await room.race()
        assert "still wait" in await room.talk("/agent other")
        assert await room.talk("A side question") == "Done, says other."
        assert "`/sessions` lists" in await room.talk("/pick 2")
        assert len(room.worktrees) == 1
        await room.talk("Go on")
        assert "Leave a draft" in model.seen[-1].history
        assert "side question" not in model.seen[-1].history
        assert "A side question" in await room.talk("/sessions")


async def test_discard_in_another_conversation_drops_nothing(track, scripts):
    scripts.will("other", ["Mended."], "echo 3 >side")
    async with track() as room:
        await room.talk("Leave a draft")
        await room.race()
        await room.talk("/agent other")
        await room.talk("Do something on the side")
        assert "Nothing was done" in await room.talk("/discard")
        assert len(room.worktrees) == 4
        assert "Discarded the race's attempts" in await room.talk("/pick none")
        assert "Discarded the work" in await room.talk("/discard")


@pytest.mark.parametrize("command", ["/discard", "/pick none"])
async def test_discarding_a_race_that_runs_ends_it_and_spares_the_work(command, track, model):
    holds = [Hold(), Hold()]
    async with track() as room:
        await room.talk("Leave a draft")
        for hold in holds:
            model.will(hold)
        await room.say("/race main,other Fix the cart")
        for hold in holds:
            await hold.reached.wait()
        assert "Discarded the race's attempts" in await room.talk(command)
        assert "".join(room.texts).count("Discarded") == 1
        assert (room.folder / "draft").exists()


async def test_a_diff_with_no_number_says_that_it_is_not_of_an_attempt(track):
    async with track() as room:
        await room.talk("Leave a draft")
        await room.race()
        assert "`/diff N` shows an attempt" in await room.answer_to("/diff")
        await room.talk("/discard")
        assert "attempt" not in await room.answer_to("/diff")


async def test_an_attempt_whose_agent_has_lost_its_sandbox_is_not_opened(track, shop):
    async with track() as room:
        await room.talk("Leave a draft")
        await room.race()
    async with track(room, others=[racer("other", sandbox=False)]):
        assert "never opened outside one" in await room.talk("/diff 2")
        assert "never opened outside one" in await room.talk("/pick 2")
        said = await room.talk("/pick 1")
        assert "Not removed" in said and "in its folder, and not at a ref" in said
    async with track(room):
        await until(lambda: len(room.worktrees) == 1)
    assert sh(shop, f"git show {re.search(r'refs/[^`]+', said)[0]}:cart") == "fixed"


async def test_a_superseded_folder_that_has_changed_since_stays(track):
    async with track() as room:
        await room.talk("Leave a draft")
        folder = room.folder
        await room.race()
        (folder / "draft").write_text("From the desk")
        assert "Not removed" in await room.talk("/pick 1")
        assert (folder / "draft").read_text() == "From the desk"


async def test_no_race_begins_beside_a_background_task_and_no_attempt_has_one(
    track, scripts, model
):
    task = [Call("bash", {"command": f"sleep {odd_seconds()}", "background": True})]
    async with track() as room:
        model.will(*task).will("Started.")
        await room.talk("Start the server")
        assert "Background tasks still work" in await room.race()
        await room.talk("/tasks stop all")
        await room.race()
    assert "'background'" in str(model.seen[0].body["tools"])
    assert "'background'" not in str(scripts.seen_by("other")[0].body["tools"])


async def test_attempts_are_not_lost_to_a_wrong_number_a_deletion_or_a_reload(track):
    async with track() as room:
        await room.talk("Leave a draft")
        await room.race()
        assert "from 1 to 2" in await room.talk("/pick 3")
        gateway = room.gateway
        with pytest.raises(CauceError, match="Pick one or discard"):
            await RoomsOverview(gateway.context, gateway.rooms).delete(HERE.room)
        gateway.context.agents = gateway.context.agents[:1]
        assert "no longer among" in await room.talk("/pick 2")
        assert len(room.worktrees) == 3
