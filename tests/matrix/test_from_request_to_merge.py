"""A whole task from a room on real Synapse, with `cauce serve` and the real CLI in the sandbox."""

import sys
from pathlib import Path

from tests.support.claude import CLAUDE
from tests.support.command import service, write_config
from tests.support.desk import commit, main_of
from tests.support.sandbox import CLONE, sh
from tests.support.tools import shell
from tests.support.waiting import until

CART = "def total(prices, discount):\n    return sum(prices) - discount\n"
TEST = """import unittest
from cart import total


class Cart(unittest.TestCase):
    def test_floor(self):
        self.assertEqual(total([5], 9), 0)
"""


async def test_a_false_claim_is_undone_and_the_real_fix_lands_with_a_moved_base(
    matrix_user, synapse, bwrap, model, claude_env, repository, tmp_path
):
    async def latest_receipt():
        """Its id, once its last reaction is there to be tapped."""
        relations = [event["content"].get("m.relates_to", {}) for event in await me.events(room)]
        last = list(await me.versions(room, bot))[-1]
        return any((r.get("event_id"), r.get("key")) == (last, "↩️") for r in relations) and last

    def will_write(formula, claim):
        command = f"sed -i 's/return .*/return {formula}/' cart.py"
        model.will(shell("claude-code", command)).will(claim)

    (repository / "cart.py").write_text(CART)
    (repository / "test_cart.py").write_text(TEST)
    before = commit(repository, "true", "Shop")
    me, bot = await matrix_user("me"), await matrix_user("bot")
    check = f"{Path(sys.executable).resolve()} -m unittest"
    settings = CLONE | {"binary": CLAUDE, "sandbox": True, "check": check}
    channel = {"type": "matrix", "homeserver": synapse, "user_id": bot.id, "allow_from": me.id}
    write_config(
        tmp_path,
        agents=[{"name": "shop", "model": "claude-code", "model_config": settings}],
        channels=[channel | {"token_env": "MATRIX_TOKEN"}],
    )
    async with service(tmp_path, env=claude_env | {"MATRIX_TOKEN": bot.token}):
        room = await me.room_with(bot)
        await me.await_member(room, bot)

        will_write("abs(sum(prices) - discount)", "Fixed, and all tests pass.")
        await me.say(room, "The cart total goes negative. Fix it.")
        answer, receipt = await me.awaits(room, bot, "Check failed")
        assert "all tests pass" in answer and "AssertionError: 4 != 0" in receipt
        first = await until(latest_receipt)

        await me.say(room, "!merge")
        await me.awaits(room, bot, "Not merged")
        assert main_of(repository) == before

        await me.say(room, "!undo")
        await me.awaits(room, bot, "Took back the last turn")

        will_write("max(sum(prices) - discount, 0)", "The total stops at zero.")
        await me.say(room, "Keep the cart total at zero or more")
        await me.awaits(room, bot, "Check passed")
        assert "abs(" not in model.seen[-1].history
        second = await until(latest_receipt)

        theirs = commit(repository, "echo Shop >README")
        await me.react(room, first, "🔀")
        await me.awaits(room, bot, "older receipt")
        assert main_of(repository) == theirs
        await me.react(room, second, "🔀")
        await me.awaits(room, bot, "Merged into `main`")

    assert sh(repository, "git status -s; cat README") == "Shop"
    assert "max(" in (repository / "cart.py").read_text()
    assert sh(repository, f"{check} 2>&1 | tail -1; git ls-files").split() == (
        ["OK", "README", "a", "cart.py", "test_cart.py"]
    )
    assert "abs(" not in sh(repository, "git log -p main")
