"""An ordinary bug fix, with the real CLI, in a project with a virtual environment."""

import re
import sys
from pathlib import Path

import pytest

from cauce.channels.registry import build_channel, read_channel
from cauce.store.accounts import Accounts
from tests.support.platforms.discord import Discord
from tests.support.platforms.telegram import Telegram
from tests.support.sandbox import CLONE, marker, sh
from tests.support.script import Call
from tests.support.tools import shell
from tests.support.waiting import until

PROJECT = {
    ".gitignore": ".venv\n__pycache__\n",
    "README.md": "# Shop\n",
    "CHANGES.md": "# Changes\n",
    "shop/__init__.py": "",
    "shop/cart.py": "def total(prices, discount):\n    return sum(prices) - discount\n",
    "tests/__init__.py": "",
    "tests/test_cart.py": (
        "import unittest\nfrom shop.cart import total\n\n\nclass Cart(unittest.TestCase):\n"
        "    def test_discount(self):\n        self.assertEqual(total([5, 5], 3), 7)\n"
    ),
}
NEW_TEST = "    def test_floor(self):\n        self.assertEqual(total([5], 9), 0)\n\n"
TESTS = ".venv/bin/python -m unittest"


def bash(command):
    return shell("claude-code", command)


def read(name):
    return Call("Read", {"file_path": name})


def edit(name, old, new):
    return Call("Edit", {"file_path": name, "old_string": old, "new_string": new})


def the_task():
    return [
        *map(bash, ("git status --short", "git log --oneline -5", "ls -a")),
        Call("Glob", {"pattern": "shop/*.py"}),
        Call("Grep", {"pattern": "discount"}),
        *map(read, ("README.md", "shop/cart.py", "tests/test_cart.py")),
        *map(bash, (".venv/bin/python -V", TESTS, "git blame shop/cart.py")),
        Call(
            "Write",
            {
                "file_path": "/tmp/repro.py",
                "content": "from shop.cart import *\nprint(total([5], 9))\n",
            },
        ),
        bash("PYTHONPATH=. .venv/bin/python /tmp/repro.py"),
        edit("tests/test_cart.py", "    def test_discount", f"{NEW_TEST}    def test_discount"),
        bash(f"{TESTS} 2>&1 | tail -1"),
        edit("shop/cart.py", "sum(prices) - discount", "max(sum(prices) - discount, 0)"),
        *map(bash, (TESTS, "git stash -q -- shop", f"{TESTS} 2>&1 | tail -1", "git stash pop -q")),
        read("CHANGES.md"),
        edit("CHANGES.md", "# Changes", "# Changes\n\nA total is never negative."),
        Call("Grep", {"pattern": "total\\(", "output_mode": "count"}),
        *map(bash, ("rm /tmp/repro.py", ".venv/bin/python -m compileall -q shop", "git diff")),
        *map(bash, ("git add -A", "git commit -qm 'Keep the total at zero or more'", TESTS)),
        bash("git status --short"),
    ]


@pytest.mark.parametrize("fake", [Telegram, Discord])  # Discord has the shortest messages.
async def test_thirty_calls_take_no_approval_and_at_most_three_notifications(
    fake, bwrap, serving_in, model, repository, tmp_path, monkeypatch
):
    def next_step(seen):
        if len(model.seen) > len(calls):
            return ["The total now stops at zero."]
        call = calls[len(model.seen) - 1]
        if name := call.arguments.get("file_path"):  # A model gives the whole path.
            call.arguments["file_path"] = str(
                Path(re.search(r"directory: (\S+?)\\n", seen.text)[1], name)
            )
        return ["Now the next part of the work, and why.", call] if len(model.seen) % 3 else [call]

    for name, text in PROJECT.items():
        (repository / name).parent.mkdir(exist_ok=True)
        (repository / name).write_text(text)
    sh(repository, "git add . && git commit -qm Shop")
    calls, model.otherwise = the_task(), next_step
    monkeypatch.setattr("cauce.delivery.reply.LONG_TURN_SECS", 0)  # A real one takes minutes.
    setup = f"{Path(sys.executable).resolve()} -m venv --without-pip .venv"
    settings = CLONE | {"sandbox": True, "worktree": {"repo": "work", "setup": setup}}
    async with fake().running() as room:
        channel = build_channel(read_channel(room.config, tmp_path), tmp_path, dict(room.env))
        async with serving_in(channel, "claude-code", **settings) as gateway:
            await room.say("The cart total goes negative. Fix it.")
            await until(lambda: any("stops at zero" in m.text for m in room.messages.values()))
            await until(lambda: not gateway.running)
            decisions = await Accounts(gateway.db).decisions()
    print(f"{len(decisions)} approvals, {len(room.messages)} notifications")
    assert len(calls) == 30 and not decisions and len(room.messages) <= 3
    history = model.seen[-1].history
    assert history.count("FAILED (failures=1)") == 2 and '"is_error": true' not in history
    [branch] = sh(repository, "git branch --list --format='%(refname)' 'cauce/*'").split()
    assert "max(" in sh(repository, f"git show {branch}:shop/cart.py")


@pytest.mark.parametrize("talk_to", ["nats"], indirect=True)
async def test_on_a_worker_it_is_confined_and_asks_the_room(bwrap, talk_to, model, repository):
    secret = marker(repository / "untracked")
    talk = await talk_to("claude-code", sandbox=True, **CLONE)
    command = (
        f"cat {repository}/untracked; git commit -q --allow-empty -m Two; curl -s http://a.test/"
    )
    model.will(bash(command)).will("Done.")
    assert (await talk.say("go")).content == "Done."
    assert [(each.detail, each.lasting) for each in talk.asked] == [("a.test", True)]
    assert secret not in model.seen[-1].history
    assert sh(repository, f"git log -1 --format=%s {talk.state['worktree_branch']}") == "Two"
