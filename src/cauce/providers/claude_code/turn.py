"""One turn's lines in, stream events out. A pure state machine.

A call is announced no later than the CLI's request to run it. Its reader stores each event before
it reads on and answers the request, so a turn with no stored call has run no tool.
"""

from typing import Any

from msgspec.structs import replace

from cauce.core import wire
from cauce.core.events import (
    CHECKLIST_TOOL,
    Checklist,
    ContextFill,
    Final,
    FinishReason,
    Notice,
    SessionEvent,
    Usage,
)
from cauce.core.messages import Message, Part, PreExecutedToolCall, PreExecutedToolResult, TextPart
from cauce.core.wire import Json
from cauce.providers.agent_cli.checklists import checklist_of
from cauce.providers.anthropic_usage import read_usage
from cauce.providers.claude_code.blocks import blocks_of, is_synthetic, result_text
from cauce.providers.claude_code.hosted import OWN
from cauce.providers.claude_code.narration import Narration

_LOG_IN = "Run `claude auth login` as the user that runs cauce, or set a valid API key."
_REMEDIES = {
    "authentication_failed": f"Claude Code is not logged in, or its key was refused. {_LOG_IN}",
    "billing_error": "Claude Code's account is out of credit. Check its billing.",
    "rate_limit": "Claude Code hit a rate or usage limit. Wait, then send the message again.",
    "model_not_found": "Claude Code does not know this model. Check the `model` key.",
    "server_error": "The API is failing or cannot be reached. Try again in a moment.",
    "overloaded": "The API is overloaded. Try again in a moment.",
}
_DOWN = ("billing_error", "rate_limit", "server_error", "overloaded")
_TOO_LONG = "The conversation is too long for the model. Shorten the message, or use /new."


