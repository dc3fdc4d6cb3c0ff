"""Hands the CLI the messages that are to join its running turn. A pure state machine.

The CLI queues such a message, and takes it in when a tool ends. If no tool ends, it begins a turn
of its own with it, which nobody would follow. So a message is handed over only while a call is
open, and is called back if the model is asked without it.
"""

import uuid
from collections.abc import Callable

from cauce.core import wire
from cauce.core.events import Steered
from cauce.core.session import Steer
from cauce.core.steering import Steering
from cauce.core.wire import Json
from cauce.providers.claude_code.blocks import blocks_of
from cauce.providers.claude_code.lines import Prompt, content_blocks, control_request, user_message

_NEEDED = ("msg_lifecycle_v1", "interrupt_cancel_queued_v1")
"""A CLI without these does not say what became of a message, so it is handed none."""


class Joining:
    """Follows one turn. The `LiveProcess` makes one for each message."""

    def __init__(self, steering: Steering, send: Callable[[Json], None]) -> None:
        self._steering = steering
        self._send = send
        self._is_supported = False
        self._open_calls: set[str] = set()
        self._handed_over: dict[str, Steer] = {}
        """By the id that the CLI knows each under."""
        self._withdrawn: set[str] = set()

    @property
    def is_unsettled(self) -> bool:
        """The CLI holds a message that it has neither taken in nor given back."""
        return bool(self._handed_over)

    def hand_over(self) -> None:
        """Give the CLI what has been offered, and call back what has been withdrawn."""
        for message_id, steer in self._handed_over.items():
            if message_id not in self._withdrawn and steer not in self._steering.waiting:
                self._withdrawn.add(message_id)
                self._cancel(message_id)
        if not (self._open_calls and self._is_supported):
            return
        for steer in self._steering.waiting:
            if steer not in self._handed_over.values():
                message_id = str(uuid.uuid4())
                self._handed_over[message_id] = steer
                content = content_blocks(steer.message.images, steer.message.text)
                self._send(user_message(message_id, Prompt(content)))

    def feed(self, event: Json) -> Steered | None:
        if event.get("parent_tool_use_id"):
            return None  # Nothing joins a subagent.
        match event.get("type"), event.get("subtype"):
            case "assistant", _:
                self._open_calls |= {wire.text(b, "id") for b in blocks_of(event, "tool_use")}
            case "user", _:
                results = blocks_of(event, "tool_result")
                self._open_calls -= {wire.text(each, "tool_use_id") for each in results}
            case "system", "init":
                capabilities = event.get("capabilities", ())
                self._is_supported = all(name in capabilities for name in _NEEDED)
            case "system", "status" if event.get("status") == "requesting":
                self._call_back()
            case "command_lifecycle", _ if event.get("state") in ("started", "cancelled"):
                steer = self._handed_over.pop(wire.text(event, "command_uuid"), None)
                if steer and event["state"] == "started":
                    return self._steering.take(steer)
        return None

    def _call_back(self) -> None:
        if self._open_calls:
            return
        for message_id in self._handed_over:
            self._cancel(message_id)

    def _cancel(self, message_id: str) -> None:
        more = {"message_uuid": message_id}
        self._send(control_request(f"cancel-{message_id}", "cancel_async_message", more))
