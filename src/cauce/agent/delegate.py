"""Another agent as a tool. Its steps, requests and cost are part of the caller's turn."""

import asyncio
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from cauce.core.events import (
    Checklist,
    Checkpoint,
    Final,
    Notice,
    Receipt,
    Retract,
    SessionEvent,
    TextDelta,
)
from cauce.core.grants import Grant
from cauce.core.messages import Message, PreExecutedToolCall, ToolCall
from cauce.core.modes import Mode
from cauce.core.progress import Progress, ensure_final
from cauce.core.rules import Verdict
from cauce.core.session import Answer, PastTurn, Session, Turn
from cauce.core.state import ListKey, State
from cauce.core.tools import Tool, ToolError, ToolSpec
from cauce.output.fences import literal
from cauce.permissions.tool_rules import delegate_name

_TASKS = ListKey("tasks", list[PastTurn])
_KEPT_TASKS = 20
_STOP_SECS = 4.0


def state_of(agent: str, state: State) -> dict[str, str]:
    """A delegate's own state, whose entries are kept among its caller's."""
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
        self._session = session
        self._agent = agent
        self._state: dict[str, str] = {}
        self._allowance_usd: float | None = None
        self._lasting_grants: list[Grant] = []
        self._mode = Mode()
        self._busy = asyncio.Lock()

    def begin(self, turn: Turn) -> None:
        self._state = state_of(self._agent, turn.state)
        self._allowance_usd = turn.allowance_usd
        self._lasting_grants = turn.lasting_grants
        # `auto` was chosen for the caller alone. In plan mode, no delegate is called.
        self._mode = Mode("ask") if turn.mode.asking == "ask" else Mode()

    async def answer(self, answer: Answer) -> None:
        await self._session.answer(answer)

    async def close(self) -> None:
        await self._session.close()

    async def stop(self) -> None:
        """Waits for its turn to end in good order, so that what it spent is counted."""
        await self._session.interrupt()
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECS), self._busy:
                pass

    async def run(self, call: ToolCall) -> AsyncGenerator[SessionEvent | str, None]:
        if not isinstance(task := call.arguments.get("task"), str) or not task.strip():
            raise ToolError("Bad arguments: `task` must say what to do.")
        async with self._busy:
            history = _TASKS.read(self._state)
            turn = Turn(
                uuid.uuid4().hex,
                Message("user", task),
                history,
                dict(self._state),
                allowance_usd=self._allowance_usd,
                lasting_grants=self._lasting_grants,
                mode=self._mode,
            )
            progress = Progress()
            async with aclosing(ensure_final(self._session.run(turn), progress)) as events:
                async for event in events:
                    step = progress.note(event)
                    # Its narration is shown. Its closing answer is for the caller to pass on.
                    if isinstance(event, PreExecutedToolCall) and step and step.said_before:
                        yield TextDelta(step.said_before)
                    if isinstance(event, Checkpoint):
                        yield self._keep(event.state)
                    elif isinstance(event, Receipt):  # Its buttons would act on the caller's work.
                        yield Notice(f"{literal(self._agent)}: {event.text}")
                    elif isinstance(event, Final):
                        final = event
                    elif not isinstance(event, TextDelta | Retract | Checklist):
                        yield event
            done = PastTurn(turn.id, [turn.message, Message("assistant", final.content)])
            yield self._keep(_TASKS.entry([*history, done][-_KEPT_TASKS:]))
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
