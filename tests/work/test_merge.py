"""`/merge` leaves the base as it was, or merged and checked."""

import os
import re
import shutil

import pytest

from cauce.core.channel import Press
from cauce.core.incoming import Address
from cauce.gateway.usage_limit import GO_ON_AFTER_THE_LIMIT
from tests.support.desk import commit, kinds, main_of
from tests.support.gateway import full_disk
from tests.support.memory_channel import HERE
from tests.support.sandbox import sh
from tests.support.script import Call, Hold
from tests.support.tools import shell
from tests.support.traps import booby_trap
from tests.support.waiting import pid_in, until

THERE = Address("room", "thread")


def waiting_for(file):
    """A check that says that it has begun, and passes once the file is there."""
    return f"echo $$ >>{file}.begun; until test -e {file}; do sleep 0.02; done"


def branches(repository):
    return sh(repository, "git for-each-ref --format='%(refname)' refs/heads").split()


@kinds("linked", "clone", "worker")
async def test_the_work_lands_with_a_base_that_has_moved(desk, model, repository):
    async with desk(check="test -e theirs && test -e b") as room:
        await room.agent_runs("echo 1 >b; git add b; git commit -qm Own; echo two >a")
        old, before = room.folder, main_of(repository)
        said = await room.talk("/merge")
        assert "Not merged" in said and "Check failed" in said and main_of(repository) == before
        theirs = commit(repository, "touch theirs")
        sh(repository, "echo dirty >theirs; touch untracked")
        said = await room.tap("/merge")
        assert "Merged into `main`" in said and "2 files, +2 −1" in said and "Check passed" in said
        assert sh(repository, "cat a b theirs; git status -s").split() == (
            ["two", "1", "dirty", "M", "theirs", "??", "untracked"]
        )
        assert sh(repository, "git rev-parse main^") == theirs
        assert sh(repository, "git log -1 --format='%s, %an' main^2") == "Fix the cart, Owner"
        assert not old.exists() and not sh(repository, "git for-each-ref refs/cauce/fetched")
        assert branches(repository) == ["refs/heads/main"]
        assert "merged or discarded" in await room.talk("/undo")
        assert "no work that is still open" in await room.talk("/merge")
        await room.agent_runs("cat a; ls", "Next thing")
        assert "two\\na\\nb\\ntheirs" in model.seen[-1].history and room.folder != old
        assert "has been merged" in model.seen[-1].history
        assert "nothing to merge" in await room.talk("/merge")


@kinds("linked", "clone")
async def test_claude_goes_on_with_its_memory_in_the_new_folder(desk, model):
    async with desk("claude-code") as room:
        await room.agent_runs("touch b", "apples")
        assert "Nothing was checked" in await room.talk("/merge")
        assert "`c`" in await room.agent_runs("test -e b && touch c")
    assert "apples" in model.seen[-1].history and "<history>" not in model.seen[-1].history


@pytest.mark.parametrize("go_on", ["Continue.", "/continue", GO_ON_AFTER_THE_LIMIT])
async def test_the_commit_is_named_after_the_request_and_not_the_word_to_go_on(
    go_on, desk, repository
):
    async with desk() as room:
        await room.agent_runs("ls", asked="What is here?")
        await room.agent_runs("cat a", asked="Fix the cart")
        await room.agent_runs("touch b", asked=go_on)
        await room.talk("/merge")
    assert sh(repository, "git log -1 --format=%s main") == "Fix the cart"


async def test_on_a_full_disk_the_folder_stays_until_the_merge_is_stored(
    desk, repository, tmp_path, monkeypatch
):
    """After a kill, the store would name a folder that is gone, and know of no merge."""
    monkeypatch.setattr("cauce.store.database.RETRY_SECS", 0.05)
    checking, hold = tmp_path / "checking", tmp_path / "hold"
    async with desk(check=f"touch {checking}; while test -e {hold}; do sleep 0.05; done") as room:
        await room.agent_runs("touch b")
        commit(repository, "touch theirs")
        checking.unlink()
        hold.touch()
        await room.say("/merge")
        await until(checking.exists)
        async with full_disk(room.gateway.db):
            hold.unlink()
            await until(lambda: re.search("cannot write to its store|Merged", str(room.texts)))
            assert (repository / "b").exists() and room.worktrees
        await room.shows("Merged into")
        assert not room.worktrees


async def test_the_check_sees_the_base_as_it_is_now(desk, repository):
    async with desk(check="! test -e theirs") as room:
        assert "Check passed" in await room.agent_runs("touch b")
        theirs = commit(repository, "touch theirs")
        assert "Check failed" in await room.talk("/merge") and main_of(repository) == theirs
        assert "1 file changed" in await room.talk("/diff")
        await room.talk("/undo")
        assert sh(room.folder, "git status -s; ls; git log --format=%s").split() == ["a", "One"]


