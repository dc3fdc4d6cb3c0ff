import asyncio
import os
import re
import shutil
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

import pytest

from docs.generate import generated
from tests.support.claude import CLAUDE
from tests.support.command import bare_env, cauce, make_repository
from tests.support.script import Call

ROOT = Path(__file__).parents[1]


def test_generated_docs_are_not_stale():
    stale = [path.name for path, text in generated().items() if path.read_text() != text]
    assert not stale, "run `make docs`"


def test_only_the_output_package_clears_text():
    """mypy holds channels to `Cleared`. This keeps anyone else from making it."""
    makers = [
        f for f in (ROOT / "src").rglob("*.py") if re.search(r"Cleared(File)?\(", f.read_text())
    ]
    assert {file.parent.name for file in makers} == {"output"}


@pytest.fixture
def example(api_env, tmp_path):
    async def run(name):
        shutil.copytree(ROOT / "examples" / name, tmp_path, dirs_exist_ok=True)
        make_repository(tmp_path)
        env = api_env | {"PATH": f"{Path(CLAUDE).parent}:{os.defpath}"}
        ran = await cauce(tmp_path, "run", "go", env=env)
        assert ran.status == 0, ran.err
        return ran

    return run


async def test_the_repository_bot(example, model):
    model.will(Call("Write", {"file_path": "new.txt", "content": "x"})).will("Written.")
    assert "on the branch cauce/dev-bot-" in (await example("repository-bot")).err
    assert "steered from a phone" in model.seen[0].text


async def test_the_team_bot(example, model):
    model.will(Call("dev-bot", {"task": "Look"})).will("It is empty.").will("Nothing there.")
    assert (await example("team-bot")).out == "Nothing there.\n"
    assert "It is empty." in model.seen[2].history


async def test_the_hook(example, model):
    model.will("It runs on db-1.internal today.")
    assert (await example("hook")).out == "It runs on [internal host] today.\n"


async def test_the_custom_tool(example, model):
    model.will(Call("free_space", {})).will("Enough.")
    await example("custom-tool")
    assert '\\"total\\":' in model.seen[1].history


async def test_the_library(api_env, model, tmp_path):
    model.will("A language.")
    argv = [sys.executable, ROOT / "examples/library.py", "ollama/m", "What is Go?"]
    process = await asyncio.create_subprocess_exec(
        *argv, env=bare_env(tmp_path, **api_env), stdout=PIPE
    )
    assert (await process.communicate())[0] == b"A language.\n[stop; 7 tokens]\n"
