"""One turn's lines in, stream events out. A pure state machine."""

from collections.abc import Iterable
from typing import Any

from cauce.core import wire
from cauce.core.events import Final, FinishReason, Notice, StreamEvent, Usage
from cauce.core.messages import Message, Part, PreExecutedToolCall, PreExecutedToolResult, TextPart
from cauce.core.wire import Json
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
        self._parts: list[Part] = []
        self._api_error = ""
        self._streamed: list[Json] = []
        self.last_message = ""
        """The id under which the session keeps the model's latest message, or its summary."""
        self.init: Json | None = None
        self.result: Json | None = None

    @property
    def model(self) -> str:
        return wire.text(self.init or {}, "model")

    def feed(self, event: Json) -> list[StreamEvent]:
        events: list[StreamEvent] = [*self._narration.feed(event)]
        is_message = event.get("type") == "assistant" or event.get("isSynthetic") is True
        if is_message and not event.get("parent_tool_use_id"):
            self.last_message = wire.text(event, "uuid")
        match event.get("type"), event.get("subtype"):
            case "stream_event", _:
                events += self._count(wire.table(event, "event"))
            case "assistant", _ if is_synthetic(event):
                self._api_error = wire.text(event, "error")
            case "assistant", _:
                events += self._keep(
                    PreExecutedToolCall(
                        wire.text(use, "id"),
                        wire.text(use, "name").removeprefix(OWN),
                        wire.table(use, "input"),
                    )
                    for use in blocks_of(event, "tool_use")
                )
            case "user", _:
                events += [
                    PreExecutedToolResult(
                        wire.text(b, "tool_use_id"), result_text(b), bool(b.get("is_error"))
                    )
                    for b in blocks_of(event, "tool_result")
                ]
                self._parts += [e for e in events if isinstance(e, PreExecutedToolResult)]
            case "system", "init":
                self.init = event
            case "system", "model_fallback":
                events += self._narration.drop_drafts()
                events.append(Notice("Claude Code fell back to another model."))
            case "system", "compact_boundary":
                events.append(Notice("Earlier turns were summarised to make room."))
            case "result", _ if self._is_ours(event):
                self.result = event
        return events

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
        messages = [Message("assistant", parts)] if parts else []
        down = cut == "error" and self._api_error in _DOWN
        return Final(
            content, cut, self._usage(), error, metadata, messages, "down" if down else None
        )

    def _keep(self, calls: Iterable[PreExecutedToolCall]) -> list[PreExecutedToolCall]:
        kept = list(calls)
        if kept and (text := self._narration.take()):
            self._parts.append(TextPart(text))
        self._parts += kept
        return kept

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
        if not result.get("is_error") and result.get("subtype") == "success":
            return ("max_tokens" if result.get("stop_reason") == "max_tokens" else "stop"), None
        if why in ("blocking_limit", "prompt_too_long"):
            return "error", _TOO_LONG
        # The CLI's own text for an API failure is not relayed: it can name the gateway's host.
        if why == "api_error" or self._api_error:
            status = wire.number(result, "api_error_status")
            fallback = "The API refused Claude Code's request. Try again, or use /new."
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
            return [read_usage(self._streamed[-1])]
        return []

    def _usage(self) -> Usage:
        """The result's figures, which are zero after an interrupt; else those of the stream."""
        reported = read_usage(wire.table(self.result or {}, "usage"))
        return reported if reported.output else sum(map(read_usage, self._streamed), Usage())