async def test_a_file_that_is_ignored_by_now_is_not_committed(desk, repository):
    async with desk() as room:
        await room.agent_runs("touch junk forced")
        await room.agent_runs("printf 'junk\\nforced' >.gitignore; git add -f forced")
        await room.talk("/merge")
    assert sh(repository, "git ls-files").split() == [".gitignore", "a", "forced"]


@pytest.mark.parametrize("mine", ["echo mine >a", "echo mine >b", "echo mine >ignored"])
async def test_if_git_refuses_nothing_is_merged(mine, desk, repository):
    before = commit(repository, "echo ignored >.gitignore")
    sh(repository, "git config merge.autoStash true")
    async with desk() as room:
        await room.agent_runs("echo two | tee a b >ignored; git add -f ignored")
        state = sh(repository, f"{mine}; git status -s; cat *")
        assert "would be overwritten" in await room.talk("/merge")
    assert main_of(repository) == before and sh(repository, "git status -s; cat *") == state


async def test_head_is_the_branch_that_was_checked_out_at_the_start(desk, repository, tmp_path):
    async with desk() as room:
        await room.agent_runs("touch b")
        sh(repository, "git switch -qc other")
        await room.talk("/merge")
        assert sh(repository, "ls; git status -s; git ls-tree --name-only main").split() == list(
            "aab"
        )
        await room.agent_runs("touch c")
        sh(repository, f"git switch -q main && git worktree add -q {tmp_path}/second other")
        assert "Merged into `other`" in await room.talk("/merge")
    assert sh(tmp_path / "second", "ls; git status -s").split() == ["a", "c"]


async def test_a_branch_that_is_being_rebased_is_not_moved(desk, repository):
    before = commit(repository, "touch theirs")
    async with desk() as room:
        await room.agent_runs("touch b")
        sh(repository, "GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -qi HEAD^ 2>&1")
        assert "Not merged" in await room.talk("/merge")
    assert main_of(repository) == before


@pytest.mark.parametrize("base", ["origin/main", "v1", "HEAD"])
async def test_a_remote_branch_a_tag_or_a_commit_points_to_pr(base, desk, repository):
    sh(
        repository,
        "git tag v1; git remote add origin .; git fetch -q origin; git switch -q --detach",
    )
    async with desk(worktree={"repo": "work", "base": base}) as room:
        await room.agent_runs("touch b")
        assert room.buttons[room.last_receipt] == ["/diff", "/pr", "/undo"]
        assert "`/pr`" in await room.talk("/merge")
    assert sh(repository, "git log --all --format=%s") == "One"


@kinds("linked", "clone")
async def test_a_conflict_changes_nothing_and_is_offered_to_the_agent(desk, model, repository):
    async with desk() as room:
        await room.agent_runs("echo own >a")
        theirs = commit(repository, "echo theirs >a; touch b")
        state = sh(room.folder, "git status -s; git log --oneline; cat a")
        assert "conflict with `main` in `a`" in await room.talk("/merge")
        assert sh(room.folder, "git status -s; git log --oneline; cat a") == state
        assert main_of(repository) == theirs
        model.will(shell("", f"git commit -qam Own; git merge {theirs}")).will("Hm.")
        await room.tap("/merge resolve")
        assert f"git merge {theirs}" in model.seen[-2].history
        assert "markers are left in `a`" in await room.talk("/merge")
        await room.agent_runs("git commit -qam Unresolved")
        assert "markers are left in `a`" in await room.talk("/merge")
        await room.agent_runs("echo both >a")
        assert "Merged" in await room.talk("/merge")
    assert sh(repository, "cat a; git rev-parse main^^2").split() == ["both", theirs]


async def test_sent_during_a_turn_it_waits(desk, model, repository):
    async with desk() as room:
        model.will(shell("", "touch b")).will(hold := Hold(), shell("", "touch c")).will("Done.")
        await room.say("go")
        await hold.reached.wait()
        await room.say("/merge")
        hold.go.set()
        await room.shows("Merged into")
    assert sh(repository, "ls").split() == ["a", "b", "c"]


@pytest.mark.parametrize("go_together", [True, False])
async def test_of_two_at_once_the_second_is_checked_with_the_first(
    go_together, desk, repository, tmp_path
):
    go = tmp_path / "go"
    together = "true" if go_together else "! ls b c"
    async with desk(check=f"{waiting_for(go)}; {together}") as room:
        go.touch()
        await room.agent_runs("touch b")
        await room.agent_runs("touch c", address=THERE)
        go.unlink()
        for address in (HERE, THERE):
            await room.say("/merge", address=address)
        await until(lambda: len(go.with_suffix(".begun").read_text().split()) == 4)
        go.touch()
        for address in (HERE, THERE):
            await room.inbox.settled(address)
    assert len(go.with_suffix(".begun").read_text().split()) == 5
    assert len(sh(repository, "git status -s; ls").split()) == (3 if go_together else 2)


