"""What a workspace refuses, so that no work is lost and no limit is passed."""

import os
from dataclasses import replace

import pytest

from cauce.core.errors import CauceError
from cauce.core.race_steps import MAX_PACK_BYTES
from cauce.core.removal import Always, IfCopied
from cauce.core.rules import Boundary
from cauce.core.settings import WorktreeSettings
from cauce.core.state import WorktreeRecord
from cauce.core.work import Comparison, TurnSnapshots
from cauce.process.launcher import PlainLauncher
from cauce.workspace import landing
from cauce.workspace.attachments import saved_files
from cauce.workspace.forks import start_in
from cauce.workspace.git import copy_index
from cauce.workspace.snapshots import TooLarge
from cauce.workspace.spec import WorkspaceSpec
from cauce.workspace.undo import ChangedSince, undo_in_shared_folder
from cauce.workspace.worktrees import Worktrees
from tests.support.desk import commit, main_of
from tests.support.sandbox import sh

ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


@pytest.fixture
def worktrees(repository, tmp_path):
    spec = WorkspaceSpec(tmp_path / "state", Boundary(), PlainLauncher(), ENV, ENV)
    return Worktrees(WorktreeSettings(), spec, agent="main", config_dir=repository)


@pytest.fixture
async def checkout(worktrees):
    worktrees.adopt(checkout := await worktrees.acquire({}))
    return checkout


@pytest.fixture
async def branch(worktrees, checkout):
    return await worktrees.branch(checkout)


@pytest.fixture
def unfinished_merge(branch, repository):
    commit(repository, "echo theirs >a")
    commit(branch.copy.path, "echo own >a")
    sh(branch.copy.path, "! git merge -q main")


async def test_conflict_markers_are_not_committed(branch, unfinished_merge):
    with pytest.raises(CauceError, match="Conflict markers are left in `a`"):
        await branch.commit(await branch.snapshots.take(), "Work")


async def test_a_race_does_not_begin_in_the_middle_of_a_merge(branch, unfinished_merge, repository):
    (branch.copy.path / "a").write_text("settled\n")
    with pytest.raises(CauceError, match="merge is under way"):
        await start_in(branch, main_of(repository), {}, main_of(repository))


async def test_work_with_a_history_of_its_own_is_neither_joined_nor_pushed(branch, repository):
    alone = commit(branch.copy.path, "git checkout -q --orphan alone", "Alone")
    with pytest.raises(CauceError, match="shares no history"):
        await branch.fork_point(alone, began_at="")
    with pytest.raises(CauceError, match="cannot join"):
        await landing.join(branch.repository, main_of(repository), alone, "Merge")
    assert not await landing.holds(branch.repository, main_of(repository), alone)


async def test_the_base_is_not_moved_in_a_folder_of_another_repository(branch, repository):
    old, new = main_of(repository), commit(branch.copy.path, "touch b")
    sh(
        repository,
        "git worktree add -qb base ../other && rm -r ../other && git clone -q . ../other",
    )
    with pytest.raises(landing.Refused, match="another repository"):
        await landing.advance(branch.repository, "refs/heads/base", old, new)
    assert not (repository.parent / "other/b").exists()


async def test_commits_on_the_branch_that_the_folder_has_left_count_as_work(branch, repository):
    commit(branch.copy.path, "touch b")
    sh(branch.copy.path, "git checkout -q --detach main")
    assert await branch.work_beyond(main_of(repository)) == "commits of yours on its branch"


async def test_a_nested_repository_counts_as_work(branch, repository):
    sh(branch.copy.path, "git init -q nested")
    assert await branch.work_beyond(main_of(repository)) == "`nested/`"


async def test_a_race_leaves_a_folder_that_was_changed_after_it_was_copied(
    worktrees, checkout, repository
):
    (checkout.path / "later").write_text("mine")
    assert await worktrees.release(checkout.state, IfCopied(main_of(repository)))
    assert (checkout.path / "later").exists()


