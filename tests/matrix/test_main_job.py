"""A person in a room on real Synapse, `cauce serve`, and the real Claude Code CLI."""

import pytest

from tests.support.claude import CLAUDE
from tests.support.command import make_repository, service, write_config
from tests.support.script import Call, Hold


@pytest.mark.quick
async def test_a_draft_grows_a_tool_runs_and_history_survives_a_restart(
    matrix_user, synapse, model, claude_env, tmp_path
):
    me, bot, stranger = [await matrix_user(name) for name in ("me", "bot", "stranger")]
    make_repository(tmp_path)
    settings = {"binary": CLAUDE, "allowed_tools": ["bash"], "working_dir": "{{worktree}}"}
    channel = {"type": "matrix", "homeserver": synapse, "user_id": bot.id, "allow_from": me.id}
    write_config(
        tmp_path,
        agents=[{"name": "dev", "model": "claude-code", "model_config": settings}],
        channels=[channel | {"token_env": "MATRIX_TOKEN", "draft_update_interval_ms": 50}],
    )
    (tmp_path / ".env").write_text(f"MATRIX_TOKEN={bot.token}\n")
    first, second = Hold(), Hold()
    command = "env > made.txt"
    model.will("I will ", first, "make it.", Call("Bash", {"command": command}))
    model.will("The file is ", second, "**made**.").will("You asked for a file.")

    async with service(tmp_path, env=claude_env):
        unwanted = await stranger.room_with(bot)
        room = await me.room_with(bot)
        await me.await_member(room, bot)
        await me.say(room, "Make a file")
        await me.awaits(room, bot, "I will")
        first.go.set()
        await me.awaits(room, bot, "The file is")
        second.go.set()
        answer, receipt = await me.awaits(room, bot, "`made.txt` +")
        assert bot.id not in await stranger.members(unwanted)

    assert answer == f"I will make it.\n\n🔧 Bash `{command}`\n\nThe file is **made**."
    versions, _ = (await me.versions(room, bot)).values()
    assert len(versions) >= 3 and "<strong>made</strong>" in versions[-1]["formatted_body"]
    [made] = tmp_path.glob("state/worktrees/*/made.txt")
    assert "PATH=" in made.read_text() and bot.token not in made.read_text()

    async with service(tmp_path, env=claude_env):
        await me.say(room, "What did I ask?")
        assert await me.awaits(room, bot, "You asked for a file.") == [
            answer,
            receipt,
            "You asked for a file.",
        ]
        assert "Make a file" in model.seen[-1].history
        await me.say(room, "!new")
        await me.awaits(room, bot, "on the branch `cauce/dev-")
    assert made.exists()
