"""`/undo` takes back files and memory, and loses nothing."""

import re

import pytest

from cauce.workspace import snapshots
from tests.support.agents import APIS
from tests.support.desk import commit, kinds, ref_in
from tests.support.sandbox import sh
from tests.support.script import Hold
from tests.support.tools import shell
from tests.support.waiting import until

STATE = (
    "git status --porcelain -uall; git log --format=%s; git branch --show-current; ls -RF; cat a"
)


@kinds("linked", "clone", "worker", "shared", "folder")
async def test_each_undo_brings_back_the_folder_as_it_was(desk, repository):
    turns = [
        "echo two >a; mkdir d; echo new >d/b; ln -s a link; echo x >tool; chmod +x tool",
        "git add -A; git commit -qm Own; echo more >>a; echo c >c; git add c",
        "git switch -qc other; rm -r d tool; echo file >d; git add -A; git commit -qm Other",
    ]
    async with desk() as room:
        await room.agent_runs("true")
        states = []
        for command in turns:
            states.append(sh(room.folder, STATE))
            await room.agent_runs(command)
        said = await room.talk("/undo")
        assert sh(repository, f"git show {ref_in(said)}:d") == "file"
        assert sh(repository, f"git log -1 --format=%s {ref_in(said)}^") == "Other"
        # What was staged before a turn that committed it comes back unstaged.
        assert (
            sh(room.folder, STATE).replace("?? c", "").split()
            == states.pop().replace("A  c", "").split()
        )
        for state in reversed(states):
            assert "Took back" in await room.talk("/undo")
            assert sh(room.folder, STATE) == state
        assert "No file had to be changed" in await room.talk("/undo")
        assert await room.talk("/undo") == "There is no turn to take back."
    assert "rewritten" not in str(room.texts)


@pytest.mark.parametrize("name", [*APIS, "claude-code"])
async def test_the_model_forgets_the_turn_also_after_a_restart(name, desk, model):
    model.otherwise = lambda seen: [f"answer-{len(model.seen)}"]
    async with desk(name) as room:
        for word in ("apples", "pears", "plums"):
            await room.talk(word)
        await room.talk("/undo")
        await room.talk("cherries")
        history = model.seen[-1].history
        assert "pears" in history and "answer-2" in history and "<history>" not in history
        assert "plums" not in history and "answer-3" not in history
        await room.talk("/undo")
        await room.talk("/undo")
    async with desk(name, room):
        await room.talk("figs")
        history = model.seen[-1].history
        assert "apples" in history and "<history>" not in history
        assert not re.search("pears|plums|cherries|answer-[234]", history)
        costs = await room.gateway.db.query("SELECT total(cost_usd) FROM spend GROUP BY turn")
        assert len({round(cost, 6) for (cost,) in costs}) == 1


@pytest.mark.parametrize("name", ["openai/m", "claude-code"])
async def test_a_summary_does_not_keep_the_turn(name, desk, model):
    model.otherwise = lambda seen: ["plums" if "plums" in seen.history else "Fruit."]
    async with desk(name) as room:
        for text in ("apples", "/compact", "pears", "plums", "/compact", "/undo", "figs"):
            await room.talk(text)
        assert "plums" not in model.seen[-1].history and "figs" in model.seen[-1].history
        assert "<history>" not in model.seen[-1].history


@kinds("folder", "sandboxed folder")
@pytest.mark.parametrize("is_repository", [True, False])
async def test_in_a_plain_folder_the_persons_changes_are_safe(is_repository, desk, repository):
    (repository / "staged").write_text("theirs\n")
    sh(repository, "git add staged" if is_repository else "rm -r .git")
    async with desk() as room:
        await room.agent_runs("echo two >a; echo new >b; echo more >>staged")
        assert "+new" in await room.tap("/diff")
        sh(repository, "echo mine >a; echo mine >other")
        said = await room.talk("/undo")
        assert "Nothing was taken back" in said and "`a`" in said and (repository / "b").exists()
        sh(repository, "echo two >a")
        said = await room.talk("/undo")
        assert "no branch of its own" in await room.talk("/merge")
    assert sh(repository, "ls; cat a other staged").split() == (
        ["a", "other", "staged", "one", "mine", "theirs"]
    )
    git = "git" if is_repository else re.search("`(git --git-dir .*) show", said)[1]
    assert sh(repository, f"{git} show {ref_in(said)}:b") == "new"
    if is_repository:
        assert sh(repository, "git status -s").split("\n") == ["A  staged", "?? other"]


@kinds("folder")
async def test_a_commit_of_the_persons_is_not_taken_back(desk, repository):
    async with desk() as room:
        await room.agent_runs("echo two >a; git commit -qam Own")
        theirs = commit(repository, "touch b")
        assert "a commit or checkout since" in await room.talk("/undo")
    assert sh(repository, "git rev-parse HEAD; cat a").split() == [theirs, "two"]


@kinds("folder")
async def test_a_changed_gitignore_costs_no_ignored_file(desk, repository):
    commit(repository, "echo local >.gitignore")
    sh(repository, "echo precious >local; echo old >notes")
    async with desk() as room:
        await room.agent_runs("echo notes >.gitignore")
        sh(repository, "echo newer >notes")
        await room.talk("/undo")
    assert sh(repository, "cat .gitignore local notes").split() == ["local", "precious", "newer"]


