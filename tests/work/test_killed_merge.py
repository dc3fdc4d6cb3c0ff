"""SIGKILL in the middle of `/merge`, of a real `cauce chat`."""

import os
import shutil
import signal

import pytest

from tests.support.agents import agent_entry
from tests.support.command import cauce, write_config
from tests.support.desk import commit, main_of
from tests.support.sandbox import CLONE, sh
from tests.support.tools import shell
from tests.support.waiting import until

# Kills the cauce that starts it, once, and then goes on to be git.
DEADLY_GIT = """#!/bin/sh
case " $* " in *" {words} "*) mkdir {top}/killed 2>/dev/null && kill -9 $PPID && last=1;; esac
{git} "$@"; status=$?
test -z "$last" || touch {top}/over
exit $status
"""


@pytest.mark.parametrize(
    ("words", "has_landed"),
    [("read-tree", False), ("symbolic-ref", False), ("--ff-only", True), ("worktree remove", True)],
)
async def test_the_base_is_as_it_was_or_merged_and_a_second_merge_ends_it(
    words, has_landed, api_env, model, repository, tmp_path
):
    entry = agent_entry("openai/m", **CLONE, allowed_tools="bash", check="test -e b")
    write_config(tmp_path, agents=[entry])
    model.will(shell("", "touch b")).will("Done.")
    await cauce(tmp_path, "chat", stdin=b"Add b\n", env=api_env)
    theirs = commit(repository, "touch c")

    (git := tmp_path / "bin/git").parent.mkdir()
    git.write_text(DEADLY_GIT.format(words=words, top=tmp_path, git=shutil.which("git")))
    git.chmod(0o755)
    env = api_env | {"PATH": f"{git.parent}:{os.defpath}"}
    assert (await cauce(tmp_path, "chat", stdin=b"/merge\n", env=env)).status == -signal.SIGKILL
    await until((tmp_path / "over").exists)
    assert (main_of(repository) != theirs) == has_landed
    files = ["a", "b", "c"] if has_landed else ["a", "c"]
    assert sh(repository, "git status -s; git ls-files").split() == files

    await cauce(tmp_path, "chat", stdin=b"/merge\n", env=api_env)
    assert sh(repository, "git status -s; git ls-files").split() == ["a", "b", "c"]
    assert not sh(repository, "git branch --no-merged")
    assert not any(tmp_path.glob("state/*/cauce-*"))
