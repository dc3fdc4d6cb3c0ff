"""A day's work from one room on real Synapse, with `cauce serve`, the real CLI and a sandbox."""

import re

from tests.support.claude import CLAUDE
from tests.support.claude_process import desk_turn
from tests.support.command import cauce, service, write_config
from tests.support.plans import will_present
from tests.support.sandbox import CLONE, sh
from tests.support.script import Call
from tests.support.tools import Gate, shell
from tests.support.waiting import until

NAME = "claude-code"


def checklist(*statuses):
    steps = zip(["Read the cart", "Fix the total"], statuses, strict=True)
    todos = [{"content": text, "activeForm": text, "status": status} for text, status in steps]
    return Call("TodoWrite", {"todos": todos})


async def test_from_the_morning_at_the_desk_to_the_merge(
    matrix_user, synapse, bwrap, model, claude_env, repository, tmp_path
):
    async def say(text, awaited):
        """Returns the bot's new messages, once one of them holds the awaited words."""
        before = set(await me.versions(room, bot))

        async def arrived():
            versions = await me.versions(room, bot)
            new = [each[-1]["body"] for event, each in versions.items() if event not in before]
            return any(awaited in each for each in new) and new

        await me.say(room, text)
        return await until(arrived)

    home, gate = tmp_path / "home", Gate(tmp_path / "state")
    (skill := home / ".claude/skills/proofread").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Proofread\n---\nPROOFREAD $ARGUMENTS")
    (tmp_path / "blog").mkdir()
    model.will("It is the discount.")
    await desk_turn(model, home, repository, "Why does the cart go negative?")

    me, bot = await matrix_user("me"), await matrix_user("bot")
    shop = CLONE | {"binary": CLAUDE, "sandbox": True, "check": "test -e total"}
    blog = {"working_dir": "blog", "binary": CLAUDE, "user_setup": True}
    channel = {"type": "matrix", "homeserver": synapse, "user_id": bot.id, "allow_from": me.id}
    channel |= {"token_env": "MATRIX_TOKEN", "agents": ["shop", "blog"], "on_busy": "steer"}
    agents = [
        {"name": n, "model": NAME, "model_config": c} for n, c in [("shop", shop), ("blog", blog)]
    ]
    write_config(tmp_path, agents=agents, channels=[channel])
    env = claude_env | {"MATRIX_TOKEN": bot.token}

    async with service(tmp_path, env=env):
        room = await me.room_with(bot)
        await me.await_member(room, bot)
        await say("!sessions", "Why does the cart go negative")
        await say("!resume 1", "goes on from a copy")
        await say("!mode plan", "now **plan**")
        model.will(shell(NAME, "touch too-early"))
        will_present(model, NAME, "Stop the total at zero")
        await say("Fix it", "Stop the total at zero")
        assert "It is the discount." in model.seen[-1].history

        model.will(checklist("in_progress", "pending"))
        for command in ("ls", "cat missing", "cat a", gate.command):
            model.will(shell(NAME, command))
        await me.react(room, list(await me.versions(room, bot))[-1], "✅")
        await gate.reached()
        await me.awaits(room, bot, "0 of 2 done")
        model.will(shell(NAME, "echo Decimal >total")).will(checklist("completed", "completed"))
        model.will("The total is a Decimal, and stops at zero.")
        await say("use Decimal", "joins the running turn")
        gate.open()
        *_, work, receipt = await me.awaits(room, bot, "Check passed")
        assert "4 steps (4 Bash) · ❌ 1 failed: Bash `cat missing`" in work
        assert "↪ Taken in: “use Decimal”" in work and "2 of 2 done" in work
        assert "`total`" in receipt and "too-early" not in receipt
        assert "joins the running turn" not in str(await me.reads(room, bot))

        [status] = await say("!status", "% full")
        await say("!agent blog", "**blog** answers here now")

    model.will(shell(NAME, "echo Totals >NOTES")).will("Noted at the desk.")
    conversation = re.search(r"cauce open (\w+)", status)[1]
    assert "Noted" in (await cauce(tmp_path, "open", conversation, stdin=b"Note it\n", env=env)).out

    async with service(tmp_path, env=env):
        model.will(shell(NAME, "touch post")).will("Proofread.")
        assert len(await say("!proofread the post", "touch post")) == 1
        assert "PROOFREAD the post" in model.seen[-1].history
        await say("forever", "Proofread.")
        await say("!permissions", "`touch …`")

        await say("!agent shop", "goes on after 3 turns")
        await say("!merge", "Merged into `main`")
    assert sh(repository, "cat total NOTES; git status -s").split() == ["Decimal", "Totals"]
    assert not model.script
