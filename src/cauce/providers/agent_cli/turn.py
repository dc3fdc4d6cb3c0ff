"""A running turn of a CLI: the events that it tells, and the answers that it waits for."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing
from typing import Any, NamedTuple

from msgspec.structs import replace

from cauce.core.events import (
    ApprovalRequest,
    ContextFill,
    Fault,
    Final,
    FinishReason,
    Question,
    RequestWithdrawn,
    Retract,
    SessionEvent,
    Usage,
)
from cauce.core.messages import PreExecutedToolCall, PreExecutedToolResult, ToolCall, ToolResult
from cauce.core.progress import Progress
from cauce.core.requests import FILE_CHANGED
from cauce.core.session import Answer
from cauce.core.shortening import start_of
from cauce.core.tools import MAX_RESULT_CHARS, Denied, ToolError, Tools
from cauce.process.deadline import Deadline
from cauce.providers.agent_cli.meter import Meter
from cauce.providers.agent_cli.reviews import Review
from cauce.waiting import wait_out

STOPPED = "The user stopped this turn."


class Ending(NamedTuple):
    """How a turn ended."""

    reason: FinishReason = "stop"
    error: str | None = None
    fault: Fault | None = None


class LiveTurn:
    """Several tasks tell it events, and one generator hands them on. The CLI's process owns it."""

    def __init__(self, meter: Meter, timeout: float) -> None:
        self.meter = meter
        self.deadline = Deadline(timeout)
        self.context: ContextFill | None = None
        self.open_calls: set[str] = set()
        self.cut: Ending | None = None
        """Set once cauce has decided to end it. From then on nothing is allowed."""
        self._progress = Progress()
        self._events: asyncio.Queue[SessionEvent | None] = asyncio.Queue()
        self._is_over = False
        self._asked: dict[str, asyncio.Future[Answer]] = {}
        """The open requests. The time limit does not count while there is one."""
        self._refusals: dict[str, ToolError] = {}

    @property
    def is_asking(self) -> bool:
        return bool(self._asked)

    @property
    def has_called(self) -> bool:
        return bool(self._progress.steps)

    @property
    def _allows_nothing(self) -> bool:
        return self.cut is not None or self._is_over

    async def events_of(
        self, work: Coroutine[Any, Any, None]
    ) -> AsyncGenerator[SessionEvent, None]:
        """Runs `work` to its end. Closing the generator cancels it."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._end())
        try:
            while event := await self._events.get():
                yield event
                self._events.task_done()
            self._events.task_done()
            task.result()
        finally:
            task.cancel()
            await wait_out(task)

    def note(self, event: SessionEvent) -> None:
        if not self._is_over:
            self._progress.note(event)
            self._events.put_nowait(event)

    async def tell(self, event: SessionEvent) -> None:
        """Returns once the event has been taken, and so stored."""
        self.note(event)
        await self._events.join()

    async def retract(self) -> None:
        """Withdraw what was said since the last call, as the model's answer begins again."""
        if (retraction := self._progress.retraction) != Retract(0):
            await self.tell(retraction)

    def spend(self, usage: Usage, model: str) -> None:
        self.note(self.meter.count(usage, model))

    async def begin_call(self, call: PreExecutedToolCall) -> None:
        self.open_calls.add(call.id)
        await self.tell(call)

    async def end_call(self, call_id: str, text: str, is_error: bool) -> None:
        """For a call that was refused, the record has cauce's reason in place of the CLI's."""
        self.open_calls.discard(call_id)
        refusal = self._refusals.pop(call_id, None)
        if refusal and is_error:
            result = PreExecutedToolResult(call_id, str(refusal), True, isinstance(refusal, Denied))
        else:
            result = PreExecutedToolResult(call_id, start_of(text, MAX_RESULT_CHARS), is_error)
        await self.tell(result)

    async def refusal_of(self, call_id: str, review: Review) -> str:
        """Why the CLI's call may not run, by the rules or by a person. Empty if it may."""
        try:
            if request := await asyncio.to_thread(review):
                answer = await self._ask(replace(request, id=uuid.uuid4().hex, call=call_id))
                if not answer.allowed:
                    raise Denied(answer.text or "The user denied this.")
                if await asyncio.to_thread(review) != request:  # A link may lead elsewhere now.
                    raise ToolError(FILE_CHANGED)
            if self._allows_nothing:
                raise ToolError(STOPPED)
        except ToolError as error:
            self._refusals[call_id] = error
            return str(error)
        return ""

    async def run_tool(self, tools: Tools, call: ToolCall) -> ToolResult:
        """Run one of cauce's tools, which asks by itself if it must. The caller ends the call."""
        await self.begin_call(PreExecutedToolCall(call.id, call.name, call.arguments))
        result = ToolResult(call.id, call.name, STOPPED, is_error=True)
        if self._allows_nothing:
            return result
        requests = []
        try:
            async with aclosing(tools.run(call)) as steps:
                async for step in steps:
                    if isinstance(step, ToolResult):
                        result = step
                        continue
                    if isinstance(step, ApprovalRequest | Question):
                        requests.append(step.id)
                        self._open_request(step.id)
                    elif isinstance(step, RequestWithdrawn):
                        self._close_request(step.id)
                    await self.tell(step)
        finally:
            for request_id in requests:
                self._withdraw(request_id)
        if result.denied:
            self._refusals[call.id] = Denied(result.content)
        return result

    def answer(self, answer: Answer) -> None:
        if (asked := self._close_request(answer.request_id)) and not asked.done():
            asked.set_result(answer)

    def cut_short(self, ending: Ending) -> None:
        if self.cut is None:
            self.cut = ending
            self.deadline.stop()
            self._withdraw_all()

    def final(self, ending: Ending) -> Final:
        if ending.reason in ("stop", "max_tokens", "max_turns"):
            final = self._progress.ended(ending.reason)
        else:
            final = self._progress.cut_short(ending.error, ending.reason)
        return replace(final, fault=ending.fault, context=self.context)

    async def _ask(self, request: ApprovalRequest) -> Answer:
        if self._allows_nothing:
            raise ToolError(STOPPED)
        asked = self._open_request(request.id)
        try:
            await self.tell(request)
            return await asked
        finally:
            self._withdraw(request.id)

    def _open_request(self, request_id: str) -> asyncio.Future[Answer]:
        self._asked[request_id] = asyncio.get_running_loop().create_future()
        self.deadline.pause(True, request_id)
        return self._asked[request_id]

    def _close_request(self, request_id: str) -> asyncio.Future[Answer] | None:
        self.deadline.pause(False, request_id)
        return self._asked.pop(request_id, None)

    def _withdraw(self, request_id: str) -> None:
        if request_id in self._asked:
            self.answer(Answer(request_id, False, STOPPED))
            self.note(RequestWithdrawn(request_id))

    def _withdraw_all(self) -> None:
        for request_id in list(self._asked):
            self._withdraw(request_id)

    def _end(self) -> None:
        self._withdraw_all()
        self._events.put_nowait(None)
        self._is_over = True
