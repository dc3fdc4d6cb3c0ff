"""A race between the real Claude Code, Codex and Gemini CLI, each in its sandbox."""

import pytest

from tests.support.agent_clis import CODEX, GEMINI, processes_in
from tests.support.agents import agent_entry
from tests.support.races import FIX, RACER, WEAKEN, branches, row
from tests.support.sandbox import sh
from tests.support.tools import shell
from tests.support.waiting import until

CLIS = {"claude": "claude-code", "codex": CODEX, "gemini": GEMINI}


def cli_of(seen):
    """By the dialect of its request."""
    if "contents" in seen.body:
        return "gemini"
    return "codex" if "input" in seen.body else "claude"


@pytest.fixture
def racers(isolated, claude_env):
    isolated(CODEX)
    isolated(GEMINI)
    return [agent_entry(model, name, **RACER) for name, model in CLIS.items()]


async def test_the_clis_race_and_the_picked_one_goes_on(racers, track, model, shop, tmp_path):
    commands = {
        "claude": [WEAKEN],
        "codex": [f"{FIX}; echo 'test -s cart' >tests/filled"],
        "gemini": [f"{FIX}; seq 9 >extra"],
    }

    def respond(seen):
        if left := commands[name := cli_of(seen)]:
            return [shell(CLIS[name], left.pop())]
        return [f"Done, says {name}."]

    model.otherwise = respond
    async with track(others=racers) as room:
        table = await room.race("claude,codex,gemini")
        assert all("finished, ✅ check passed" in row(table, number) for number in (1, 2, 3))
        assert "❌ original" in row(table, 1) and "✅ of 2" in row(table, 3)
        assert "cost unknown" not in table and "Recommended: 2." in table

        assert "Done, says codex." in await room.answer_to("/pick 2")
        assert len(room.worktrees) == len(room.homes) == len(branches(shop)) == 1
        commands["codex"].append("echo more >more")
        assert "Done, says codex." in await room.answer_to("Add some more")
        history = model.seen[-1].history
        assert history.count("Fix the cart") == 1 and "tests/filled" in history
        assert WEAKEN not in history and "says gemini" not in history
        assert "Merged into" in await room.talk("/merge")
    assert sh(shop, "git ls-files").split() == ["a", "cart", "more", "tests/cart", "tests/filled"]
    assert sh(shop, "cat cart tests/cart") == "fixed\ngrep -q fixed cart"
    await until(lambda: not processes_in(tmp_path / "state"), 5)
