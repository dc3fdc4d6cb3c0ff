"""The events of `stream_claude`, and the pure step from a line to them."""

from dataclasses import dataclass
from os.path import commonprefix
from typing import Any, Literal

from cauce.core import wire
from cauce.core.events import Retract
from cauce.core.wire import Json
from cauce.providers.claude_code.blocks import blocks_of, result_text
from cauce.providers.claude_code.narration import Narration


@dataclass(frozen=True)
class ClaudeEvent:
    """An `assistant` or `user` event, or one of a type that cauce does not know."""

    raw: str
    """The line that the event came from."""
    type: str


@dataclass(frozen=True, kw_only=True)
class SystemEvent(ClaudeEvent):
    """The CLI's word on its session, such as that it has begun."""

    type: Literal["system"] = "system"
    subtype: str
    session_id: str
    model: str


@dataclass(frozen=True, kw_only=True)
class ResultEvent(ClaudeEvent):
    """The end of a run."""

    type: Literal["result"] = "result"
    subtype: str
    session_id: str
    stop_reason: str
    is_error: bool
    result: str


@dataclass(frozen=True, kw_only=True)
class TextDeltaEvent(ClaudeEvent):
    """More of the answer."""

    type: Literal["text_delta"] = "text_delta"
    text: str


@dataclass(frozen=True, kw_only=True)
class RetractEvent(ClaudeEvent):
    """A retried request said something else: the last `chars` characters no longer stand."""

    type: Literal["retract"] = "retract"
    chars: int


@dataclass(frozen=True, kw_only=True)
class ToolUseEvent(ClaudeEvent):
    """A call of a tool, with its whole input."""

    type: Literal["tool_use"] = "tool_use"
    tool_use_id: str
    tool_name: str
    tool_input: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class ToolResultEvent(ClaudeEvent):
    """What a call gave."""

    type: Literal["tool_result"] = "tool_result"
    tool_result_id: str
    is_error: bool
    content: str


@dataclass(frozen=True, kw_only=True)
class ErrorEvent(ClaudeEvent):
    """Why a run failed."""

    type: Literal["error"] = "error"
    error: str
    exit_code: int | None = None


class EventReader:
    """Turns the CLI's lines into `ClaudeEvent`s. The stream that it reads owns it."""

    def __init__(self) -> None:
        self._narration = Narration(between_blocks="")
        self._abandoned = ""
        """Text that was given and then abandoned. A retry that repeats it gives nothing."""

    def feed(self, line: bytes) -> list[ClaudeEvent]:
        raw = line.decode(errors="replace").removesuffix("\r")
        if not raw.strip():
            return []
        if (data := wire.decode(line)) is None:
            return [ErrorEvent(raw, error=f"claude printed a line that is not JSON: {raw[:200]}")]
        events = [_plain(raw, data), *self._words(raw, data)]
        calls = blocks_of(data, "tool_use")
        if calls or data.get("type") == "result":
            self._narration.take()
            events += self._settle(raw)
        events += [
            ToolUseEvent(
                raw,
                tool_use_id=wire.text(block, "id"),
                tool_name=wire.text(block, "name"),
                tool_input=wire.table(block, "input"),
            )
            for block in calls
        ]
        return events + [
            ToolResultEvent(
                raw,
                tool_result_id=wire.text(block, "tool_use_id"),
                is_error=bool(block.get("is_error")),
                content=result_text(block),
            )
            for block in blocks_of(data, "tool_result")
        ]

    def _words(self, raw: str, data: Json) -> list[ClaudeEvent]:
        delta = wire.table(data, "event").get("type") == "content_block_delta"
        before = "" if delta else self._narration.text
        events: list[ClaudeEvent] = []
        for change in self._narration.feed(data):
            if isinstance(change, Retract):
                self._abandoned = before[len(before) - change.chars :] + self._abandoned
                continue
            same = len(commonprefix([self._abandoned, change.text]))  # noqa: RUF071
            self._abandoned = self._abandoned[same:]
            if fresh := change.text[same:]:
                events += [*self._settle(raw), TextDeltaEvent(raw, text=fresh)]
        return events

    def _settle(self, raw: str) -> list[ClaudeEvent]:
        chars, self._abandoned = len(self._abandoned), ""
        return [RetractEvent(raw, chars=chars)] if chars else []


def _plain(raw: str, data: Json) -> ClaudeEvent:
    kind, subtype, session = (wire.text(data, key) for key in ("type", "subtype", "session_id"))
    if kind == "system":
        return SystemEvent(raw, subtype=subtype, session_id=session, model=wire.text(data, "model"))
    if kind == "result":
        return ResultEvent(
            raw,
            subtype=subtype,
            session_id=session,
            stop_reason=wire.text(data, "stop_reason"),
            is_error=bool(data.get("is_error")),
            result=wire.text(data, "result"),
        )
    return ClaudeEvent(raw, kind)
