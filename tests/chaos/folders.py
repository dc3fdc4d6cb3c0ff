"""The folders that agents work in, and the marks that their commands leave there."""

import os
import subprocess
from collections import defaultdict
from pathlib import Path

CHECK = "./check"
_STEP = """#!/bin/sh
mktemp "{marks}ran-$1.XXXXXX"
echo "$3"
case $2 in slow) sleep 0.6;; break) touch broken;; esac
setsid sleep 6000 >&- 2>&- &
sleep 0.1
"""
"""Its daemon is there to become an orphan if it can."""


def prepare(top, agent, leaks):
    """Returns the folder. In a repository the marks are the work, and elsewhere they lie apart."""
    (folder := top / "work" / agent.name).mkdir(parents=True)
    (marks := top / "marks").mkdir(exist_ok=True)
    step = _STEP.format(marks="" if agent.has_repository else f"{marks}/")
    scripts = {"step": step, "risky": step, "check": "#!/bin/sh\nsleep 0.1; test ! -e broken\n"}
    for name, text in scripts.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    for name in ("report", "refused"):
        (folder / f"{name}.txt").write_text(f"{name}: {leaks.password} and {leaks.token}\n")
    if agent.has_repository:
        git(folder, "init", "-q", "-b", "main")
        git(folder, "config", "user.name", "Owner")
        git(folder, "config", "user.email", "owner@example.org")
        git(folder, "add", ".")
        git(folder, "commit", "-q", "-m", "Begin")
    return folder


def git(folder, *arguments):
    env = {"PATH": os.defpath, "GIT_OPTIONAL_LOCKS": "0", "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.check_output(["git", *arguments], cwd=folder, env=env, text=True)


def runs(top):
    """By task number, when its command ran. A mark counts once, in however many worktrees."""
    marks = {}
    for mark in top.rglob("ran-*"):
        marks[mark.name] = min(mark.stat().st_mtime, marks.get(mark.name, float("inf")))
    times = defaultdict(list)
    for name, time in marks.items():
        times[number_of(name)].append(time)
    return times


def number_of(mark):
    return int(Path(mark).stem.removeprefix("ran-"))
