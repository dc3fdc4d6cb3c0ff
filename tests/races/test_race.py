"""A race from `/race` to `/merge`, with real sandboxes and a scripted API."""

import asyncio
import re

import pytest

from cauce.store.accounts import Accounts
from cauce.store.conversations import Conversations
from cauce.workspace.forks import Forks
from tests.support.agents import agent_entry
from tests.support.desk import commit
from tests.support.dialects import INPUT_TOKENS
from tests.support.races import FIX, RACER, WEAKEN, branches, racer, row, run
from tests.support.sandbox import CLONE, odd_seconds, pids_of, sh
from tests.support.script import Call, Fail, Hold
from tests.support.tools import shell
from tests.support.waiting import until


@pytest.mark.quick
async def test_attempts_run_at_once_and_the_picked_one_is_merged(track, scripts, shop):
    first, second = Hold(), Hold()
    scripts.will("main", [first, *run(f"{FIX}; seq 9 >extra")])
    scripts.will("other", [second, *run(FIX)])
    async with track() as room:
        await room.say("/race main,other Fix the cart")
        await first.reached.wait()
        await second.reached.wait()
        assert "Limit: 60 min" in await room.board_shows(2, "working")
        first.go.set()
        await room.board_shows(1, "check passed")
        second.go.set()
        [table] = await room.settled()
        assert re.fullmatch(
            r"\*\*1 · main\*\* finished, ✅ check passed\n2 files, \+10 −1 · cost unknown · \d+ s",
            row(table, 1),
        )
        assert "**Recommended: 2.** Its check passed, and its change outside" in table
        assert room.buttons[room.last_receipt] == ["/diff 1", "/pick 1", "/diff 2", "/pick 2"]
        shown = await room.answer_to("/diff 1")
        assert "Done, says main." in shown and "`extra`" in shown
        assert "extra" not in await room.tap("/diff 2")

        picked = await room.answer_to("/pick 2")
        assert "Done, says other." in picked and "**other** answers here now" in picked
        assert len(room.worktrees) == len(room.homes) == len(branches(shop)) == 1
        assert sh(shop, f"git show {re.search(r'refs/[^`]+', picked)[0]}:extra").endswith("9")
        assert sh(shop, "git for-each-ref refs/cauce/fetched | grep -c /main- || true") == "0"

        await room.talk("What did you do?")
        history = scripts.seen_by("other")[-1].history
        assert history.count("Fix the cart") == 1 and FIX in history and "says other" in history
        assert "extra" not in history and "says main" not in history
        assert "+fixed" in await room.talk("/diff")
        assert "Check passed" in await room.talk("/check")
        assert "Merged into" in await room.talk("/merge")
        [listed] = await Conversations(room.gateway.db).listing()
        spent = await Accounts(room.gateway.db).spent_in(listed.id)
    assert (listed.agent, listed.turns, listed.title) == ("other", 2, "Fix the cart")
    assert spent.input == 5 * INPUT_TOKENS
    assert sh(shop, "cat cart; git log -1 --format=%s; ls").split("\n") == [
        *("fixed", "Fix the cart", "a", "cart", "tests")
    ]


@pytest.mark.parametrize("own_settings", [{}, {"sandbox": False, "allowed_tools": "bash"}])
async def test_every_attempt_begins_with_the_history_and_the_folder(
    own_settings, track, scripts, shop
):
    look = "git log --format=%s; git status -s; cat draft attachments/*"
    scripts.will("main", "echo 1 >first && git add . && git commit -qm First", ["One."])
    scripts.will("main", "echo 2 >draft; rm a; echo x >local; echo local >.gitignore")
    scripts.will("main", f"ln -s {shop}/a attachments/link")
    for name in ("other", "third"):
        scripts.will(name, look, FIX)
    async with track(others=[racer("other"), racer("third")], **own_settings) as room:
        await room.talk("Commit something")
        await room.talk("Leave a draft", attachments=[room.upload("notes.txt", b"notes")])
        superseded = room.folder
        commit(shop, "touch moved", "Moved")
        table = await room.race("other,third")
        for name in ("other", "third"):
            history = scripts.seen_by(name)[-1].history
            assert r"First\nTheirs\nOne\n D a\n?? .gitignore\n?? draft\n2\nnotes" in history
            assert "Leave a draft" in history and "in a new folder" in history
        assert "1 file, +1 −1" in row(table, 1)
        assert "Ignored by git, so not copied to the attempts: `attachments/link`, `local`" in table
        assert "draft" not in await room.answer_to("/diff 1")

        await room.talk("/pick 1")
        assert not superseded.exists() and len(room.homes) == 1
        whole = await room.talk("/diff")
        assert all(name in whole for name in ("first", "draft", "cart"))
        await room.talk("/undo")
        assert sh(room.folder, "cat cart draft") == "broken\n2"
        await room.talk("/undo")
        await room.talk("/undo")
        assert sh(room.folder, "git log --format=%s; git status -s") == "Theirs\nOne"


