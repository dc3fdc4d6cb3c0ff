import os
import shutil
from pathlib import Path

import pytest

from cauce.core.errors import CauceError, StartError
from tests.support.sandbox import CLONE, marker, sh

COMMIT = "git commit -q --allow-empty -m"


def refs(repository):
    return sh(repository, "git for-each-ref --format='%(refname)'").split()


def subjects(repository, ref):
    return sh(repository, f"git log --format=%s {ref} --").split()


async def test_commit_stash_and_rebase_work_and_only_its_branch_comes_back(hands, repository):
    agent = await hands(**CLONE)
    await agent.run(
        f"echo two >a && git commit -qam Two && echo three >b && git add b && {COMMIT} Three"
    )
    branch = agent.state["worktree_branch"]
    assert subjects(repository, branch) == ["Three", "Two", "One"]
    seen = await agent.run(
        "echo x >a && git stash -q && git rebase -q --onto HEAD~2 HEAD~1 && git tag v1 &&"
        "git branch main && git stash list | wc -l && ls .git/objects/info"
    )
    assert seen == "1" and subjects(repository, branch) == ["Three", "One"] and not agent.notices
    fetched = f"refs/cauce/fetched/{branch[6:]}"
    assert refs(repository) == [fetched, f"refs/heads/{branch}", "refs/heads/main"]
    assert sh(repository, f"git log -1 --format=%ae {branch}") == "owner@example.org"
    assert sh(agent.folder, "find .git/objects -type f -links +1") == ""
    await agent.run(f"git switch -qc mine && {COMMIT} Four")
    assert subjects(repository, branch)[0] == "Four"


async def test_a_branch_that_the_user_has_taken_up_is_not_moved(hands, repository):
    agent = await hands(**CLONE)
    await agent.run(f"{COMMIT} Two")
    branch = agent.state["worktree_branch"]
    sh(repository, f"git switch -q {branch}")
    await agent.run(f"{COMMIT} Three")
    assert "checked out" in agent.notices and subjects(repository, branch) == ["Two", "One"]
    sh(repository, f"{COMMIT} Mine && git switch -q main")
    await agent.run(f"{COMMIT} Four")
    assert "the clone lacks" in agent.notices and subjects(repository, branch)[0] == "Mine"
    assert subjects(repository, f"refs/cauce/fetched/{branch[6:]}")[0] == "Four"


