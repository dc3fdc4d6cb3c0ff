"""cauce's own git starts no program that a repository names, however it came to name it."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.agents import agent_entry
from tests.support.command import cauce, make_repository, write_config
from tests.support.memory_channel import MemoryChannel
from tests.support.samples import leaks, secrets
from tests.support.traps import booby_trap
from tests.support.waiting import until

COMMIT = "git -c user.name=test -c user.email=test@example.org commit -qm Change"


def sh(folder, script):
    subprocess.run(script, shell=True, cwd=folder, check=True, capture_output=True)


@pytest.fixture
def repository(work, model):
    model.otherwise = lambda seen: ["ok"]
    make_repository(work)
    sh(work, f"echo one | tee a.txt > filtered.txt && git add . && {COMMIT}")
    return work


@pytest.fixture
def in_worktree(serving_in, repository):
    return lambda room: serving_in(room, working_dir="{{worktree}}", worktree={"repo": "work"})


async def test_diff_of_a_folder(serving_in, repository, tmp_path):
    booby_trap(repository / ".git", tmp_path / "marker")
    async with serving_in(room := MemoryChannel()):
        sh(repository, "echo two > a.txt; echo new > b.txt; echo own > filtered.txt")
        summary = await room.talk("/diff")
    assert "2 files changed" in summary and "filtered.txt may have changed" in summary
    assert "+own" not in summary
    assert "-one\n+two" in summary and not (tmp_path / "marker").exists()
    sh(repository, "git status")
    assert (tmp_path / "marker").exists()


@pytest.mark.parametrize("tracked", [False, True])
async def test_diff_beside_a_nested_repository(tracked, serving_in, repository, tmp_path):
    (nested := repository / "deps/nested").mkdir(parents=True)
    (repository / "deps/new.txt").write_text("new")
    sh(nested, f"git init -q && echo one > filtered.txt && git add . && {COMMIT}")
    if tracked:
        sh(repository, f"git add deps && {COMMIT} && echo deps > .gitignore")
    booby_trap(nested / ".git", tmp_path / "marker")
    async with serving_in(room := MemoryChannel()):
        sh(repository, "echo two > a.txt; echo two > deps/nested/filtered.txt")
        summary = await room.talk("/diff")
    assert "a.txt" in summary and "deps/nested/ is a repository of its own" in summary
    assert not (tmp_path / "marker").exists()


async def test_diff_shows_a_folder_that_took_a_files_place(serving_in, repository):
    async with serving_in(room := MemoryChannel()):
        sh(repository, "rm a.txt; mkdir a.txt new; echo 1 | tee a.txt/b > 'new/año *'")
        summary = await room.talk("/diff")
    assert "a.txt/b" in summary and "new/año *" in summary


async def test_making_and_removing_a_worktree(in_worktree, repository, tmp_path):
    booby_trap(repository / ".git", tmp_path / "marker")
    async with in_worktree(room := MemoryChannel()):
        assert await room.talk("go") == "ok"
        assert await room.talk("/new") == "Started a new conversation."
    assert not (tmp_path / "marker").exists()


async def test_a_worktree_is_not_led_to_another_git_folder(in_worktree, tmp_path):
    async with in_worktree(room := MemoryChannel()):
        await room.talk("go")
        [tree] = (tmp_path / "state/worktrees").glob("cauce-*")
        sh(tree, "git init -q --bare g && git -C g config core.bare false; echo two > a.txt")
        booby_trap(tree / "g", tmp_path / "marker")
        (tree / ".git").write_text("gitdir: g\n")
        patch = await room.talk("/diff a.txt")
        assert "work is kept" in await room.talk("/new")
    assert "-one\n+two" in patch and not (tmp_path / "marker").exists()


async def test_a_folder_keeps_the_repository_that_it_had_at_the_start(serving_in, repository):
    (repository / "sub").mkdir()
    async with serving_in(room := MemoryChannel(), working_dir="work/sub"):
        sh(repository / "sub", "echo new > b.txt; echo 'gitdir: nowhere' > .git")
        assert "sub/b.txt" in await room.talk("/diff")


async def test_unless_it_is_made_a_repository_itself(serving_in, repository):
    (repository / "sub").mkdir()
    async with serving_in(room := MemoryChannel(), working_dir="work/sub"):
        make_repository(repository / "sub")
        (repository / "sub/b.txt").write_text("new")
        assert "`b.txt` (new file)" in await room.talk("/diff")


async def test_a_folder_is_not_taken_for_a_git_folder(serving_in, work, tmp_path):
    make_repository(tmp_path)
    sh(work, "git init -q --bare . && git config core.bare false && git config core.worktree .")
    async with serving_in(room := MemoryChannel()):
        assert "cannot use bare repository" in await room.talk("/diff")


async def test_no_signature_is_checked(in_worktree, repository, tmp_path):
    (checker := tmp_path / "gpg").write_text(f"#!/bin/sh\ntouch {tmp_path}/marker\n")
    checker.chmod(0o755)
    sh(repository, f"git config log.showSignature true && git config gpg.program {checker}")
    signed = "sed '/^committer/a gpgsig -----BEGIN PGP SIGNATURE-----'"
    commit = f"git cat-file commit HEAD | {signed} | git hash-object -t commit -w --stdin"
    sh(repository, f"git reset -q $({commit})")
    async with in_worktree(room := MemoryChannel()):
        assert await room.talk("go") == "ok"
    assert not (tmp_path / "marker").exists()


async def test_doctor(api_env, tmp_path, work):
    make_repository(tmp_path)
    write_config(tmp_path, agents=[agent_entry("sonnet")])
    (tmp_path / ".env").write_text("A=b\n")
    booby_trap(tmp_path / ".git", tmp_path / "marker")
    assert "git could commit it" in (await cauce(tmp_path, "doctor", env=api_env)).out
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("command", "compared"), [("git-lfs {} -- %f", True), ("tr a-zA-Z A-Za-z", False)]
)
async def test_a_checkout_has_its_filters_and_diff_only_that_of_git_lfs(
    command, compared, in_worktree, repository, tmp_path, monkeypatch
):
    (program := tmp_path / "git-lfs").write_text("#!/bin/sh\ntr a-zA-Z A-Za-z\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    name = "lfs" if compared else "crypt"
    for way in ("clean", "smudge"):
        sh(repository, f"git config filter.{name}.{way} '{command.format(way)}'")
    sh(repository, f"echo 'a.txt filter={name}' > .git/info/attributes")
    async with in_worktree(room := MemoryChannel()):
        await room.talk("go")
        [file] = tmp_path.glob("state/worktrees/cauce-*/a.txt")
        assert file.read_text() == "ONE\n"
        file.write_text("TWO\n")
        patch = await room.talk("/diff")
    assert "a.txt" in patch and ("-one\n+two" in patch) == compared


async def test_git_cuts_no_secret_short_before_it_is_masked(serving_in, repository):
    token, core = secrets()["GitHub"]
    lines = [f"call('{'x' * 50}', '{token}')", *(f"    {n}" for n in range(9))]
    (repository / "a.txt").write_text("\n".join(lines))
    sh(repository, f"git add . && {COMMIT}")
    async with serving_in(room := MemoryChannel()):
        (repository / "a.txt").write_text("\n".join([*lines, "more"]))
        (repository / f"{token}{'.bak' * 8}").write_text("a\n")
        assert "[redacted]" in await room.talk("/diff")
    assert not leaks(core, f"{room.frames}{room.files}")


async def test_git_is_not_killed_with_cauce(tmp_path):
    (tmp_path / "git").write_text(
        f"#!/bin/sh\nkill -s KILL $PPID; sleep 0.5; touch '{tmp_path}/finished'\n"
    )
    (tmp_path / "git").chmod(0o755)
    program = (
        "import asyncio, os, pathlib; from cauce.workspace.git import Git\n"
        "from cauce.process.launcher import PlainLauncher\n"
        "asyncio.run(Git.find(pathlib.Path.cwd(), os.environ, PlainLauncher()))"
    )
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}"}
    parent = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=env)
    assert parent.returncode == -signal.SIGKILL
    await until((tmp_path / "finished").exists, 20)