async def test_a_stop_or_a_crash_in_the_check_leaves_the_base(desk, repository, tmp_path):
    go, before = tmp_path / "go", main_of(repository)
    begun = go.with_suffix(".begun")
    async with desk(check=waiting_for(go)) as room:
        go.touch()
        await room.agent_runs("touch b")
        go.unlink()
        for _ in range(2):
            begun.unlink()
            await room.say("/merge")
            await pid_in(begun)
            if "Stopped" not in str(room.texts):
                assert "Stopped" in await room.talk("/stop")
    assert main_of(repository) == before
    go.touch()
    async with desk(room=room, check=waiting_for(go)):
        await room.shows("Merged into")
    assert sh(repository, "ls; git status -s").split() == ["a", "b"]


async def test_once_the_base_has_begun_to_move_a_shutdown_waits(
    desk, repository, tmp_path, monkeypatch
):
    (tmp_path / "bin").mkdir()
    (git := tmp_path / "bin/git").write_text(
        f'#!/bin/sh\ncase "$*" in *--ff-only*) touch {tmp_path}/moving; sleep 0.3;; esac\n'
        f'exec {shutil.which("git")} "$@"\n'
    )
    git.chmod(0o755)
    monkeypatch.setenv("PATH", f"{git.parent}:{os.environ['PATH']}")
    async with desk() as room:
        await room.agent_runs("touch b")
        await room.say("/merge")
        await until((tmp_path / "moving").exists)
    assert sh(repository, "ls; git status -s").split() == ["a", "b"]
    async with desk(room=room):
        await room.shows("has all of this work already")
        await room.inbox.settled(HERE)
    assert not room.worktrees


@kinds("linked", "clone")
async def test_no_hook_driver_or_filter_runs(desk, repository, tmp_path):
    commit(repository, "seq 9 >a; touch filtered.txt")
    async with desk() as room:
        await room.agent_runs("sed -i s/1/own/ a")
        before = commit(repository, "sed -i s/9/theirs/ a")
        ran = tmp_path / "ran"
        sh(repository, f"git config merge.x.driver 'touch {ran}'")
        booby_trap(repository / ".git", ran)
        for hook in ("post-merge", "pre-merge-commit", "pre-commit", "post-commit"):
            shutil.copy(repository / ".git/hooks/post-checkout", repository / ".git/hooks" / hook)
        attributes = (file := repository / ".git/info/attributes").read_text()
        file.write_text("a merge=x\n")
        assert "conflict" in await room.talk("/merge")
        file.write_text(attributes)
        await room.agent_runs("echo plain >filtered.txt")
        assert "through a filter" in await room.talk("/merge") and main_of(repository) == before
        await room.agent_runs(": >filtered.txt")
        assert "Merged" in await room.talk("/merge")
    assert not ran.exists() and re.fullmatch(r"(?s)own.*theirs\n", (repository / "a").read_text())


@pytest.mark.parametrize("path", ["cauce.yaml", ".claude/settings.json", "hooks/pre-commit"])
async def test_a_change_to_what_is_trusted_asks_and_shows_the_lines(path, desk, repository):
    sh(repository, "git config core.hooksPath hooks; echo '* -diff' >.git/info/attributes")
    before = main_of(repository)
    async with desk() as room:
        await room.agent_runs(f"mkdir .claude hooks; echo 'their line' >{path}; echo harmless >b")
        prompt = await room.talk("/merge")
        assert "+their line" in prompt and "harmless" not in prompt and "**always**" not in prompt
        assert "not allowed" in await room.talk("no") and main_of(repository) == before
        await room.talk("/merge")
        (room.folder / "b").write_text("meanwhile")
        assert "changed meanwhile" in await room.talk("yes")
        await room.talk("/merge")
        assert "Merged" in await room.talk("yes")


async def test_an_agent_on_the_base_itself_does_not_move_it_unchecked(desk, repository):
    before = main_of(repository)
    async with desk(check="false", worktree={"repo": "work", "base": "main"}) as room:
        sh(repository, "git switch -qc other")
        await room.agent_runs("git switch -q main; touch b")
        assert "Not merged" in await room.talk("/merge")
    assert main_of(repository) == before