async def test_no_git_outside_opens_the_clone(hands, repository, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    spy = f'#!/bin/sh\necho "$PWD $*" 2>/dev/null >>{tmp_path}/bin/log\n'  # Read-only inside.
    spy += f'exec {shutil.which("git")} "$@"\n'
    (tmp_path / "bin/git").write_text(spy)
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    agent = await hands(**CLONE)
    await agent.run(f"{COMMIT} Two; echo new >b")
    assert b"+new" in (await agent.agent.changes(agent.state, 0)).patch
    assert await agent.agent.release(agent.state)
    outside = (tmp_path / "bin/log").read_text().splitlines()
    [naming_it] = [line for line in outside if str(agent.folder) in line]
    assert " fetch " in naming_it and "--upload-pack=env -i" in naming_it


async def test_a_clone_cannot_bring_in_another_repository_or_a_bad_object(
    hands, repository, tmp_path
):
    sh(tmp_path, f"cp -R work other && cd other && {COMMIT} Secret")
    secret = sh(tmp_path / "other", "git rev-parse HEAD")
    agent = await hands(**CLONE)
    await agent.run(
        f"echo {tmp_path}/other/.git/objects >.git/objects/info/alternates;"
        f"echo {secret} >.git/$(git symbolic-ref HEAD)"
    )
    assert "were not fetched" in agent.notices
    assert sh(repository, f"git cat-file -e {secret} || echo absent") == "absent"
    tree = "$(printf '100644 blob %s\\t.git\\n' $(git hash-object -w a) | git mktree)"
    await agent.run(
        f"rm .git/objects/info/alternates;"
        f"git commit-tree -m Bad {tree} >.git/$(git symbolic-ref HEAD)"
    )
    assert "hasDotgit" in agent.notices and refs(repository) == ["refs/heads/main"]


async def test_diff_follows_no_link_in_the_place_of_the_index(hands, repository, tmp_path):
    marker(tmp_path / "secret")
    agent = await hands(**CLONE)
    await agent.run(f"ln -sf {tmp_path}/secret .git/index")
    with pytest.raises(CauceError, match="symbolic links"):
        await agent.agent.changes(agent.state, 0)


async def test_a_later_clone_holds_nothing_of_a_base_that_was_left(hands, repository):
    sh(repository, "git switch -qc private && echo secret >a && git commit -qam Private")
    first = await hands(**CLONE)
    everything = "git cat-file --batch-all-objects --batch | grep -ac secret || true"
    assert await first.run(everything) == "1"
    sh(repository, "git switch -q main")
    assert await hands.again(first).run(everything) == "0"
    sh(repository, f"{COMMIT} Two")
    assert await hands.again(first).run("git log --format=%s") == "Two\nOne"


async def test_a_linked_worktree_becomes_a_clone_and_never_turns_back(hands, repository):
    before = await hands(sandbox=False, **CLONE)
    await before.run(
        f"touch gone && git add . && {COMMIT} Two && rm gone && echo x >a && touch new"
    )
    agent = await hands(**CLONE)
    agent.state = dict(before.state)
    seen = await agent.run(f"git log --format=%s; git status -s; {COMMIT} Three")
    assert seen.split("\n") == ["Two", "One", " M a", " D gone", "?? new"]
    assert "private clone" in agent.notices and agent.folder == before.folder
    assert subjects(repository, agent.state["worktree_branch"])[0] == "Three"
    assert len(sh(repository, "git worktree list").splitlines()) == 1
    await agent.run("true")
    assert not agent.notices
    with pytest.raises(StartError, match="never opened outside"):
        await before.run("true")


@pytest.mark.parametrize(
    ("command", "kept"),
    [("git status; touch ~/x", False), ("touch new", True), ("echo x >a; git stash -q", True)],
)
async def test_only_an_untouched_clone_goes_with_its_home(
    command, kept, hands, repository, tmp_path
):
    agent = await hands(**CLONE)
    await agent.run(f"mkdir -p ~/cache/x && chmod 555 ~/cache && {command}")
    await agent.session.close()
    assert bool(await agent.agent.release(agent.state)) == kept
    homes = list((tmp_path / "state/homes").iterdir())
    assert [agent.folder.exists(), bool(homes), len(refs(repository)) > 1] == [kept] * 3


async def test_a_deleted_clone_is_made_again_from_its_branch(hands, repository):
    agent = await hands(**CLONE)
    await agent.run(f"{COMMIT} Two")
    shutil.rmtree(agent.folder)
    assert await agent.run("git log --format=%s") == "Two\nOne"


async def test_what_was_made_ahead_and_not_taken_is_removed(hands, repository, tmp_path):
    agent = await hands(**CLONE)
    await agent.session.prepare({})
    made = [*tmp_path.glob("state/worktrees/cauce-*"), *tmp_path.glob("state/homes/*")]
    await agent.session.close()
    assert len(made) == 4 and not any(map(Path.exists, made))


async def test_a_shallow_repository_will_do(hands, repository, tmp_path):
    sh(tmp_path, f"cd work && {COMMIT} Two && git clone -q --depth 1 file://$PWD ../shallow")
    agent = await hands(**CLONE | {"worktree": {"repo": "shallow"}})
    await agent.run(f"{COMMIT} Three")
    assert subjects(tmp_path / "shallow", agent.state["worktree_branch"]) == ["Three", "Two"]
