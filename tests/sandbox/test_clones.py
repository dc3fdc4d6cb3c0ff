import asyncio
import os
import re
import shutil
from pathlib import Path

import pytest

from cauce.core.errors import CauceError, ConfigError, StartError
from tests.support.sandbox import CLONE, marker, pids_of, sh
from tests.support.tools import shell
from tests.support.waiting import until

COMMIT = "git commit -q --allow-empty -m"


def refs(repository):
    return sh(repository, "git for-each-ref --format='%(refname)'").split()


def ref_in(notice):
    return re.search(r"`(refs/.*?)`", notice)[1]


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
    assert seen == "1" and subjects(repository, branch) == ["Three", "One"]
    assert subjects(repository, ref_in(agent.notices)) == ["Three", "Two", "One"]
    assert refs(repository)[2:] == [f"refs/heads/{branch}", "refs/heads/main"]
    assert sh(repository, f"git log -1 --format=%ae {branch}") == "owner@example.org"
    assert sh(agent.folder, "find .git/objects -type f -links +1") == ""
    await agent.run(f"git switch -qc mine && {COMMIT} Four")
    assert subjects(repository, branch)[0] == "Four" and not agent.notices


@pytest.mark.parametrize("leave", ["switch -qc other HEAD~1", "checkout -q --detach HEAD~1"])
async def test_work_beside_its_branch_takes_nothing_back(leave, hands, repository):
    agent = await hands(**CLONE)
    await agent.run(f"{COMMIT} Two && git {leave} && {COMMIT} Aside")
    assert subjects(repository, agent.state["worktree_branch"]) == ["Two", "One"]
    assert subjects(repository, ref_in(agent.notices)) == ["Aside", "One"]
    await agent.run("true")
    assert not agent.notices


async def test_a_branch_that_the_user_has_taken_up_is_not_moved(hands, repository):
    agent = await hands(**CLONE)
    await agent.run(f"{COMMIT} Two")
    branch = agent.state["worktree_branch"]
    sh(repository, f"git switch -q {branch}")
    await agent.run(f"{COMMIT} Three")
    assert "checked out" in agent.notices and subjects(repository, branch) == ["Two", "One"]
    shutil.rmtree(agent.folder)
    assert await agent.run("git log -1 --format=%s") == "Three"
    sh(repository, f"{COMMIT} Mine && git switch -q main")
    await agent.run(f"{COMMIT} Four")
    assert "commits of yours" in agent.notices and subjects(repository, branch)[0] == "Mine"
    assert subjects(repository, ref_in(agent.notices))[0] == "Four"


@pytest.mark.parametrize("on", [True, False], ids=["sandbox", "no sandbox"])
async def test_no_git_outside_opens_the_clone(on, hands, repository, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    spy = f'#!/bin/sh\necho "$PWD $*" 2>/dev/null >>{tmp_path}/bin/log\n'  # Read-only inside.
    spy += f'exec {shutil.which("git")} "$@"\n'
    (tmp_path / "bin/git").write_text(spy)
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    agent = await hands(sandbox=on, **CLONE)
    await agent.run(f"{COMMIT} Two; echo new >b")
    assert b"+new" in (await agent.agent.changes(agent.state, 0)).patch
    assert await agent.agent.release(agent.state)
    outside = (tmp_path / "bin/log").read_text().splitlines()
    naming_it = [line for line in outside if str(agent.folder) in line]
    assert naming_it and all("--upload-pack=env -i" in line for line in naming_it) == on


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


@pytest.mark.parametrize("leave", ["switch -qc other HEAD~1", "checkout -q --detach HEAD~1"])
async def test_a_move_keeps_what_is_checked_out_beside_the_branch(leave, hands, repository):
    before = await hands(sandbox=False, **CLONE)
    look = "git status -sb; git log --all --format=%s | sort"
    seen = await before.run(f"{COMMIT} Two && git {leave} && {COMMIT} Aside && {look}")
    agent = await hands(**CLONE)
    agent.state = dict(before.state)
    assert await agent.run(look) == seen


@pytest.mark.parametrize(
    ("command", "obstacle"),
    [
        ("git -c protocol.file.allow=always submodule add -q ../../../work lib", "submodules"),
        ("echo 'a filter=crypt' >.gitattributes", "filter"),
        (f"{COMMIT} Two && git rebase -q --exec false HEAD~1", "rebase"),
    ],
)
async def test_a_worktree_that_a_clone_could_not_hold_is_left(command, obstacle, hands, repository):
    before = await hands(sandbox=False, **CLONE)
    await before.run(command.replace("../../../work", str(repository)))
    agent = await hands(**CLONE)
    agent.state = dict(before.state)
    with pytest.raises(StartError, match=obstacle):
        await agent.say("go")
    assert (before.folder / ".git").is_file()


async def test_a_partial_clone_is_refused_with_a_cure_that_works(hands, repository, tmp_path):
    sh(repository, "echo two >a && git commit -qam Two && git config uploadpack.allowFilter true")
    sh(tmp_path, f"git clone -q --filter=blob:none file://{repository} partial")
    settings = CLONE | {"worktree": {"repo": "partial"}}
    with pytest.raises(ConfigError, match="partial clone") as refusal:
        await hands(**settings)
    sh(tmp_path / "partial", re.search("`(git .*?)`", str(refusal.value))[1])
    assert await (await hands(**settings)).run("git show HEAD~1:a") == "one"


async def test_commits_whose_history_is_cut_off_are_reported(hands, repository):
    agent = await hands(**CLONE)
    await agent.run(f"{COMMIT} Two && git rev-parse HEAD >.git/shallow && {COMMIT} Three")
    assert "history is missing" in agent.notices


async def test_what_the_user_ignores_stays_ignored(hands, repository):
    (Path.home() / ".config/git").mkdir(parents=True)
    (Path.home() / ".config/git/ignore").write_text("everywhere\n")
    (repository / ".git/info/exclude").write_text("here\n")
    agent = await hands(**CLONE)
    assert await agent.run("echo x | tee everywhere here >new; git status -s") == "?? new"
    assert (await agent.agent.changes(agent.state, 0)).patch.count(b"+x") == 1


async def test_a_stop_ends_a_fetch_that_hangs(hands, repository, model, monkeypatch):
    for module in ("session", "work.reporter"):
        monkeypatch.setattr(f"cauce.agent.{module}.AFTER_A_STOP_SECS", 0.1)
    agent = await hands(**CLONE)
    model.will(shell("", "rm .git/HEAD && mkfifo .git/HEAD")).will("Done.")
    turn = asyncio.create_task(agent.say("go"))
    await until(lambda: agent.results and pids_of(f"--git-dir={agent.folder}/.git", "git"))
    await agent.session.interrupt()
    assert (await turn).content == "Done." and "not fetched" in agent.notices
    assert "no receipt" in agent.notices
