"""What `cauce run` prints for a pipe. It passes the output policy like any other reply."""

import sys
from typing import Any, Protocol

import msgspec

from cauce.cli.setup import tell
from cauce.core.events import Final, Notice, Retract, SessionEvent, TextDelta, Usage
from cauce.core.messages import PreExecutedToolCall, PreExecutedToolResult
from cauce.output.gate import Gate
from cauce.output.policy import OutputPolicy
from cauce.output.shown import Shown, Status, Unsaid, Words
from cauce.output.wording import inert


class Printer(Protocol):
    async def print(self, event: SessionEvent) -> None: ...


class TextPrinter:
    """The closing answer on standard output; tool lines and failures on standard error."""

    def __init__(self, policy: OutputPolicy) -> None:
        self._gate = Gate(policy, "narration")

    async def print(self, event: SessionEvent) -> None:
        if isinstance(event, TextDelta | Retract):
            return
        shown = await self._gate.take([event])
        if answer := "".join(each.text for each in shown if isinstance(each, Words)):
            print(inert(answer), flush=True)
        for each in shown:
            if isinstance(each, Status):
                tell(inert(each.text))


class JsonPrinter:
    def __init__(self, policy: OutputPolicy) -> None:
        self._policy = policy
        self._answer = Gate(policy, "paragraph")
        self._reasoning = Gate(policy, "paragraph", kind="reasoning")
        self._narration: list[str] = []
        self._closing = ""

    async def print(self, event: SessionEvent) -> None:
        if isinstance(event, TextDelta):
            self._thoughts(await self._reasoning.take([TextDelta(event.reasoning)]))
            if event.text:
                self._thoughts(await self._reasoning.pause())
            self._words(await self._answer.take([event]))
        elif isinstance(event, Retract):
            self._thoughts(await self._reasoning.take([Retract(event.reasoning_chars)]))
            self._words(await self._answer.take([event]))
        elif isinstance(event, Usage):
            _write(_plain(event))
        elif isinstance(event, PreExecutedToolResult):
            _write(_plain(event) | {"content": await self._policy.line(event.content, "tool")})
        elif isinstance(event, PreExecutedToolCall | Notice | Final):
            self._thoughts(await self._reasoning.pause())
            self._words(shown := await self._answer.take([event]))
            self._closing, self._narration = "".join(self._narration) or self._closing, []
            self._break(event, next((each.text for each in shown if isinstance(each, Status)), ""))

    def _break(self, event: PreExecutedToolCall | Notice | Final, status: str) -> None:
        """`status` is empty if the hook cancelled the line."""
        if isinstance(event, Final):
            usage = {"input": event.usage.input, "output": event.usage.output}
            line = {"type": "final", "content": self._closing if event.content else ""}
            error = {"error": status.removeprefix("⚠ ")} if event.error else {}
            _write({**line, "finish_reason": event.finish_reason, "usage": usage, **error})
        elif isinstance(event, Notice):
            _write({"type": "notice", "text": status})
        else:
            # The hook has seen only the line, so where there is a hook the arguments stay out.
            arguments = {} if self._policy.hook else self._policy.redact_data(event.arguments)
            _write(
                self._policy.redact_data(_plain(event)) | {"arguments": arguments, "text": status}
            )

    def _words(self, shown: list[Shown]) -> None:
        for each in shown:
            if isinstance(each, Words):
                self._narration.append(each.text)
                _write({"type": "text_delta", "text": each.text})
            elif isinstance(each, Unsaid):
                self._narration = ["".join(self._narration)[: -each.chars]]
                _write({"type": "retract", "chars": each.chars})

    def _thoughts(self, shown: list[Shown]) -> None:
        for each in shown:
            if isinstance(each, Words):
                _write({"type": "text_delta", "text": "", "reasoning": each.text})
            elif isinstance(each, Unsaid):
                _write({"type": "retract", "chars": 0, "reasoning_chars": each.chars})


def _plain(event: SessionEvent) -> dict[str, Any]:
    return dict(msgspec.to_builtins(msgspec.structs.replace(event, seq=0)))


def _write(line: dict[str, Any]) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(line) + b"\n")
    sys.stdout.flush()
