"""Another agent as a tool. Its steps, requests and cost are part of the caller's turn."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress

import msgspec

from cauce.core.events import Checkpoint, Final, Retract, SessionEvent, TextDelta
from cauce.core.messages import Message, PreExecutedToolCall, ToolCall
from cauce.core.rules import Verdict
from cauce.core.session import PastTurn, Session, Turn
from cauce.core.tools import Tool, ToolError, ToolSpec
from cauce.permissions.tool_rules import delegate_name

_TASKS = "tasks"
_KEPT_TASKS = 20
_STOP_SECS = 4.0


def state_of(agent: str, state: Mapping[str, str]) -> dict[str, str]:
    """A delegate's checkpoints are kept among its caller's."""
    prefix = f"delegate/{agent}/"
    return {key.removeprefix(prefix): v for key, v in state.items() if key.startswith(prefix)}


class Delegate:
    """One conversation's line to another agent, whichever of the caller's models uses it."""

    def __init__(self, agent: str, description: str, session: Session) -> None:
        task = {"type": "string", "description": "All that it needs: it sees nothing of this chat."}
        self.spec = ToolSpec(
            delegate_name(agent),
            f"Hand a task to the agent {agent} and get its answer. {description}".strip(),
            {"type": "object", "properties": {"task": task}, "required": ["task"]},
        )
        self.session = session
        self._agent = agent
        self._state: dict[str, str] = {}
        self._allowance_usd: float | None = None
        self._busy = asyncio.Lock()

    def begin(self, turn: Turn) -> None:
        self._state = state_of(self._agent, turn.state)
        self._allowance_usd = turn.allowance_usd

    async def stop(self) -> None:
        """Waits for its turn to end in good order, so that what it spent is counted."""
        await self.session.interrupt()
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECS), self._busy:
                pass

    async def run(self, call: ToolCall) -> AsyncGenerator[SessionEvent | str, None]:
        if not isinstance(task := call.arguments.get("task"), str) or not task.strip():
            raise ToolError("Bad arguments: `task` must say what to do.")
        async with self._busy:
            history = msgspec.json.decode(self._state.get(_TASKS) or "[]", type=list[PastTurn])
            turn = Turn(
                uuid.uuid4().hex,
                Message("user", task),
                history,
                dict(self._state),
                allowance_usd=self._allowance_usd,
            )
            final, said = Final(finish_reason="error"), ""
            async with aclosing(self.session.run(turn)) as events:
                async for event in events:
                    # Its narration is shown. Its closing answer is for the caller to pass on.
                    match event:
                        case TextDelta():
                            said += event.text
                        case Retract():
                            said = said[: len(said) - event.chars]
                        case Checkpoint():
                            yield self._keep(event.state)
                        case Final():
                            final = event
                        case _:
                            if said and isinstance(event, PreExecutedToolCall):
                                yield TextDelta(said)
                                said = ""
                            yield event
            done = PastTurn(turn.id, [turn.message, Message("assistant", final.content)])
            yield self._keep(
                {_TASKS: msgspec.json.encode([*history, done][-_KEPT_TASKS:]).decode()}
            )
        if final.finish_reason != "stop":
            raise ToolError(
                f"{final.content}\n[It ended early: {final.error or final.finish_reason}]"
            )
        yield final.content or "[It gave no answer.]"

    def _keep(self, state: dict[str, str]) -> Checkpoint:
        self._state |= state
        return Checkpoint({f"delegate/{self._agent}/{key}": value for key, value in state.items()})


class DelegateTool(Tool):
    """A delegate, under one model's rules."""

    def __init__(self, delegate: Delegate, verdict: Verdict) -> None:
        self.spec, self.verdict = delegate.spec, verdict
        self._delegate = delegate

    def run(self, call: ToolCall) -> AsyncGenerator[SessionEvent | str, None]:
        return self._delegate.run(call)