async def test_a_name_twice_gives_two_clones_of_one_base_though_it_moves(
    track, model, shop, monkeypatch
):
    fork, base = Forks.make, sh(shop, "git rev-parse main")

    async def fork_after_a_commit(*arguments):
        commit(shop, "date +%N >>moved")
        return await fork(*arguments)

    monkeypatch.setattr(Forks, "make", fork_after_a_commit)
    async with track() as room:
        table = await room.race(" MAIN , main", "What is this?")
        assert [sh(each, "git rev-parse HEAD") for each in room.worktrees] == [base, base]
        assert "no attempt that finished changed a file" in table
        assert "Done, says main." in await room.answer_to("/pick #2")


async def test_earlier_work_outlasts_a_picked_attempt_that_changed_nothing(
    track, scripts, monkeypatch
):
    monkeypatch.setattr("cauce.workspace.clones._fingerprint", lambda clone: "as it was sealed")
    scripts.will("main", "echo 2 >draft")
    async with track() as room:
        await room.talk("Leave a draft")
        await room.race()
        await room.talk("/pick 1")
        folder = room.folder
        assert "uncommitted only in that branch's worktree" in await room.talk("/new")
        assert (folder / "draft").exists()


@pytest.mark.parametrize(
    ("other", "why"),
    [
        (agent_entry("openai/other", "other", **CLONE), "has no `sandbox`"),
        (agent_entry("openai/other", "other", sandbox=True), "no worktree of its own"),
        (racer("other", worktree={"repo": "work", "shared": True}), "no worktree of its own"),
        (racer("other", worktree={"repo": "fork"}), "works in another repository"),
    ],
)
async def test_an_agent_that_cannot_race_is_refused_before_anything_runs(
    other, why, track, model, shop
):
    sh(shop, "git clone -q . ../fork")
    async with track(others=[other]) as room:
        said = await room.race()
        assert "No race was begun. `other` cannot race" in said and why in said
        assert not (model.seen or room.worktrees or room.homes)
        assert await room.talk("Hello") == "Done, says main."


async def test_a_race_needs_a_worktree_to_begin_from_and_the_channels_agents(track, model):
    others = [racer("other"), racer("hidden")]
    plain = {"working_dir": "work", "worktree": {}}
    async with track(others=others, channel={"agents": ["main", "other"]}, **plain) as room:
        assert "`main` has none of its own" in await room.race("other,other")
        assert "`hidden` is not among this channel's" in await room.race("other,hidden")
        assert "Write the task" in await room.race("other,other", "")
        assert "No attempts wait" in await room.talk("/pick 1")
    assert not model.seen


async def test_the_table_says_so_if_the_base_could_not_be_fetched(track, shop):
    sh(shop, "git remote add origin ../gone; git update-ref refs/remotes/origin/main main")
    async with track(worktree={"repo": "work", "base": "origin/main"}) as room:
        assert "A new fetch failed" in await room.race("main,main")


async def test_a_race_begins_in_a_shallow_clone(track, scripts, shop):
    sh(shop, "git rev-parse HEAD >.git/shallow")
    scripts.will("main", "echo 2 >draft; git add draft; git commit -qm Draft", ["A draft."])
    scripts.will("other", f"{FIX}; echo true >tests/more")
    async with track() as room:
        await room.talk("Commit a draft")
        assert "Recommended: 2." in await room.race()
        await room.talk("/pick 2")
        assert "Merged into" in await room.talk("/merge")
    assert sh(shop, "git log --format=%s").split("\n")[1:] == ["Draft", "Theirs"]


async def test_work_that_is_too_large_to_copy_is_refused(track, scripts, model, monkeypatch):
    monkeypatch.setattr("cauce.workspace.forks.MAX_PACK_BYTES", 1 << 20)
    scripts.will("main", "head -c 1100000 /dev/urandom >large")
    async with track() as room:
        await room.talk("Make a large file")
        asked = len(model.seen)
        assert "No race was begun. The work is over the limit of 1 MiB" in await room.race()
        assert (room.folder / "large").exists() and len(room.homes) == 1
        assert len(model.seen) == asked


