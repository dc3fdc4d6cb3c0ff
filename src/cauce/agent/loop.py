"""The tool loop, which makes a `Session` out of a provider that only completes.

A stream is read to its `Final`; only then are its calls checked and run; then any message that came
meanwhile is taken in, and a new stream opens.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from cauce.agent.compaction import Context
from cauce.agent.refused_tools import RefusedTools
from cauce.agent.toolbox import STOPPED
from cauce.core.errors import CauceError
from cauce.core.events import (
    ApprovalRequest,
    Checkpoint,
    ContextFill,
    Final,
    Notice,
    Question,
    RequestWithdrawn,
    Retract,
    SessionEvent,
    Steered,
    TextDelta,
    Usage,
)
from cauce.core.messages import (
    Message,
    Part,
    PreExecutedToolCall,
    PreExecutedToolResult,
    ToolCall,
    ToolResult,
)
from cauce.core.processes import Sandbox, pausing_for
from cauce.core.provider import CompletionRequest, CompletionResult, Provider, SessionSpec, collect
from cauce.core.session import Answer, Turn
from cauce.core.settings import ModelSettings
from cauce.core.state import State
from cauce.core.steering import Steering
from cauce.core.tools import Tools, ToolSpec
from cauce.process.deadline import Deadline, TurnInterrupted


class ToolLoop:
    """The `Session` of a provider that has none of its own. It keeps no history."""

    def __init__(
        self, provider: Provider, settings: ModelSettings, tools: Tools, spec: SessionSpec
    ) -> None:
        self._sandbox = spec.sandbox
        self._steering = spec.steering
        self._provider = provider
        self._settings = settings
        self._tools = tools
        self._refused = RefusedTools()
        self._turn: _LoopTurn | None = None

    def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        self._turn = _LoopTurn(
            self._provider, self._settings, self._tools, self._refused, self._steering, turn
        )
        return self._turn.run(self._sandbox)

    async def prepare(self, state: State) -> None:
        return None

    async def answer(self, answer: Answer) -> None:
        if self._turn:
            self._turn.settle(answer.request_id)

    async def interrupt(self) -> None:
        if self._turn:
            self._turn.stop()

    async def close(self) -> None:
        await self.interrupt()


class _LoopTurn:
    """The loop's state for the length of one turn."""

    def __init__(
        self,
        provider: Provider,
        settings: ModelSettings,
        tools: Tools,
        refused: RefusedTools,
        steering: Steering,
        turn: Turn,
    ) -> None:
        self._steering = steering
        self._provider = provider
        self._tools = tools
        self._refused = refused
        self._turn = turn
        self._steps_left = settings.max_turns
        self._context = Context(turn)
        self._record: list[Message] = []
        self._usage = Usage()
        self._said: list[str] = []
        self._calls: list[ToolCall] = []
        self._results: list[Part] = []
        self._open_requests: set[str] = set()
        self._final = Final()
        self._fill: ContextFill | None = None
        self._deadline = Deadline(settings.timeout)

    def stop(self) -> None:
        self._deadline.stop()

    def settle(self, request_id: str) -> None:
        self._open_requests.discard(request_id)
        self._deadline.pause(bool(self._open_requests))

    async def run(self, sandbox: Sandbox | None) -> AsyncGenerator[SessionEvent, None]:
        with self._deadline as deadline, pausing_for(sandbox, deadline):
            try:
                async with aclosing(self._steps()) as steps:
                    while True:
                        deadline.check()
                        if (event := await deadline.within(anext(steps, None))) is None:
                            break
                        if type(event) is Steered:  # Only here is it sure to be reported.
                            self._add([event.message])
                        yield event
            except TurnInterrupted as cut:
                self._final = Final("".join(self._said) or self._final.content, cut.reason)
                if any(self._said):
                    self._record.append(Message("assistant", self._final.content))
                self._close_calls()
        yield replace(self._final, usage=self._usage, messages=self._record, context=self._fill)

    async def _steps(self) -> AsyncGenerator[SessionEvent, None]:
        if self._turn.compact:
            for event in await self._compact(everything=True) or [Notice("Nothing to summarise.")]:
                yield event
            return
        while True:
            if self._context.outgrows(self._provider.context_tokens):
                for event in await self._compact():
                    yield event
            offered = self._refused.removed_from(self._tools.specs)
            async with aclosing(self._ask_model(offered)) as events:
                async for event in events:
                    yield event
            final = self._final
            if final.fault == "context" and not final.record:
                if compacted := await self._compact():
                    for event in compacted:
                        yield event
                    continue
                if self._context.shorten_results():
                    continue
            refusal = "" if final.record else final.error or ""
            if notice := self._refused.learn(refusal, offered):
                yield notice
                continue
            if not self._calls:
                return
            for call in self._calls:
                async with aclosing(self._use(call)) as progress:
                    async for event in progress:
                        yield event
            self._close_calls()
            if self._steps_left is not None:
                self._steps_left -= 1
                if not self._steps_left:
                    self._final = replace(final, finish_reason="max_turns")
                    return
            for steer in self._steering.waiting:
                yield self._steering.take(steer)

    async def _ask_model(self, tools: list[ToolSpec]) -> AsyncGenerator[SessionEvent, None]:
        """One request. It leaves its end in `_final`, and the calls to run in `_calls`."""
        request = CompletionRequest(messages=self._context.messages, tools=tools)
        counted = Usage()
        async with aclosing(self._provider.stream(request)) as events:
            async for streamed in events:
                if isinstance(streamed, Final):
                    final = streamed
                    break
                if isinstance(streamed, Usage):
                    counted += streamed
                    streamed = await self._provider.price(streamed)
                if passed := self._note(streamed):
                    yield passed
            else:
                final = Final(finish_reason="error", error="The model's stream had no end.")
        self._accept(final)
        if counted == Usage() and final.usage != Usage():
            usage = await self._provider.price(final.usage)
            self._usage += usage
            yield usage
        if tokens := final.usage.input + final.usage.output:
            self._fill = ContextFill(tokens, self._provider.context_window)

    def _note(self, event: SessionEvent) -> SessionEvent | None:
        """Keeps track of a stream's event, and returns what the turn shows of it."""
        match event:
            case TextDelta():
                self._said.append(event.text)
            case ToolCall():
                self._calls.append(event)
                return None
            case Retract():
                text = "".join(self._said)
                self._said = [text[: len(text) - event.chars]]
                del self._calls[len(self._calls) - event.calls :]
                return replace(event, calls=0) if event.chars or event.reasoning_chars else None
            case Usage():
                self._usage += event
        return event

    def _accept(self, final: Final) -> None:
        """Only an answer that is whole may run tools."""
        record = final.record
        if final.finish_reason not in ("stop", "tool_calls"):
            self._calls = []
        elif self._calls and not final.messages:
            record = [Message("assistant", [*(record[0].parts if record else []), *self._calls])]
        if final.finish_reason == "tool_calls":
            final = replace(final, finish_reason="stop")
        self._final, self._said = final, []
        self._add(record)

    async def _use(self, call: ToolCall) -> AsyncGenerator[SessionEvent, None]:
        yield PreExecutedToolCall(call.id, call.name, call.arguments)
        async with aclosing(self._tools.run(call)) as steps:
            async for step in steps:
                if isinstance(step, ToolResult):
                    self._results.append(step)
                    yield PreExecutedToolResult(call.id, step.content, step.is_error, step.denied)
                    return
                if isinstance(step, ApprovalRequest | Question):
                    self._open_requests.add(step.id)
                    self._deadline.pause(True)
                elif isinstance(step, RequestWithdrawn):
                    self.settle(step.id)
                yield step

    def _close_calls(self) -> None:
        """No recorded call is left without a result."""
        last = self._record[-1].parts if self._record else []
        owed = [part for part in last if isinstance(part, ToolCall)][len(self._results) :]
        results = self._results + [ToolResult(call.id, call.name, STOPPED, True) for call in owed]
        self._add([Message("user", results)] if results else [])
        self._calls, self._results = [], []

    def _add(self, messages: list[Message]) -> None:
        self._record += messages
        self._context.current += messages

    async def _compact(self, everything: bool = False) -> list[SessionEvent]:
        spent = Usage()

        async def complete(request: CompletionRequest) -> CompletionResult:
            nonlocal spent
            result = await collect(self._provider.stream(request))
            spent += await self._provider.price(result.usage)
            return result

        try:
            state = await self._context.summarise(complete, everything)
        except CauceError as error:
            if everything:
                raise
            self._final = Final(finish_reason="error", error=f"{error} Use /new.")
            return []
        self._usage += spent
        notice = Notice("Earlier turns were summarised to make room.")
        return [Checkpoint(state), spent, notice] if state else []