@kinds("folder")
async def test_a_file_behind_a_filter_is_not_overwritten_with_its_stored_form(desk, repository):
    for way in ("clean", "smudge"):
        sh(repository, f"git config filter.crypt.{way} 'tr a-zA-Z A-Za-z'")
    commit(
        repository,
        "echo 'key filter=crypt' >.gitattributes; echo plain >key; touch -t 202001010101 key",
    )
    async with desk() as room:
        await room.agent_runs("echo other >key; touch b")
        assert "only git's filter could write it: `key`" in await room.talk("/undo")
    assert sh(repository, "cat key; ls").split() == ["other", "a", "key"]


async def test_it_says_what_it_cannot_take_back(desk, model, repository, tmp_path):
    sh(tmp_path, "git init -q --bare remote && git -C work remote add origin $PWD/remote")
    async with desk() as room:
        model.will(shell("", "ls"), shell("", "touch b; git add b; git commit -qm B; git push -q"))
        model.will("Done.")
        await room.talk("go")
        assert "Nothing was done" in await room.talk("/undo only the tests")
        said = await room.talk("/undo")
    assert "cannot be taken back" in said and "git push -q`" in said and "`ls`" not in said


@kinds("linked", "folder")
async def test_a_turn_that_a_crash_cut_off(desk, model, repository):
    async with desk() as room:
        model.will(shell("", "echo two >a")).will(hold := Hold())
        await room.say("go")
        await hold.reached.wait()
    async with desk(room=room):
        await room.shows("Interrupted by a restart")
        said = await room.talk("/undo")
    if room.worktrees:
        assert (room.folder / "a").read_text() == "one\n"
    else:
        assert "cannot be told from yours" in said and (repository / "a").read_text() == "two\n"


async def test_a_crash_at_its_end_does_not_take_back_a_second_turn(desk, monkeypatch):
    async def never(*args):
        await hold.go.wait()

    async with desk() as room:
        await room.agent_runs("touch first")
        await room.agent_runs("touch second")
        with monkeypatch.context() as patch:
            hold = Hold()
            patch.setattr("cauce.gateway.audience.RoomAudience.conclude", never)
            await room.say("/undo")
            await until(
                lambda: room.gateway.db.query(
                    "SELECT 1 FROM conversations WHERE state LIKE '%Took back%'"
                )
            )
    async with desk(room=room):
        await room.shows("Took back")
    assert sh(room.folder, "ls").split() == ["a", "first"]


@kinds("folder")
async def test_a_file_that_only_seems_new_stays_and_a_private_one_stays_private(
    desk, repository, monkeypatch
):
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 100)
    commit(repository, "echo local >.gitignore")
    sh(repository, "touch local; seq 100 >big; git init -q inner; touch inner/x; chmod 600 a")
    async with desk() as room:
        await room.agent_runs("git add -f local; echo small >big; rm -r inner/.git; echo two >a")
        assert "Not recorded, so left as it is: `big`, `inner/`" in await room.talk("/undo")
    assert sh(repository, "ls local big inner/x; cat a; stat -c %a a; git ls-files").split() == (
        ["big", "inner/x", "local", "one", "600", ".gitignore", "a"]
    )


@kinds("folder")
async def test_a_turn_that_committed_and_then_left_the_branch(desk, repository):
    async with desk() as room:
        await room.agent_runs("echo two >a; git commit -qam Two; git switch -qc fix")
        await room.talk("/undo")
    assert sh(repository, "git status -sb; git log --format=%s") == "## main\nOne"


async def test_a_branch_of_the_persons_is_not_left_for_the_agents_own(desk, repository):
    sh(repository, "git branch theirs")
    async with desk() as room:
        await room.agent_runs("git switch -q theirs")
        await room.agent_runs("echo two >a; git commit -qam Two")
        await room.talk("/undo")
        assert sh(room.folder, "git status -sb; git log --format=%s") == "## theirs\nOne"


async def test_later_work_in_a_worktree_goes_only_by_a_typed_undo_which_says_so(desk):
    async with desk() as room:
        await room.agent_runs("touch b")
        await room.agent_runs("ls")
        commit(room.folder, "touch mine")
        assert "No file had to be changed" in await room.talk("/undo")
        assert "has changed since that receipt" in await room.tap("/undo")
        assert "Later changes went too: `mine`" in await room.talk("/undo")


async def test_what_the_model_was_told_goes_back_with_the_turn(desk, model):
    async with desk(check="test ! -e bad") as room:
        await room.agent_runs("touch b")
        await room.talk("/merge")
        await room.agent_runs("touch bad")
        await room.talk("/merge")
        await room.talk("/undo")
        await room.agent_runs("true")
    assert "merged into main" in model.seen[-1].history
    assert "did not pass" not in model.seen[-1].history


async def test_a_folder_that_was_made_anew_is_not_rewound(desk, repository):
    async with desk() as room:
        await room.agent_runs("touch b; git add b; git commit -qm B")
        sh(repository, "git merge -q ':/^B'")
        commit(repository, "touch c")
        await room.talk("/new")
        await room.talk("/resume 1")
        assert "no record of its files" in await room.talk("/undo")
        assert sh(room.folder, "ls").split() == ["a", "b", "c"]
