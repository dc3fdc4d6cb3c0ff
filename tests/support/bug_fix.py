"""An ordinary bug fix of 30 calls by Claude Code, in a project with a virtual environment."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.script import Call
from tests.support.tools import shell

SETUP = f"{Path(sys.executable).resolve()} -m venv --without-pip .venv"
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


def the_task(scratch="/tmp/repro.py"):
    return [
        *map(bash, ("git status --short", "git log --oneline -5", "ls -a")),
        Call("Glob", {"pattern": "shop/*.py"}),
        Call("Grep", {"pattern": "discount"}),
        *map(read, ("README.md", "shop/cart.py", "tests/test_cart.py")),
        *map(bash, (".venv/bin/python -V", TESTS, "git blame shop/cart.py")),
        Call(
            "Write",
            {
                "file_path": scratch,
                "content": "from shop.cart import *\nprint(total([5], 9))\n",
            },
        ),
        bash(f"PYTHONPATH=. .venv/bin/python {scratch}"),
        edit("tests/test_cart.py", "    def test_discount", f"{NEW_TEST}    def test_discount"),
        bash(f"{TESTS} 2>&1 | tail -1"),
        edit("shop/cart.py", "sum(prices) - discount", "max(sum(prices) - discount, 0)"),
        *map(bash, (TESTS, "git stash -q -- shop", f"{TESTS} 2>&1 | tail -1", "git stash pop -q")),
        read("CHANGES.md"),
        edit("CHANGES.md", "# Changes", "# Changes\n\nA total is never negative."),
        Call("Grep", {"pattern": "total\\(", "output_mode": "count"}),
        *map(bash, (f"rm {scratch}", ".venv/bin/python -m compileall -q shop", "git diff")),
        *map(bash, ("git add -A", "git commit -qm 'Keep the total at zero or more'", TESTS)),
        bash("git status --short"),
    ]


def commit_project(repository):
    for name, text in PROJECT.items():
        (repository / name).parent.mkdir(exist_ok=True)
        (repository / name).write_text(text)
    commit = "git -c user.name=test -c user.email=test@example.org commit -qm Shop"
    subprocess.run(["sh", "-c", f"git add . && {commit}"], cwd=repository, check=True)


def with_whole_path(call, request):
    """As a model gives it, from the working directory that Claude Code names in its `request`."""
    if name := call.arguments.get("file_path"):
        folder = re.search(r"directory: (\S+?)\\n", request)[1]
        call.arguments["file_path"] = str(Path(folder, name))
    return call
