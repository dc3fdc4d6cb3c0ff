"""The answers to the CLI's requests, at moments that the real one cannot be made to choose."""

import asyncio

import pytest

from cauce.core.events import RequestWithdrawn
from cauce.core.rules import Boundary
from cauce.core.session import Answer
from cauce.core.settings import ModelSettings
from cauce.permissions.judge import Judge
from cauce.permissions.tool_rules import ToolRules
from cauce.providers.claude_code.control import Control
from cauce.providers.claude_code.permissions import Permissions


class Cli:
    """The CLI's end of a `Control` whose turn has begun."""

    def __init__(self, folder):
        rules = ToolRules(ModelSettings(allowed_tools=["git"], ask_tools=["bash"]))
        self.replies, self.events = asyncio.Queue(), asyncio.Queue()
        permissions = Permissions(Judge(rules, Boundary(), folder, {}))
        self.control = Control(permissions, self.replies.put_nowait, self.events.put_nowait)
        self.control.begin_turn()

    def wants(self, tool, **arguments):
        request = {"subtype": "can_use_tool", "tool_name": tool, "input": arguments}
        self.control.feed({"type": "control_request", "request_id": "r", "request": request})

    async def reply(self):
        async with asyncio.timeout(20):
            return (await self.replies.get())["response"]["response"]


@pytest.fixture
async def cli(tmp_path):
    yield (cli := Cli(tmp_path))
    await cli.control.end_turn()


@pytest.mark.parametrize("command", ["git status", "touch a"])
async def test_a_stop_while_a_call_is_judged_denies_it_and_asks_nobody(cli, command):
    cli.wants("Bash", command=command)
    cli.control.refuse()
    assert (await cli.reply())["behavior"] == "deny" and cli.events.empty()


async def test_a_bug_in_judging_denies_the_call(cli, monkeypatch):
    monkeypatch.setattr(Judge, "ruling", lambda self, action: 1 / 0)
    cli.wants("Bash", command="git status")
    assert (await cli.reply())["behavior"] == "deny"


async def test_a_request_that_the_cli_cancels_is_withdrawn(cli):
    cli.wants("Bash", command="touch a")
    await cli.events.get()
    cli.control.feed({"type": "control_cancel_request", "request_id": "r"})
    assert cli.events.get_nowait() == RequestWithdrawn("r") and not cli.control.waiting


@pytest.mark.parametrize("allowed", [True, False])
async def test_several_questions_need_every_answer_or_one_no(cli, allowed):
    cli.wants("AskUserQuestion", questions=[{"question": "One?"}, {"question": "Two?"}])
    one, two = await cli.events.get(), await cli.events.get()
    cli.control.answer(Answer(two.id, allowed, "2"))
    cli.control.answer(Answer(one.id, True, "1"))
    reply = await cli.reply()
    if allowed:
        assert reply["updatedInput"]["answers"] == {"One?": "1", "Two?": "2"}
    else:
        assert reply == {"behavior": "deny", "message": "2"}
        assert cli.events.get_nowait() == RequestWithdrawn(one.id)


async def test_a_call_between_turns_is_denied_unjudged(cli):
    await cli.control.end_turn()
    cli.wants("Bash", command="git status")
    assert cli.replies.get_nowait()["response"]["response"]["behavior"] == "deny"


async def test_a_request_of_an_unknown_kind_gets_an_error(cli):
    cli.control.feed({"type": "control_request", "request_id": "r", "request": {"subtype": "new"}})
    assert cli.replies.get_nowait()["response"]["subtype"] == "error"


async def test_a_path_that_cannot_be_resolved_is_refused_by_the_rules(cli):
    cli.wants("Read", file_path="a\0b")
    assert "do not permit" in (await cli.reply())["message"]