async def test_an_attempt_that_fails_or_hangs_holds_up_no_other(track, scripts):
    seconds = odd_seconds()
    scripts.will("main", [Fail(403, "no such model")])
    scripts.will("other", f"touch begun; sleep {seconds}")
    scripts.will("third", f"{FIX}; echo true >tests/more")
    async with track(others=[racer("other"), racer("third")]) as room:
        await room.say("/race main,other,third Fix the cart")
        await room.board_shows(1, "no such model")
        await room.board_shows(2, "sleep")
        await room.board_shows(3, "✅ original")
        await until(lambda: pids_of(seconds))
        await room.say("/diff 3")
        await room.shows("+fixed")
        await room.say("/diff 2")
        await room.shows("`begun`")
        table = await room.talk("/stop")
        assert not pids_of(seconds)
        assert "failed" in row(table, 1) and "stopped\n1 file" in row(table, 2)
        assert "Recommended: 3." in table
        assert "has no work to keep" in await room.talk("/pick 1")
        assert "from 1 to 3" in await room.talk("/pick 4")
        assert "Picked attempt 3" in await room.tap("/pick 3")
        assert "Merged into" in await room.tap("/merge")


async def test_picking_a_finished_attempt_ends_those_that_run(track, scripts):
    scripts.will("main", FIX)
    scripts.will("other", [hold := Hold()])
    async with track(channel={"allow_from": ["me", "guest"], "approvers": ["me"]}) as room:
        await room.say("/race main,other Fix the cart", sender="guest")
        await room.board_shows(1, "check passed")
        await hold.reached.wait()
        await room.say("Use Decimal")
        await room.shows("no message reaches its attempts")
        await room.say("/pick 1", sender="guest")
        await room.shows("waits for the end of the race")
        assert not room.gateway.rooms.threads_of("room")[0].turn.stopped
        assert "Picked attempt 1" in await room.talk("/pick 1")
        said = "\n".join(room.texts)
        assert "wait to be picked: “Use Decimal”" in said and "Only an approver" in said
        assert len(room.worktrees) == 1


async def test_a_race_ends_at_its_time_limit(track, scripts, monkeypatch):
    scripts.will("main", FIX)
    scripts.will("other", [hold := Hold()])
    time_is_up = asyncio.Event()
    monkeypatch.setattr("cauce.gateway.races.run.time_limit", time_is_up.wait)
    async with track() as room:
        await room.say("/race main,other Fix the cart")
        await room.board_shows(1, "check passed")
        await hold.reached.wait()
        time_is_up.set()
        [table] = await room.settled()
        assert "out of time" in row(table, 2) and "Recommended: 1." in table


async def test_a_race_with_nothing_to_pick_leaves_nothing(track, scripts, shop):
    for name in ("main", "other"):
        scripts.will(name, [Fail(403)])
    async with track() as room:
        assert "There is nothing to pick" in await room.race()
        assert not (room.worktrees or room.homes or branches(shop))
        assert await room.talk("Hello") == "Done, says main."


async def test_an_attempt_that_wrecks_its_clone_is_removed_all_the_same(track, scripts):
    scripts.will("main", FIX)
    scripts.will("other", "rm -rf .git")
    async with track() as room:
        assert "not measured" in row(await room.race(), 2)
        assert "Not removed" not in await room.talk("/pick 1")
        assert not any(room.top.glob("state/worktrees/cauce-other-*"))


async def test_a_setup_that_fails_ends_only_its_own_attempt(track, scripts):
    scripts.will("main", FIX)
    other = racer("other", worktree={"repo": "work", "setup": "echo no wheel; false"})
    async with track(others=[other]) as room:
        table = await room.race()
        assert "no wheel" in row(table, 2) and "Recommended: 1." in table
        await room.talk("/pick 1")
        assert len(room.worktrees) == 1


async def test_a_setup_that_hangs_holds_up_no_other(track, scripts):
    seconds = odd_seconds()
    scripts.will("main", f"{FIX}; echo true >tests/more")
    other = racer("other", worktree={"repo": "work", "setup": f"sleep {seconds}"})
    async with track(others=[other]) as room:
        await room.say("/race main,other Fix the cart")
        await room.board_shows(1, "✅ original")
        await until(lambda: pids_of(seconds))
        assert "Picked attempt 1" in await room.talk("/pick 1")
        assert len(room.worktrees) == len(room.homes) == 1 and not pids_of(seconds)


async def test_attempts_take_turn_slots(track, scripts):
    holds = {name: Hold() for name in ("main", "other")}
    for name, hold in holds.items():
        scripts.will(name, [hold, "Done."])
    async with track(channel={"max_concurrent_turns": 1}) as room:
        await room.say("/race main,other Fix the cart")
        await room.shows("Too many turns are running")
        await until(lambda: any(hold.reached.is_set() for hold in holds.values()))
        assert (await room.talk("/stop")).count("stopped") == 2
    assert sum(hold.reached.is_set() for hold in holds.values()) == 1


