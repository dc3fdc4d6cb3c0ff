"""Subagents and the checklist, which the default rules allow."""

import pytest

from cauce.core.events import Checklist, ChecklistItem
from tests.support.memory_channel import MemoryChannel
from tests.support.script import Call
from tests.support.sessions import only, shown
from tests.support.tools import shell


def subagent(**more):
    return Call("Agent", {"description": "Look", "prompt": "Look around", **more})


def checklist(**statuses):
    todos = [{"content": k, "status": v, "activeForm": k} for k, v in statuses.items()]
    return Call("TodoWrite", {"todos": todos})


async def test_each_call_of_a_subagent_is_judged(talk_to, model, work):
    talk = await talk_to("claude-code")
    model.will(checklist(look="in_progress", fix="pending")).will(checklist(look="sideways"))
    model.will(subagent()).will(shell("claude-code", "touch a")).will("I was refused.")
    model.will(subagent(isolation="worktree")).will("Done.")
    await talk.say("go")
    assert [request.detail for request in talk.asked] == ["touch a"] and not list(work.iterdir())
    assert [each.denied for each in talk.results] == [False, False, True, False, True]
    assert "without `isolation`" in talk.results[-1].content and shown(talk.events) == "Done."
    items = [ChecklistItem("look", "in_progress"), ChecklistItem("fix")]
    assert [each.items for each in only(Checklist, talk.events)] == [items]


async def test_rules_that_do_not_name_it_offer_no_subagent(talk_to, model):
    talk = await talk_to("claude-code", allowed_tools="read_file")
    model.will("ok")
    await talk.say("go")
    offered = {tool["name"] for tool in model.seen[0].body["tools"]}
    assert "TodoWrite" in offered and "Agent" not in offered


async def test_a_budget_stops_a_subagents_loop(serving_in, model):
    model.will(subagent())
    model.otherwise = lambda seen: [shell("claude-code", "true")] if len(model.seen) < 20 else ["."]
    money = {"budget": {"per_turn_usd": 0.05}, "price": {"input": 1000, "output": 1000}}
    async with serving_in(
        room := MemoryChannel(), "claude-code", allowed_tools=["bash", "Agent"], **money
    ):
        assert "budget of $0.05" in await room.talk("go")
    assert len(model.seen) <= 6


@pytest.mark.parametrize("mode", ["default", "plan"])
async def test_a_rule_with_a_pattern_is_cauces_to_apply(mode, serving_in, model, repository):
    rules = {"allowed_tools": ["read_file", "Agent(general-*)"], "ask_tools": "Agent(Explore)"}
    async with serving_in(room := MemoryChannel(), "claude-code", **rules):
        await room.talk(f"/mode {mode}")
        model.will(subagent(isolation="worktree")).will(subagent(subagent_type="Plan"))
        model.will(subagent()).will("I have looked.").will(subagent(subagent_type="explore"))
        assert "Agent(explore)" in await room.talk("go")
    history = model.seen[-1].history
    assert all(each in history for each in ("without `isolation`", "not permit", "have looked"))
    assert "safeguards" not in model.seen[0].body  # By which the API's classifier would rule.
