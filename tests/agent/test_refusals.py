"""What a session refuses to go on with."""

from contextlib import aclosing
from unittest.mock import AsyncMock, Mock

import pytest

from cauce.agent.compaction import Context
from cauce.agent.delegate import Delegate
from cauce.agent.fallback import FallbackSession
from cauce.agent.plan_tool import PresentPlan
from cauce.core.errors import CauceError
from cauce.core.events import Final
from cauce.core.messages import Message, ToolCall
from cauce.core.modes import ModeSwitch
from cauce.core.provider import CompletionResult
from cauce.core.session import PastTurn, Turn
from cauce.core.tools import ToolError

EARLIER = Message("user", "Remember this.")
TURN = Turn("2", Message("user", "Go on."), [PastTurn("1", [EARLIER])])


async def test_a_turn_that_was_stopped_does_not_go_to_the_fallback():
    async def fail_once_stopped(turn):
        await session.interrupt()
        yield Final(finish_reason="error", fault="down")

    first, second = Mock(run=fail_once_stopped, interrupt=AsyncMock()), Mock()
    session = FallbackSession(first, second, "first", "second")
    *_, final = [event async for event in session.run(TURN)]
    assert final.finish_reason == "cancelled" and not second.run.called


@pytest.mark.parametrize("result", [CompletionResult(" "), CompletionResult("Half", error="Down.")])
async def test_a_summary_that_failed_does_not_replace_the_history(result):
    context = Context(TURN)
    with pytest.raises(CauceError, match="could not be summarised"):
        await context.summarise(AsyncMock(return_value=result))
    assert EARLIER in context.messages


async def test_a_delegate_is_given_no_empty_task():
    call = ToolCall("1", "dev", {"task": " "})
    async with aclosing(Delegate("dev", "", Mock()).run(call)) as steps:
        with pytest.raises(ToolError, match="must say what to do"):
            await anext(steps)


def test_nobody_is_asked_to_approve_an_empty_plan():
    with pytest.raises(ToolError, match="must say what you would do"):
        PresentPlan(ModeSwitch()).review(ToolCall("1", "present_plan", {"plan": " "}))
