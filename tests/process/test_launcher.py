import asyncio
import fcntl
import os
import signal
import subprocess
import sys
import time

import pytest

from cauce.process import launcher
from cauce.process.launcher import PlainLauncher
from tests.support.waiting import pid_in, running, until


async def sh(script, folder, timeout=60, **options):
    argv = ["/bin/sh", "-c", script]
    return await PlainLauncher().run(argv, cwd=folder, env=os.environ, timeout=timeout, **options)


async def test_a_flood_keeps_only_its_end(tmp_path):
    done = await sh("head -c 1000000 /dev/zero; printf end; echo e >&2", tmp_path, max_output=3)
    assert (done.ok, done.stdout, done.stderr, done.dropped) == (True, b"end", b"e\n", 1000000)


async def test_a_command_that_never_ends_is_stopped(tmp_path):
    done = await sh("sleep 1000", tmp_path, timeout=0.05)
    assert done.timed_out
    assert not done.ok


@pytest.mark.parametrize("cancelled", [False, True])
async def test_a_child_that_ignores_sigterm_does_not_outlive_the_command(
    tmp_path, monkeypatch, cancelled
):
    monkeypatch.setattr(launcher, "GRACE_SECONDS", 0.05)
    script = f"""trap '' TERM; exec 9>lock
        "{sys.executable}" -Sc 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
        sleep 1000 & touch began; {"wait" if cancelled else ""}"""
    task = asyncio.create_task(sh(script, tmp_path))
    while not (tmp_path / "began").exists():
        await asyncio.sleep(0.01)
    if cancelled:
        task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() if cancelled else task.result().ok
    with (tmp_path / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Blocks for as long as the child lives.


@pytest.mark.parametrize("times", [1, 10])
async def test_a_command_cancelled_as_it_starts_leaves_no_child(tmp_path, monkeypatch, times):
    script = "sleep 60 & echo $! > pid; touch began; wait"

    def cancel(times):
        task.cancel()
        if times > 1:
            asyncio.get_running_loop().call_soon(cancel, times - 1)

    class CancelledAtOnce(subprocess.Popen):
        def __init__(self, args, **options):
            super().__init__(args, **options)
            if script in args:
                while not (tmp_path / "began").exists():
                    time.sleep(0.01)
                cancel(times)

    monkeypatch.setattr(subprocess, "Popen", CancelledAtOnce)
    task = asyncio.create_task(sh(script, tmp_path))
    await asyncio.wait([task], timeout=20)
    assert task.cancelled()
    pid = await pid_in(tmp_path / "pid")
    await until(lambda: not running(pid), 20)


async def test_a_start_that_fails_does_not_swallow_a_cancellation(tmp_path, monkeypatch):
    argv = [str(tmp_path / "missing")]

    class CancelledFirst(subprocess.Popen):
        def __init__(self, args, **options):
            if list(args) == argv:
                task.cancel()
            super().__init__(args, **options)

    monkeypatch.setattr(subprocess, "Popen", CancelledFirst)
    task = asyncio.create_task(PlainLauncher().run(argv, cwd=tmp_path, env={}, timeout=60))
    await asyncio.wait([task])
    assert task.cancelled()


PARENT = """
import asyncio, os, signal, subprocess, sys, time
from cauce.process.launcher import PlainLauncher

moment, argv = sys.argv[1], ["/bin/sh", "-c", sys.argv[2]]

def die(*_):
    while not os.path.exists("began"):
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGKILL)

class DiesOnStarting(subprocess.Popen):
    def __init__(self, args, **options):
        super().__init__(args, **options)
        if list(args) == argv:
            die()

async def main():
    if moment == "starting":
        subprocess.Popen = DiesOnStarting
    elif moment == "running":
        asyncio.get_running_loop().call_later(0.2, die)
    else:
        os.killpg = die
    await PlainLauncher().run(argv, cwd=".", env=os.environ, timeout=60, sweep=True)

asyncio.run(main())
"""


@pytest.mark.parametrize("moment", ["starting", "running", "ending"])
async def test_a_command_does_not_outlive_a_killed_parent(tmp_path, moment):
    script = "trap '' TERM; sleep 60 & echo $! > pid; touch began"
    if moment != "ending":
        script += "; wait"
    parent = await asyncio.create_subprocess_exec(
        sys.executable, "-c", PARENT, moment, script, cwd=tmp_path
    )
    assert await parent.wait() == -signal.SIGKILL
    pid = await pid_in(tmp_path / "pid")
    await until(lambda: not running(pid), 20)


async def start(script, folder):
    return await PlainLauncher().start(["/bin/sh", "-c", script], cwd=folder, env=os.environ)


async def test_a_child_is_talked_to_in_lines(tmp_path):
    child = await start("read word; echo got $word; echo oops >&2; printf last; exit 3", tmp_path)
    child.write(b"this\n")
    assert [await child.line() for _ in range(3)] == [b"got this", b"last", None]
    assert (child.exit_code, child.stderr_tail) == (3, "oops")
    await child.end()


async def test_a_childs_group_ends_when_it_exits(tmp_path):
    child = await start("sleep 300 & echo $! > pid", tmp_path)
    pid = await pid_in(tmp_path / "pid")
    await until(lambda: not running(pid), 10)
    await child.end()


async def test_a_child_whose_end_is_cancelled_is_killed(tmp_path):
    child = await start("trap '' TERM; echo ready; sleep 300", tmp_path)
    await child.line()
    ending = asyncio.create_task(child.end(grace_secs=300))
    await asyncio.sleep(0)
    ending.cancel()
    await asyncio.wait([ending])
    assert child.exit_code == -signal.SIGKILL
