"""What `cauce run` prints for a pipe. It passes the output policy like any other reply."""

import sys
from functools import partial
from typing import Any, Protocol

import msgspec

from cauce.cli.streams import tell
from cauce.core.events import Final, Notice, Retract, SessionEvent, TextDelta, Usage
from cauce.core.messages import PreExecutedToolCall, PreExecutedToolResult
from cauce.delivery.pacing import paced, print_paced
from cauce.output.fences import unescaped, unguarded
from cauce.output.gate import Gate
from cauce.output.pacing import size_of
from cauce.output.policy import OutputPolicy
from cauce.output.shown import Shown, Status, Unsaid, Words
from cauce.output.wording import inert


class Printer(Protocol):
    """Writes one turn's events, in order. `cauce run` owns it."""

    def show_paths_from(self, folder: str) -> None: ...

    async def print(self, event: SessionEvent) -> None: ...


class TextPrinter:
    """The closing answer on standard output; tool lines and failures on standard error.

    `cauce run` owns it, for one turn.
    """

    def __init__(self, policy: OutputPolicy) -> None:
        self._gate = Gate(paced(policy), "narration")

    def show_paths_from(self, folder: str) -> None:
        self._gate.show_paths_from(folder)

    async def print(self, event: SessionEvent) -> None:
        if isinstance(event, TextDelta | Retract):
            return
        shown = await self._gate.take([event])
        if answer := "".join(each.text for each in shown if isinstance(each, Words)):
            await print_paced(answer)
        for each in shown:
            if isinstance(each, Status):
                tell(inert(unescaped(each.text)))


class JsonPrinter:
    """A JSON object for each event, a line each. `cauce run --json` owns it, for one turn."""

    def __init__(self, policy: OutputPolicy) -> None:
        self._policy = policy = paced(policy)
        self._pacer = policy.pacer
        self._answer = Gate(policy, "paragraph")
        self._reasoning = Gate(policy, "paragraph", kind="reasoning")
        self._narration: list[str] = []
        self._closing = ""

    def show_paths_from(self, folder: str) -> None:
        self._answer.show_paths_from(folder)

    async def print(self, event: SessionEvent) -> None:
        if isinstance(event, TextDelta):
            await self._write_reasoning(await self._reasoning.take([TextDelta(event.reasoning)]))
            if event.text:
                await self._write_reasoning(await self._reasoning.pause())
            await self._write_answer(await self._answer.take([event]))
        elif isinstance(event, Retract):
            retract = Retract(event.reasoning_chars)
            await self._write_reasoning(await self._reasoning.take([retract]))
            await self._write_answer(await self._answer.take([event]))
        elif isinstance(event, Usage):
            _write(_plain(event))
        elif isinstance(event, PreExecutedToolResult):
            content = await self._policy.line(event.content, "tool")
            _write(_plain(event) | {"content": content})
        elif isinstance(event, PreExecutedToolCall | Notice | Final):
            await self._write_reasoning(await self._reasoning.pause())
            shown = await self._answer.take([event])
            await self._write_answer(shown)
            self._closing = "".join(self._narration) or self._closing
            self._narration = []
            # It is empty if the hook cancelled the line.
            status = unguarded(next((each.text for each in shown if isinstance(each, Status)), ""))
            if isinstance(event, Final):
                _write(self._final_line(event, status))
            elif isinstance(event, Notice):
                _write({"type": "notice", "text": status})
            else:
                call_line = partial(self._call_line, event, status)
                _write(await self._pacer.run(size_of(event), call_line))

    def _final_line(self, final: Final, status: str) -> dict[str, Any]:
        line = {
            "type": "final",
            "content": self._closing if final.content else "",
            "finish_reason": final.finish_reason,
            "usage": {"input": final.usage.input, "output": final.usage.output},
        }
        if final.error:
            line["error"] = status.removeprefix("⚠ ")
        return line

    def _call_line(self, call: PreExecutedToolCall, status: str) -> dict[str, Any]:
        redact = self._policy.redact_data
        line: dict[str, Any] = redact(_plain(call) | {"arguments": {}})
        # The hook has seen only the status, so where there is a hook the arguments stay out.
        if not self._policy.hook:
            line["arguments"] = redact(call.arguments)
        return line | {"text": status}

    async def _write_answer(self, shown: list[Shown]) -> None:
        for each in shown:
            await self._pacer.before(0)
            if isinstance(each, Words):
                self._narration.append(each.text)
                _write({"type": "text_delta", "text": each.text})
            elif isinstance(each, Unsaid):
                self._narration = ["".join(self._narration)[: -each.chars]]
                _write({"type": "retract", "chars": each.chars})

    async def _write_reasoning(self, shown: list[Shown]) -> None:
        for each in shown:
            await self._pacer.before(0)
            if isinstance(each, Words):
                _write({"type": "text_delta", "text": "", "reasoning": each.text})
            elif isinstance(each, Unsaid):
                _write({"type": "retract", "chars": 0, "reasoning_chars": each.chars})


def _plain(event: SessionEvent) -> dict[str, Any]:
    return dict(msgspec.to_builtins(msgspec.structs.replace(event, seq=0)))


def _write(line: dict[str, Any]) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(line) + b"\n")
    sys.stdout.flush()