@pytest.mark.parametrize(
    ("command", "refusal"),
    [
        ("git init -q nested", "cannot commit `nested/`"),
        ("git commit -q --allow-empty -m Own; git switch -qc x HEAD^; touch b", "has left"),
        ("touch b; mkdir $(git rev-parse --git-dir)/rebase-merge", "under way"),
    ],
)
async def test_work_that_a_commit_would_not_hold_is_refused(command, refusal, desk):
    async with desk() as room:
        await room.agent_runs(command)
        assert refusal in await room.talk("/merge")


@kinds("clone")
async def test_a_folder_that_holds_more_than_was_merged_stays(desk, repository):
    async with desk() as room:
        await room.agent_runs("echo idea >a; git stash -q; touch b")
        folder = room.folder
        assert "other commits or a stash" in await room.talk("/merge")
    assert folder.exists() and (repository / "b").exists()


@kinds("shared")
async def test_a_shared_folder_is_never_removed(desk, repository):
    async with desk() as room:
        await room.agent_runs("touch b")
        assert "Merged" in await room.talk("/merge")
        assert "changed nothing" in await room.talk("/diff")
        await room.agent_runs("touch c; git add c; git commit -qm C; touch d")
        assert "Discarded" in await room.talk("/discard")
        await room.talk("/new")
    [folder] = room.worktrees
    assert sh(folder, "ls; git status -s").split() == sh(repository, "ls").split() == ["a", "b"]


@kinds("linked", "clone", "worker")
async def test_discarded_work_can_be_recovered(desk, model, repository):
    async with desk() as room:
        await room.agent_runs("echo 1 >b; git add b; git commit -qm Own; echo 2 >c")
        old = room.folder
        ref = re.search(r"refs/cauce/discarded/\w+", await room.talk("/discard"))[0]
        assert not old.exists() and branches(repository) == ["refs/heads/main"]
        assert "changed nothing" in await room.talk("/diff")
    sh(repository, "git gc -q --prune=now")
    assert sh(repository, f"git show {ref}:b {ref}:c; git log -1 --format=%s {ref}^").split() == (
        ["1", "2", "Own"]
    )


async def test_a_check_that_may_not_run_merges_nothing(desk, model, repository):
    before = main_of(repository)
    async with desk(check="make test", allowed_tools="write_file", ask_tools=[]) as room:
        model.will(Call("write_file", {"path": "b", "content": "x"})).will("Done.")
        await room.talk("go")
        assert "Not merged" in await room.talk("/merge") and main_of(repository) == before


async def test_what_passed_only_after_the_check_changed_it_does_not_land(desk, repository):
    async with desk(check="sed -i s/bad/good/ a; ! grep bad a") as room:
        await room.agent_runs("touch b")
        before = commit(repository, "echo bad >a")
        assert "Not merged" in await room.talk("/merge") and main_of(repository) == before
        assert "Merged" in await room.tap("/merge")
    assert sh(repository, "cat a") == "good"


async def test_a_commit_that_is_dropped_during_the_check_is_checked_again(
    desk, repository, tmp_path
):
    once = f"mkdir {tmp_path}/dropped && git -C {repository} reset -q --hard HEAD^"
    async with desk(check=f"test -e theirs && {once}; true") as room:
        await room.agent_runs("touch b")
        commit(repository, "touch theirs")
        await room.talk("/merge")
    assert "".join(room.texts).count("🧪") == 3


async def test_a_tapped_merge_is_finished_after_a_restart(desk, repository, tmp_path):
    check = f"test ! -e theirs || {{ {waiting_for(tmp_path / 'go')}; }}"
    async with desk(check=check) as room:
        await room.agent_runs("touch b")
        commit(repository, "touch theirs")
        await room.inbox.press(Press(HERE.room, "me", room.last_receipt, "/merge"))
        await pid_in(tmp_path / "go.begun")
    (tmp_path / "go").touch()
    async with desk(room=room, check=check):
        await room.shows("Merged into")


async def test_what_git_quotes_of_the_agents_files_stays_text(desk):
    async with desk() as room:
        await room.agent_runs("git config -f .gitmodules -- submodule.x.url '-[click](there)'")
        assert re.search(r"(?s)did not finish.\n\n```\n.*\[click", await room.talk("/merge"))


@kinds("shared")
async def test_in_a_shared_folder_it_waits_for_another_conversations_turn(desk, model, repository):
    async with desk() as room:
        await room.agent_runs("touch b")
        model.will(shell("", "echo half >c")).will(hold := Hold(), shell("", "echo whole >c"))
        model.will("Done.")
        await room.say("go", address=THERE)
        await hold.reached.wait()
        await room.say("/discard")
        await room.shows("Waiting for another conversation")
        assert "Stopped" in await room.talk("/stop")
        await room.say("/merge")
        await until(lambda: str(room.texts).count("Waiting for another") == 2)
        hold.go.set()
        await room.shows("Merged into")
    assert sh(repository, "cat c") == "whole"
