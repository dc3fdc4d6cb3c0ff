import asyncio
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cauce.core.errors import ConfigError, StartError
from cauce.core.rules import Boundary
from cauce.core.settings import WorktreeSettings
from cauce.core.state import WorktreeRecord
from cauce.process.launcher import PlainLauncher
from cauce.workspace.spec import WorkspaceSpec
from cauce.workspace.worktrees import Worktrees
from tests.support.waiting import pid_in, running, until

ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"} | {
    f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}
COMMIT = "git commit -q --allow-empty -m work"


def sh(folder, script):
    return subprocess.check_output(script, shell=True, cwd=folder, env=ENV, text=True).strip()


@pytest.fixture
def repo(tmp_path):
    (folder := tmp_path / "repo").mkdir()
    sh(folder, f"git init -qb main && echo 'deps*' >.gitignore && touch a && git add . && {COMMIT}")
    return folder


def branch_of(checkout):
    return WorktreeRecord.read(checkout.state).branch


def trees(repo, agent="coder", env=ENV, **settings):
    spec = WorkspaceSpec(repo.parent, Boundary(), PlainLauncher(), env, env)
    return Worktrees(WorktreeSettings(**settings), spec, agent=agent, config_dir=repo)


async def test_check_names_what_is_wrong(repo, tmp_path):
    with pytest.raises(ConfigError, match=r"worktree\.base: `--all` is no branch"):
        await trees(repo, base="--all").check()
    with pytest.raises(StartError, match="needs git"):
        await trees(repo, env={"PATH": str(tmp_path)}).check()
    with pytest.raises(ConfigError, match="not a git repository"):
        await trees(tmp_path).check()
    sh(tmp_path, "git init -q")
    with pytest.raises(ConfigError, match="first commit"):
        await trees(tmp_path).check()


async def test_conversations_do_not_share_and_a_restart_does_not_repeat_setup(repo):
    first = trees(repo, agent="../Señor @{x}.lock", setup="echo ran >>deps")
    one, two = await asyncio.gather(first.acquire({}), first.acquire({}))
    assert one.path != two.path
    assert one.path.parent == repo.parent / "worktrees"
    assert await trees(repo, setup="echo ran >>deps").acquire(one.state) == one
    assert (one.path / "deps").read_text() == "ran\n"


async def test_an_untouched_worktree_leaves_nothing_and_can_start_afresh(repo):
    worktrees = trees(repo, setup="mkdir deps && touch deps/x made && echo lock >a")
    tree = await worktrees.acquire({})
    sh(tree.path, "git status && git reset -q")
    sh(repo, f"{COMMIT} && echo mine >a && git stash -q")
    assert await worktrees.release(tree.state) == []
    assert not tree.path.exists()
    assert sh(repo, "git branch") == "* main"
    again = await worktrees.acquire(tree.state)
    assert again.state["worktree_base"] == sh(repo, "git rev-parse main")


@pytest.mark.parametrize(
    "work",
    [
        COMMIT,
        f"git switch -qc other && {COMMIT} && git switch -q -",
        f"git switch -q --detach && {COMMIT} && git switch -q -",
        f'git switch -q --detach && {COMMIT} && rm -rf "$PWD"',
        "echo x >a",
        "rm a",
        "touch new",
        "touch deps/new",
        "echo x >deps/x",
        "echo x >a && git stash -q",
    ],
)
async def test_work_is_never_removed(repo, work):
    worktrees = trees(repo, setup="mkdir deps && touch deps/x")
    tree = await worktrees.acquire({})
    sh(tree.path, work)
    assert await worktrees.release(tree.state) == [branch_of(tree)]
    assert str(tree.path) in sh(repo, "git worktree list")


async def test_a_deleted_folder_comes_back_with_its_commits(repo):
    worktrees = trees(repo, setup="touch deps")
    tree = await worktrees.acquire({})
    commit = sh(tree.path, f"{COMMIT} && git rev-parse HEAD")
    shutil.rmtree(tree.path)
    assert await worktrees.acquire(tree.state) == tree
    assert sh(tree.path, "test -f deps && git rev-parse HEAD") == commit
    assert await worktrees.release(tree.state) == [branch_of(tree)]


async def test_a_deleted_folder_with_no_work_leaves_no_branch(repo):
    tree = await trees(repo).acquire({})
    shutil.rmtree(tree.path)
    assert await trees(repo).release(tree.state) == []
    assert sh(repo, "git branch") == "* main"


async def test_a_shared_worktree_is_set_up_once_and_never_removed(repo):
    def shared(agent):
        return trees(repo, agent, shared=True, setup="echo ran >>deps")

    one, two, other = await asyncio.gather(*(shared(n).acquire({}) for n in ("a b", "a b", "a/b")))
    assert one.path == two.path != other.path
    assert (one.path / "deps").read_text() == "ran\n"
    assert await shared("a b").release(one.state) == [branch_of(one)]
    assert await trees(repo, "a b").release(one.state) == [branch_of(one)]


async def test_a_plain_push_never_lands_on_the_base(repo):
    sh(repo, "git clone -q --bare . ../origin && git remote add origin ../origin")
    sh(repo, f"git remote set-url origin {repo.parent}/origin && git fetch -q")
    sh(repo, "git config push.default upstream")
    tree = await trees(repo, base="origin/main").acquire({})
    sh(tree.path, f"{COMMIT} && git push -q && git switch -qc fix origin/main")
    sh(tree.path, f"{COMMIT} && git push -q")
    origin = repo.parent / "origin"
    counts = [sh(origin, f"git rev-list --count {ref}") for ref in ("main", branch_of(tree), "fix")]
    assert counts == ["1", "2", "2"]
    assert sh(repo, "git config push.default; git status --short") == "upstream"


async def test_a_failed_setup_is_told_and_tried_again(repo):
    worktrees = trees(repo, setup=f"test -f {repo}/fixed || {{ echo no luck >&2; exit 3; }}")
    with pytest.raises(StartError, match=r"(?s)status 3.*no luck"):
        await worktrees.acquire({})
    assert sh(repo, "git branch; touch fixed") == "* main"
    assert (await worktrees.acquire({})).path.is_dir()


async def test_a_killed_cauce_leaves_neither_its_setup_nor_the_half_made_worktree(repo):
    setup = f"sleep 60 & echo $! > {repo}/pid; kill -s KILL $PPID; wait"
    code = (
        "import asyncio, pathlib, sys\n"
        "from tests.workspace.test_worktrees import trees\n"
        "asyncio.run(trees(pathlib.Path(sys.argv[1]), setup=sys.argv[2]).acquire({}))"
    )
    cauce = await asyncio.create_subprocess_exec(
        sys.executable, "-c", code, repo, setup, cwd=Path(__file__).parents[2]
    )
    assert await cauce.wait() == -signal.SIGKILL
    pid = await pid_in(repo / "pid")
    await until(lambda: not running(pid), 20)
    assert "cauce/" in sh(repo, "git branch")
    await trees(repo).reclaim()
    assert sh(repo, "git branch; ls ../worktrees") == "* main"


async def test_cancelling_setup_leaves_nothing(repo):
    task = asyncio.create_task(trees(repo, setup=f"touch {repo}/began; sleep 100").acquire({}))
    while not (repo / "began").exists():
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert sh(repo, "git branch; ls ../worktrees") == "* main"
