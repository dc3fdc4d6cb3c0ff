"""Where a new conversation starts, and what becomes of the folders of old ones."""

import shutil

import pytest

from cauce.app.setup import read_config
from cauce.cli.init.check_proposal import proposed_check
from tests.support.command import cauce
from tests.support.desk import commit, kinds, main_of
from tests.support.sandbox import sh
from tests.support.waiting import until


@pytest.fixture
def colleague(repository, tmp_path):
    sh(tmp_path, "git clone -q --bare work remote.git; git clone -q remote.git colleague")
    sh(repository, f"git remote add origin {tmp_path}/remote.git; git push -qu origin main")
    sh(tmp_path / "colleague", "git config user.name C; git config user.email c@example.org")
    return tmp_path / "colleague"


@kinds("clone")
async def test_a_remote_base_is_fetched_also_for_a_folder_made_ahead(desk, colleague, tmp_path):
    async with desk(worktree={"repo": "work", "base": "origin/main"}) as room:
        await until(lambda: list(tmp_path.glob("state/worktrees/*.seal")))
        commit(colleague, "touch theirs")
        sh(colleague, "git push -q")
        assert "`seen`" in await room.agent_runs("cp theirs seen")


async def test_a_fetch_that_hangs_is_given_up_and_told(desk, colleague, repository, monkeypatch):
    monkeypatch.setattr("cauce.workspace.base.FETCH_SECONDS", 0.2)
    sh(repository, "git config remote.origin.uploadpack 'sleep 300; :'")
    async with desk(worktree={"repo": "work", "base": "origin/main"}) as room:
        await room.agent_runs("touch b")
    assert "as it was last fetched" in room.texts[0] and "`b`" in room.texts[-1]


async def test_after_a_push_to_the_base_the_bug_is_not_back(desk, colleague, repository):
    async with desk() as room:
        await room.agent_runs("echo fixed >a; git commit -qam Fix; git push -q origin HEAD:main")
        assert await room.talk("/new") == "Started a new conversation."
        assert not room.worktrees
        assert "`seen`" in await room.agent_runs("grep fixed a >seen || rm seen")
        assert "behind its upstream" in room.texts[-2] and "1 file" in await room.talk("/diff")


async def test_an_empty_submodule_is_told_once(desk, colleague, repository):
    commit(repository, f"git -c protocol.file.allow=always submodule -q add {colleague} lib")
    async with desk() as room:
        await room.agent_runs("touch b")
        await room.agent_runs("touch c")
        assert str(room.texts).count("submodules are empty here: `lib`") == 1
        assert "is removed" in await room.talk("/merge")


@kinds("linked", "clone")
async def test_after_the_repository_is_renamed_the_work_goes_on(desk, repository, tmp_path):
    async with desk() as room:
        await room.agent_runs("echo unsaved >b")
    moved = repository.rename(tmp_path / "renamed")
    async with desk(room=room, worktree={"repo": "renamed"}):
        assert "`c` +1" in await room.agent_runs("git status -s >/dev/null && cp b c")
        assert "Merged" in await room.talk("/merge")
    assert (moved / "c").read_text() == "unsaved\n"


async def test_or_else_the_room_is_told_the_old_branch(desk, repository, tmp_path):
    sh(tmp_path, "git clone -q work other")
    async with desk() as room:
        await room.agent_runs("touch b")
        branch = sh(room.folder, "git branch --show-current")
    repository.rename(tmp_path / "gone")
    async with desk(room=room, worktree={"repo": "other"}):
        await room.agent_runs("touch c")
    assert f"earlier work is on the branch `{branch}`" in room.texts[-2]


@kinds("linked", "clone")
async def test_worktrees_lists_all_and_prunes_only_what_is_merged(
    desk, repository, api_env, tmp_path
):
    async def branch_with(name, more=""):
        await room.agent_runs(f"touch {name}; git add .; git commit -qm {name}; {more}")
        return sh(repository, f"git branch --format='%(refname:short)' --contains ':/^{name}'")

    async def run(*args):
        return (await cauce(tmp_path, "worktrees", *args, env=api_env)).out

    async with desk() as room:
        made = {}
        for name, more in {"merged": "", "squashed": "", "dirty": "touch more", "open": ""}.items():
            made[name] = await branch_with(name, more)
            await room.talk("/new")
        made["current"] = await branch_with("current")
        sh(repository, f"git merge -q --no-edit {made['merged']} {made['dirty']} {made['current']}")
        sh(repository, f"git merge -q --squash {made['squashed']}; git commit -qm Squashed")
        sh(repository, f"git switch -qc review {made['open']}")
        lines = {line.split()[0]: line for line in (await run()).splitlines()}
        assert len(lines) == 5 and "in use" in lines[made["current"]]
        assert [name for name in made if "  merged" in lines[made[name]]] == ["merged", "squashed"]
        assert (await run("prune")).endswith("2 removed, 3 kept.\n")
        assert len(room.worktrees) == 3 and made["merged"] not in sh(repository, "git branch")
        shutil.rmtree(tmp_path / "state/snapshots")  # The base's name goes with that.
        sh(repository, "git switch -q --detach")
        assert (await run("prune")).endswith("0 removed, 3 kept.\n")


@kinds("shared")
async def test_a_shared_folder_is_not_pruned(desk, api_env, tmp_path):
    async with desk() as room:
        await room.agent_runs("touch b")
        await room.talk("/merge")
    assert (await cauce(tmp_path, "worktrees", "prune", env=api_env)).out == "0 removed, 1 kept.\n"


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"Makefile": "all:\r\ntest: all\r\n", "go.mod": ""}, "make test"),
        ({"Makefile": "test := 1\n", "go.mod": ""}, "go test ./..."),
        ({"package.json": '{"scripts": {"test": "jest"}}', "yarn.lock": ""}, "yarn test"),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test specified"}}'}, ""),
        ({"test_a.py": ""}, "python3 -m pytest -q"),
        ({"pyproject.toml": "[tool.pytest]", "uv.lock": ""}, "uv run pytest -q"),
    ],
)
def test_the_check_that_is_proposed(files, check, work):
    for name, text in files.items():
        (work / name).write_text(text)
    assert proposed_check(work) == check


@pytest.mark.parametrize(("flags", "check"), [([], "cargo test"), (["--check", "None"], None)])
async def test_init_writes_it(flags, check, repository):
    commit(repository, "touch Cargo.toml")
    ran = await cauce(repository, "init", "--model", "ollama/m", "--channel", "web", *flags)
    assert ran.status == 0
    assert read_config(repository / "cauce.yaml").agent().settings.check == check


@kinds("clone")
@pytest.mark.parametrize(
    ("command", "said"), [("/merge", "shares no history with `main`"), ("/discard", "Discarded")]
)
async def test_work_on_a_repository_that_was_made_anew_can_only_be_discarded(
    command, said, desk, repository
):
    async with desk() as room:
        await room.agent_runs("touch b")
    sh(repository, "mv .git/config .; rm -rf .git; git init -q -b main; mv config .git")
    anew = commit(repository, "touch anew")
    async with desk(room=room):
        assert said in await room.talk(command)
    assert main_of(repository) == anew