async def test_nothing_outside_a_sandbox_runs_what_an_attempt_wrote(track, scripts, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "cart").write_text("mine")
    trap = f"touch {outside}/ran"
    scripts.will(
        "main",
        f"git config core.fsmonitor '{trap}'; git config filter.x.smudge '{trap}'; "
        f"git config filter.x.clean '{trap}'; echo '* filter=x' >.gitattributes; "
        f"rm -r tests; ln -s {outside} tests",
    )
    scripts.will("other", f"{FIX}; echo '{trap}; true' >tests/cart")
    async with track() as room:
        assert "of 2" in row(await room.race(), 1)
        await room.talk("/diff 1")
        await room.talk("/discard")
        assert not room.worktrees
    assert {each.name: each.read_text() for each in outside.iterdir()} == {"cart": "mine"}


async def test_claude_code_races_and_goes_on_from_its_attempt(track, scripts, model, claude_env):
    def respond(seen, as_scripted=model.otherwise):
        if seen.body["model"] == "main":
            return as_scripted(seen)
        return ["Mended."] if "tool_result" in seen.history else [shell("claude-code", FIX)]

    model.otherwise = respond
    scripts.will("main", "echo 2 >draft", ["A draft."], WEAKEN)
    async with track(others=[agent_entry("claude-code", "claude", **RACER)]) as room:
        await room.talk("Leave a draft")
        assert "Recommended: 2." in await room.race("main,claude")
        assert "Leave a draft" in model.seen[-1].history + model.seen[-2].history
        await room.talk("/pick 2")
        assert await room.talk("And now?") == "Mended."
        assert '"type": "tool_use"' in model.seen[-1].history  # Its own session, and no retelling.
        assert WEAKEN not in model.seen[-1].history
        assert sh(room.folder, "cat cart draft") == "fixed\n2"
        assert "Merged into" in await room.talk("/merge")


async def test_the_diff_of_an_attempt_has_what_its_delegate_committed(track, scripts, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    sh(notes, "git init -q && git config user.name Owner && git config user.email o@example.org")
    for script in ("touch first", "echo old >earlier"):
        commit(notes, f"export GIT_COMMITTER_DATE=2020-01-01T00:00:00Z; {script}")
    scribe = agent_entry("openai/scribe", "scribe", working_dir=str(notes), allowed_tools="bash")
    scripts.will("other", [Call("scribe", {"task": "Note it."})], FIX)
    scripts.will("scribe", "sleep 1; echo new >noted; git add .; git commit -qm Noted")
    async with track(others=[racer("other", delegates="scribe"), scribe]) as room:
        await room.race()
        shown = await room.answer_to("/diff 2")
    assert "+fixed" in shown and "+new" in shown and "earlier" not in shown


async def test_a_file_that_was_added_by_force_stays_part_of_the_work(track, scripts, shop):
    commit(shop, "echo '*.cfg' >.gitignore")
    scripts.will("main", "echo on >app.cfg; git add -f app.cfg", ["Added."], FIX)
    async with track() as room:
        await room.talk("Add it")
        assert "1 file, +1 −1" in row(await room.race(), 1)
        await room.talk("/Pick 1.")
        assert "Merged into" in await room.talk("/merge")
    assert sh(shop, "git show main:app.cfg") == "on"


@pytest.mark.parametrize(
    "putting_aside",
    [
        "git commit -qam Mine; git checkout -q HEAD~1",
        "git checkout -qb side; git commit -qam Mine; git checkout -q -",
        "git commit -qam Mine; git checkout -q HEAD~1; git checkout -q --orphan none",
        "git stash -q; echo >>a; git stash -q",
    ],
)
async def test_work_that_a_discarded_attempt_had_put_aside_is_kept(
    putting_aside, track, scripts, shop
):
    identity = "git config user.name Agent; git config user.email agent@example.org"
    scripts.will("other", f"{identity}; echo aside >cart; {putting_aside}")
    async with track() as room:
        assert "no change" in row(await room.race(), 2)
        [ref] = re.findall(r"refs/[^`]+", await room.talk("/Pick none."))
        assert not room.worktrees
    assert sh(shop, "git for-each-ref --format='%(refname)' refs/cauce/discarded") == ref
    assert sh(shop, f"git log -m --format=%H -Saside {ref}")


async def test_an_edit_made_after_the_table_is_kept(track, shop):
    async with track() as room:
        await room.race()
        (room.worktrees[0] / "mine").write_text("late")
        await room.talk("/discard")
    ref = sh(shop, "git for-each-ref --format='%(refname)' refs/cauce/discarded")
    assert sh(shop, f"git show {ref}:mine") == "late"


async def test_a_path_may_follow_the_number_as_people_type_it(track, scripts):
    scripts.will("other", f"{FIX}; touch extra")
    async with track() as room:
        await room.race()
        for gap in (" ", "\n", "\N{NO-BREAK SPACE}", ", "):
            shown = await room.answer_to(f"/diff 2{gap}cart")
            assert "+fixed" in shown and "extra" not in shown
