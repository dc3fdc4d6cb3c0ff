"""SIGKILL in the middle of a race and of `/pick`, of a real `cauce serve`."""

import asyncio
import os
import shutil
from asyncio.subprocess import DEVNULL, PIPE

import pytest

from tests.support.command import CAUCE, bare_env, cauce, service, write_config
from tests.support.platforms.telegram import Telegram
from tests.support.races import FIX, RaceRoom, branches, racer, row
from tests.support.sandbox import odd_seconds, pids_of, sh
from tests.support.waiting import until

# Once `armed` is there, it kills the cauce that has it delete a branch.
DEADLY_GIT = """#!/bin/sh
case " $* " in *" branch -D "*) rm {top}/armed 2>/dev/null && kill -9 $PPID && exit 1;; esac
exec {git} "$@"
"""


@pytest.fixture
async def telegram(shop, tmp_path):
    async with Telegram().running() as platform:
        channel = platform.config | {"agents": ["main", "other"]}
        write_config(tmp_path, agents=[racer("main"), racer("other")], channels=[channel])
        yield platform
    assert not platform.violations


async def reads(telegram, text):
    async def found():
        return next((each for each in await telegram.reads() if text in each), None)

    return await until(found)


async def test_a_restart_reports_what_had_finished_and_finishes_a_pick(
    telegram, scripts, model, shop, api_env, tmp_path
):
    (git := tmp_path / "bin/git").parent.mkdir()
    git.write_text(DEADLY_GIT.format(top=tmp_path, git=shutil.which("git")))
    git.chmod(0o755)
    env = api_env | dict(telegram.env) | {"PATH": f"{git.parent}:{os.defpath}"}
    seconds, folders = odd_seconds(), RaceRoom(model, tmp_path)
    scripts.will("main", f"echo once >>begun; sleep {seconds}")
    scripts.will("other", FIX)
    async with service(tmp_path, env=env) as process:
        await telegram.say("/race main,other Fix the cart")
        await reads(telegram, "check passed")
        await until(lambda: pids_of(seconds))
        process.kill()
    asked = len(model.seen)

    async with service(tmp_path, env=env) as process:
        table = await reads(telegram, "Nothing was run again")
        assert "interrupted\n1 file, +1 −0" in table and "Recommended: 2." in table
        await until(lambda: not pids_of(seconds))
        (tmp_path / "armed").touch()
        await telegram.press("/pick 2")
        await process.wait()
    assert len(folders.worktrees) == 2

    async with service(tmp_path, env=env):
        await reads(telegram, "Picked attempt 2")
        assert len(folders.worktrees) == len(folders.homes) == len(branches(shop)) == 1
        assert len(model.seen) == asked
        await telegram.say("/merge")
        await reads(telegram, "Merged into")
    assert sh(shop, "cat cart") == "fixed"
    assert sum("Picked attempt" in each.text for each in telegram.messages.values()) == 1


async def test_a_crash_during_a_cross_check_leaves_no_foreign_test_in_the_work(track, scripts):
    seconds = odd_seconds()
    slow = f"git add -A; git commit -qm Stray; sleep {seconds}"
    scripts.will("main", f"{FIX}; touch mine")
    scripts.will("other", f"{FIX}; echo 'test ! -e mine || {{ {slow}; }}' >tests/slow")
    async with track() as room:
        await room.say("/race main,other Fix the cart")
        await until(lambda: pids_of(seconds))
        await room.say("/diff 1")
        assert "slow" not in (await room.shows("+fixed"))[-1]
    [first] = [each for each in room.worktrees if "main" in each.name]
    assert (first / "tests/slow").exists()
    async with track(room):
        [table] = [each for each in await room.shows("**Race**") if "Rac" in each]
        assert "check passed" in row(table, 1) and "❔ of 2" in row(table, 1)
        assert not (first / "tests/slow").exists()
        assert "Stray" not in sh(first, "git log --format=%s")


async def test_a_prompt_that_a_crash_left_open_is_closed(track, scripts):
    scripts.will("main", "touch first", "touch second")
    async with track() as room:
        await room.talk("/mode ask")
        await room.say("/race main,other Fix the cart")
        await until(lambda: room.prompts)
        await room.settled()
        await room.say("yes")
        await until(lambda: len(room.prompts) == 2)
        await room.settled()
    async with track(room):
        await room.shows("Nothing was run again")
    answered, left_open = (room.messages[each] for each in room.prompts)
    assert "Allowed once" in answered and "restart" not in answered
    assert "Closed by a restart" in left_open


async def test_a_chat_that_was_killed_lets_the_next_one_pick(scripts, shop, api_env, tmp_path):
    write_config(tmp_path, agents=[racer("main")])
    seconds = odd_seconds()
    scripts.will("main", *[f"{FIX}; sleep {seconds}"] * 2)
    chat = await asyncio.create_subprocess_exec(
        *CAUCE, "chat", cwd=tmp_path, env=bare_env(tmp_path, **api_env), stdin=PIPE, stdout=DEVNULL
    )
    try:
        chat.stdin.write(b"/race main,main Fix the cart\n")
        await until(lambda: len(pids_of(seconds)) == 2)
    finally:
        chat.kill()
        await chat.wait()
    ran = await cauce(tmp_path, "chat", stdin=b"/race\n/pick 1\n/merge\n", env=api_env)
    assert "Nothing was run again" in ran.out and "Merged into" in ran.out
    assert len(scripts.seen_by("main")) == 2 and not branches(shop)
