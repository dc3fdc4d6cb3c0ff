"""Holds back what a background subagent says until a turn can take it. A pure state machine.

A subagent's call waits for cauce's answer, so holding its lines pauses the subagent. They are held
between turns, where nothing would store a call or count its cost. They are also held while the
model itself is writing, since a call in mid-sentence would cut its answer in two.
"""

from collections import deque

from cauce.core import wire
from cauce.core.wire import Json
from cauce.providers.claude_code.blocks import blocks_of

MAX_HELD_ANSWERS = 32
"""A subagent can ask the model again and again without a call that waits, if each one is wrong."""

_GOES_ON = "[It goes on in the background.]"


class HeldLines:
    """A `LiveProcess` owns it, if its conversation may have background tasks."""

    def __init__(self) -> None:
        self._held: deque[Json] = deque()
        self._passes = False
        self._message = ""
        """The id of the model's latest message."""
        self._is_writing = False
        self._has_called = False
        """The model's latest message calls a tool, so its turn goes on."""
        self._open_calls: dict[str, Json] = {}
        """The subagents' calls that a turn has taken, and that have no result yet."""

    def __bool__(self) -> bool:
        return bool(self._held)

    @property
    def is_overfull(self) -> bool:
        answers = (line for line in self._held if line.get("type") == "assistant")
        return len(set(map(_message_id, answers))) > MAX_HELD_ANSWERS

    def begin_turn(self) -> None:
        self._passes, self._is_writing = True, False

    def pause(self) -> None:
        self._passes = False

    def end_turn(self, subagents_go_on: bool) -> list[Json]:
        """Returns results for the calls that are still open. The next turn takes them up again."""
        self._passes = False
        calls, self._open_calls = self._open_calls, {}
        if not (subagents_go_on or self._held):
            return []
        self._held.extendleft(reversed(calls.values()))
        results = [
            {"type": "tool_result", "tool_use_id": call_id, "content": _GOES_ON}
            for call_id in calls
        ]
        return [{"type": "user", "message": {"content": results}}]

    def hold(self, line: Json) -> bool:
        """True if the line is a subagent's. It then comes back from `release`."""
        if line.get("type") == "control_cancel_request":
            cancelled = line.get("request_id")
            self._held = deque(each for each in self._held if each.get("request_id") != cancelled)
        elif self._is_subagents(line):
            self._held.append(line)
            return True
        elif not line.get("parent_tool_use_id"):
            self._follow_model(line)
        return False

    def release(self) -> Json | None:
        if not (self._passes and self._held):
            return None
        line = self._held.popleft()
        for call in _calls(line):
            message = {"content": [call]}  # Without the usage, which has been counted.
            self._open_calls[wire.text(call, "id")] = line | {"message": message}
        for result in blocks_of(line, "tool_result"):
            self._open_calls.pop(wire.text(result, "tool_use_id"), None)
        return line

    def _is_subagents(self, line: Json) -> bool:
        if line.get("type") in ("assistant", "user"):
            return bool(line.get("parent_tool_use_id"))
        request = wire.table(line, "request")
        if request.get("subtype") == "can_use_tool":
            return bool(request.get("agent_id"))
        params = wire.table(wire.table(request, "message"), "params")
        if call_id := wire.text(wire.table(params, "_meta"), "claudecode/toolUseId"):
            held = (wire.text(call, "id") for each in self._held for call in _calls(each))
            return call_id in self._open_calls or call_id in held
        return False

    def _follow_model(self, line: Json) -> None:
        event = wire.table(line, "event")
        match line.get("type"), event.get("type"):
            case "stream_event", "message_start":
                self._message, self._is_writing, self._has_called = _message_id(event), True, False
            case "stream_event", "message_stop":
                self._is_writing = False
            case "assistant", _:
                if _message_id(line) != self._message:  # It was not streamed.
                    self._message, self._is_writing = _message_id(line), False
                    self._has_called = False
                self._has_called |= bool(_calls(line))
            case _:
                return
        self._passes = self._has_called and not self._is_writing


def _message_id(line: Json) -> str:
    return wire.text(wire.table(line, "message"), "id")


def _calls(line: Json) -> list[Json]:
    return blocks_of(line, "tool_use")
