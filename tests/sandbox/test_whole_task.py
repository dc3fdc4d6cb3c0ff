"""An ordinary bug fix, with the real CLI, in a project with a virtual environment."""

import pytest

from cauce.channels.registry import build_channel, read_channel
from cauce.store.accounts import Accounts
from tests.support.bug_fix import SETUP, bash, commit_project, the_task, with_whole_path
from tests.support.platforms.discord import Discord
from tests.support.platforms.telegram import Telegram
from tests.support.sandbox import CLONE, marker, sh
from tests.support.waiting import until


@pytest.mark.parametrize("fake", [Telegram, Discord])  # Discord has the shortest messages.
async def test_thirty_calls_take_no_approval_and_at_most_three_notifications(
    fake, bwrap, serving_in, model, repository, tmp_path, monkeypatch
):
    def next_step(seen):
        if len(model.seen) > len(calls):
            return ["The total now stops at zero."]
        call = with_whole_path(calls[len(model.seen) - 1], seen.text)
        return ["Now the next part of the work, and why.", call] if len(model.seen) % 3 else [call]

    commit_project(repository)
    calls, model.otherwise = the_task(), next_step
    monkeypatch.setattr("cauce.delivery.reply.LONG_TURN_SECS", 0)  # A real one takes minutes.
    settings = CLONE | {"sandbox": True, "worktree": {"repo": "work", "setup": SETUP}}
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