class TurnReader:
    """Reads the lines of one turn. The `LiveProcess` makes one for each message."""

    def __init__(self, message_id: str) -> None:
        self._message_id = message_id
        self._narration = Narration(between_blocks="\n\n")
        self._earlier: list[Message] = []
        """The record up to the last message that joined the turn."""
        self._parts: list[Part] = []
        self._open_calls: set[str] = set()
        """The ids of the calls that were announced, and have no result yet."""
        self._announced_early: set[str] = set()
        """The ids of those whose message has yet to come."""
        self._checklists: dict[str, Checklist] = {}
        """By the id of the call that is to set each."""
        self._subagent_messages: set[str] = set()
        self._context_tokens = 0
        self._limit_ends: float | None = None
        self._command_error = ""
        self._has_compacted = False
        """The CLI then repeats the last messages, and any old failure among them."""
        self._api_error = ""
        self._streamed: list[Json] = []
        self.last_message = ""
        """The id under which the session keeps the model's latest message, or its summary."""
        self.init: Json | None = None
        self.result: Json | None = None

    @property
    def model(self) -> str:
        return wire.text(self.init or {}, "model")

    def feed(self, event: Json) -> list[SessionEvent]:
        events: list[SessionEvent] = [*self._narration.feed(event)]
        is_message = event.get("type") == "assistant" or event.get("isSynthetic") is True
        is_subagents = bool(event.get("parent_tool_use_id"))
        if is_message and not is_subagents:
            self.last_message = wire.text(event, "uuid")
        match event.get("type"), event.get("subtype"):
            case "stream_event", _ if not is_subagents:
                events += self._count(wire.table(event, "event"))
            case "assistant", _ if is_synthetic(event):
                self._note_failure(event)
            case "assistant", _ if is_subagents:
                events += self._count_subagent(wire.table(event, "message"))
                events += self._calls(event)
            case "assistant", _:
                calls = self._calls(event)
                self._checklists |= {
                    call.id: checklist_of(wire.tables(call.arguments, "todos"))
                    for call in calls
                    if call.name == CHECKLIST_TOOL
                }
                events += calls
            case "control_request", _:
                events += self._requested_call(wire.table(event, "request"))
            case "user", _:
                events += self._results(event)
            case "system", "init":
                self.init = event
            case "system", "model_fallback":
                events += self._narration.drop_drafts()
                events.append(Notice("Claude Code fell back to another model."))
            case "system", "compact_boundary":
                sizes = wire.table(event, "compact_metadata")
                self._context_tokens = wire.number(sizes, "post_tokens")
                self._has_compacted = True
                events.append(Notice("Earlier turns were summarised to make room."))
            case "result", _ if self._is_ours(event):
                self.result = event
        return events

    def take_in(self, message: Message) -> None:
        """A message has joined the turn here."""
        if self._parts:
            self._earlier.append(Message("assistant", self._parts))
        self._earlier.append(message)
        self._parts = []

    def final(
        self, metadata: dict[str, Any], cut: FinishReason | None = None, error: str | None = None
    ) -> Final:
        """`cut` and `error` say why cauce ended the turn, if it did."""
        if cut is None or (cut != "error" and self._outcome()[0] == "stop"):
            cut, error = self._outcome()
        content = self._narration.text
        parts = [*self._parts, *([TextPart(content)] if content else [])]
        if not content and cut != "stop":
            content = next((p.text for p in reversed(parts) if isinstance(p, TextPart)), "")
        messages = [*self._earlier, Message("assistant", parts)] if parts else self._earlier
        final = Final(content, cut, self._usage(), error, metadata, messages, context=self._fill())
        if cut == "error" and self._api_error in _DOWN:
            return replace(final, fault="down", limit_ends=self._limit_ends)
        return final

    def _calls(self, event: Json) -> list[PreExecutedToolCall]:
        calls = []
        for use in blocks_of(event, "tool_use"):
            if (call_id := wire.text(use, "id")) in self._announced_early:
                self._announced_early.remove(call_id)
            else:
                calls.append(self._announce(call_id, wire.text(use, "name"), use))
        return calls

    def _requested_call(self, request: Json) -> list[PreExecutedToolCall]:
        """The request for a subagent's call can come before the message that makes the call."""
        call_id = wire.text(request, "tool_use_id")
        if request.get("subtype") != "can_use_tool" or call_id in self._open_calls:
            return []
        self._announced_early.add(call_id)
        return [self._announce(call_id, wire.text(request, "tool_name"), request)]

    def _announce(self, call_id: str, name: str, use: Json) -> PreExecutedToolCall:
        call = PreExecutedToolCall(call_id, name.removeprefix(OWN), wire.table(use, "input"))
        if text := self._narration.take():
            self._parts.append(TextPart(text))
        self._parts.append(call)
        self._open_calls.add(call_id)
        return call

    def _results(self, event: Json) -> list[SessionEvent]:
        events: list[SessionEvent] = []
        for block in blocks_of(event, "tool_result"):
            call_id, failed = wire.text(block, "tool_use_id"), bool(block.get("is_error"))
            result = PreExecutedToolResult(call_id, result_text(block), failed)
            self._open_calls.discard(call_id)
            self._parts.append(result)
            events.append(result)
            checklist = self._checklists.pop(call_id, None)
            if checklist and not failed:
                events.append(checklist)
        return events

    def _note_failure(self, event: Json) -> None:
        if wire.table(event, "local_command_outcome").get("kind") == "failed":
            self._command_error = _command_error(event)
        self._api_error = wire.text(event, "error")
        limit = wire.table(wire.table(event, "api_error_params"), "rate_limit_info")
        self._limit_ends = wire.number(limit, "resetsAt") or None

    def _is_ours(self, result: Json) -> bool:
        """A resumed session can first finish a background task, with a result of its own."""
        answered = result.get("user_message_uuids")
        if isinstance(answered, list) and answered:
            return self._message_id in answered
        return wire.table(result, "origin").get("kind") != "task-notification"

    def _outcome(self) -> tuple[FinishReason, str | None]:
        if (result := self.result) is None:
            return "error", "Claude Code ended without a result."
        why = wire.text(result, "terminal_reason")
        if result.get("subtype") == "error_max_turns":
            return "max_turns", None
        if why.startswith("aborted"):
            return "cancelled", None
        if "max_output_tokens" in (self._api_error, why):
            return "max_tokens", None
        if self._command_error and not (why or self._has_compacted):  # The CLI says `success`.
            return "error", self._command_error
        if not result.get("is_error") and result.get("subtype") == "success":
            return ("max_tokens" if result.get("stop_reason") == "max_tokens" else "stop"), None
        if why in ("blocking_limit", "prompt_too_long"):
            return "error", _TOO_LONG
        # The CLI's own text for an API failure is not relayed: it can name the gateway's host.
        if why == "api_error" or self._api_error:
            status = wire.number(result, "api_error_status")
            fallback = "The API refused Claude Code's request. Try again, or use /new."
            if self._limit_ends:
                return "error", "Claude Code has reached its usage limit."
            remedy = _REMEDIES.get(self._api_error, fallback)
            return "error", f"{remedy} (HTTP {status})" if status else remedy
        errors = result.get("errors")
        said = "; ".join(map(str, errors)) if isinstance(errors, list) else why
        return "error", f"Claude Code failed: {said or 'no cause given'}. Try again, or use /new."

    def _count(self, event: Json) -> list[Usage]:
        if event.get("type") == "message_start":
            self._streamed.append(wire.table(wire.table(event, "message"), "usage"))
        elif event.get("type") == "message_delta" and self._streamed:
            counts = wire.table(event, "usage").items()
            self._streamed[-1] = self._streamed[-1] | {key: n for key, n in counts if n}
            usage = read_usage(self._streamed[-1])
            self._context_tokens = usage.input + usage.output
            return [usage]
        return []

    def _count_subagent(self, message: Json) -> list[Usage]:
        """Its answers are not streamed, and come once for each of their blocks."""
        if (message_id := wire.text(message, "id")) in self._subagent_messages:
            return []
        self._subagent_messages.add(message_id)
        return [read_usage(wire.table(message, "usage"))]

    def _fill(self) -> ContextFill | None:
        if not self._context_tokens:
            return None
        of_model = wire.table(wire.table(self.result or {}, "modelUsage"), self.model)
        return ContextFill(self._context_tokens, wire.number(of_model, "contextWindow") or None)

    def _usage(self) -> Usage:
        """The result's figures, which are zero after an interrupt; else those of the stream."""
        reported = read_usage(wire.table(self.result or {}, "usage"))
        return reported if reported.output else sum(map(read_usage, self._streamed), Usage())


def _command_error(event: Json) -> str:
    said = " ".join(wire.text(block, "text") for block in blocks_of(event, "text"))
    if "No messages to compact" in said:
        return "There is nothing to summarise yet."
    if wire.table(event, "local_command_run").get("command") == "compact":
        return "The conversation could not be summarised. Try again, or use /new."
    return "Claude Code could not run that command."