async def test_a_race_leaves_a_branch_whose_commits_nothing_else_holds(
    worktrees, checkout, branch, repository
):
    tip = commit(checkout.path, "touch b")
    sh(repository, f"git worktree remove {checkout.path}")
    assert await worktrees.release(checkout.state, Always(main_of(repository), "refs/cauce/kept"))
    assert await branch.repository.branch_tip(branch.name) == tip


async def test_an_attempt_that_was_removed_is_not_made_again_to_be_compared(
    worktrees, checkout, repository
):
    sh(repository, f"git worktree remove {checkout.path}")
    with pytest.raises(CauceError, match="folder is gone"):
        await worktrees.compare(checkout.state, Comparison("HEAD"), "")


async def test_a_folder_that_git_has_forgotten_is_neither_used_nor_replaced(
    worktrees, checkout, repository
):
    sh(repository, "rm -r .git/worktrees")
    with pytest.raises(CauceError, match="no longer a worktree"):
        await worktrees.acquire(checkout.state)
    assert (checkout.path / "a").exists()


async def test_a_branch_of_another_repository_is_not_removed_here(worktrees, checkout, tmp_path):
    record = replace(WorktreeRecord.read(checkout.state), repository=str(tmp_path))
    assert await worktrees.release(record.entries(), IfCopied(record.base)) == [record.branch]
    assert checkout.path.exists()


@pytest.mark.parametrize(
    ("limit", "said"),
    [("MAX_FILES", "files are"), ("MAX_BYTES", "MiB"), ("SNAPSHOT_SECONDS", "s.")],
)
async def test_a_snapshot_keeps_to_its_limits(limit, said, branch, monkeypatch):
    monkeypatch.setattr(f"cauce.workspace.snapshots.{limit}", 0)
    (branch.copy.path / "b").write_text("new")
    with pytest.raises(TooLarge, match=f"over 0 {said}"):
        await branch.snapshots.take()


async def test_in_a_shared_folder_a_turn_that_was_cut_off_is_not_taken_back(branch):
    turn = TurnSnapshots("1", await branch.snapshots.take())
    (branch.copy.path / "b").write_text("whose?")
    with pytest.raises(ChangedSince, match="cut off"):
        await undo_in_shared_folder(branch.snapshots, turn)


def test_an_index_that_is_a_link_or_a_pipe_is_not_copied(tmp_path):
    (tmp_path / "private").write_text("not for the sandbox")
    (tmp_path / "link").symlink_to(tmp_path / "private")
    os.mkfifo(tmp_path / "pipe")
    for index in ("link", "pipe"):
        with pytest.raises(CauceError, match=index):
            copy_index(tmp_path / index, tmp_path / "copy")
        assert not (tmp_path / "copy").exists()


def test_a_race_copies_no_attachment_through_a_link_or_past_its_limit(tmp_path):
    sh(tmp_path, "mkdir attachments; seq 3 >private; cd attachments; ln -s ../private link")
    sh(tmp_path, "echo 1 | tee attachments/first attachments/second")
    link, first, second = (f"attachments/{name}" for name in ("link", "first", "second"))
    assert not saved_files(tmp_path, [link, "private"], MAX_PACK_BYTES)
    assert list(saved_files(tmp_path, [first, second], 3)) == [first]


@pytest.mark.parametrize(
    "losing",
    [
        "git checkout -q --detach; git commit -q --allow-empty -m Aside; git checkout -q -",
        "git reflog expire --expire=all --all",
    ],
)
async def test_a_merged_folder_stays_if_it_may_have_left_a_commit_behind(
    losing, worktrees, checkout, repository
):
    sh(repository, f"git merge -q {commit(checkout.path, 'touch b')}")
    [kept] = await worktrees.kept()
    assert await kept.is_merged()
    sh(checkout.path, losing)
    assert not await kept.prune()


async def test_of_several_remotes_none_is_guessed(branch, repository):
    sh(repository, "git remote add one ../one && git remote add two ../two")
    with pytest.raises(CauceError, match="no remote `origin`"):
        await branch.remotes.branch_for("refs/heads/main")


async def test_output_that_was_cut_does_not_pass_for_all_of_it(branch):
    with pytest.raises(CauceError, match="over the limit"):
        await branch.repository.output("log", max_output=10)
