"""What an answer of a model's API has cost, and whether it came whole. Pure."""

from collections.abc import Callable
from typing import NamedTuple

from cauce.core import wire
from cauce.core.events import Usage
from cauce.core.wire import Json
from cauce.providers import anthropic_usage, openai_usage
from cauce.providers.agent_cli.api_requests import Api
from cauce.providers.http.framing import ServerSentEvents

_CHARS_PER_TOKEN = 3
_AT_THE_LIMIT = ("max_tokens", "length", "incomplete")


class _Piece(NamedTuple):
    """What one event of a stream says. An answer that is no stream is read as one event."""

    counts: Json
    chars: int = 0
    """How much the model has written in it."""
    stop_reason: str = ""
    """Set in the event that ends the answer in good order."""


class UsageCounter:
    """Reads the token counts from one answer as it passes. The proxy owns it for that long."""

    def __init__(self, api: Api, is_stream: bool, request_bytes: int = 0) -> None:
        self.is_stream = is_stream
        self.is_whole = not is_stream
        self.ran_out = False
        """It ended at the limit of tokens."""
        self._read_piece, self._read_usage = _READERS[api]
        self._request_bytes = request_bytes
        self._events = ServerSentEvents()
        self._body = bytearray()
        self._counts: Json = {}
        self._unreported_chars = 0

    def feed(self, data: bytes) -> None:
        if not self.is_stream:
            self._body += data
            return
        for payload in self._events.feed(data):
            self._note(payload)

    @property
    def usage(self) -> Usage:
        """The APIs give their counts last. What never came is estimated."""
        if not self.is_stream:
            self._note(bytes(self._body))
        usage = self._read_usage(self._counts)
        if self._unreported_chars and not usage.input:
            usage += Usage(input=self._request_bytes // _CHARS_PER_TOKEN)
        return usage + Usage(output=self._unreported_chars // _CHARS_PER_TOKEN)

    def _note(self, payload: bytes) -> None:
        piece = self._read_piece(wire.decode(payload) or {})
        self.is_whole |= bool(piece.stop_reason)
        self.ran_out |= piece.stop_reason.lower() in _AT_THE_LIMIT
        self._counts |= {key: count for key, count in piece.counts.items() if count}
        self._unreported_chars = 0 if piece.counts else self._unreported_chars + piece.chars


def _anthropic_piece(event: Json) -> _Piece:
    counts = wire.table(wire.table(event, "message") or event, "usage")
    delta = wire.table(event, "delta")
    chars = sum(len(wire.text(delta, key)) for key in delta if key != "type")
    return _Piece(counts, chars, wire.text(delta, "stop_reason"))


def _chat_piece(event: Json) -> _Piece:
    choices = wire.tables(event, "choices")
    chars = sum(len(str(value)) for each in choices for value in wire.table(each, "delta").values())
    reason = "".join(wire.text(each, "finish_reason") for each in choices)
    return _Piece(wire.table(event, "usage"), chars, reason)


def _responses_piece(event: Json) -> _Piece:
    counts = wire.table(wire.table(event, "response") or event, "usage")
    kind = wire.text(event, "type").removeprefix("response.")
    reason = kind if kind in ("completed", "incomplete") else ""
    return _Piece(counts, len(wire.text(event, "delta")), reason)


def _gemini_piece(event: Json) -> _Piece:
    candidates = wire.tables(event, "candidates")
    parts = [p for each in candidates for p in wire.tables(wire.table(each, "content"), "parts")]
    chars = sum(len(wire.text(part, "text")) for part in parts)
    reason = "".join(wire.text(each, "finishReason") for each in candidates)
    return _Piece(wire.table(event, "usageMetadata"), chars, reason)


def _chat_usage(counts: Json) -> Usage:
    return openai_usage.read_usage(counts, "prompt_tokens", "completion_tokens")


def _responses_usage(counts: Json) -> Usage:
    return openai_usage.read_usage(counts, "input_tokens", "output_tokens")


def _gemini_usage(counts: Json) -> Usage:
    output = wire.number(counts, "candidatesTokenCount") + wire.number(counts, "thoughtsTokenCount")
    cached = wire.number(counts, "cachedContentTokenCount")
    return Usage(wire.number(counts, "promptTokenCount"), output, cached)


_READERS: dict[Api, tuple[Callable[[Json], _Piece], Callable[[Json], Usage]]] = {
    "messages": (_anthropic_piece, anthropic_usage.read_usage),
    "chat": (_chat_piece, _chat_usage),
    "responses": (_responses_piece, _responses_usage),
    "gemini": (_gemini_piece, _gemini_usage),
}
