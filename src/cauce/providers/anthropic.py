"""Anthropic's Messages API."""

import hashlib
import re
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from cauce.core import wire
from cauce.core.messages import ImagePart, PreExecutedToolCall, PreExecutedToolResult, ToolResult
from cauce.core.provider import CompletionRequest
from cauce.core.settings import doc
from cauce.core.wire import Json
from cauce.providers.anthropic_thinking import thinking_fields
from cauce.providers.anthropic_usage import read_usage
from cauce.providers.http.failure import Failure
from cauce.providers.http.history import Entry, in_base64, with_images_outside
from cauce.providers.http.provider import HttpProvider
from cauce.providers.http.quirks import Quirk
from cauce.providers.http.reader import Reader
from cauce.providers.http.settings import HttpSettings

_SERVER_TOOLS = {"web_search": "web_search_20250305", "web_fetch": "web_fetch_20250910"}
_PIECES = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_DISCARDED = {
    "refusal": "declined to answer",
    "schema_enforcement_failed": "could not keep to a tool's schema",
}


class AnthropicSettings(HttpSettings, frozen=True, kw_only=True):
    """The `model_config` of an `anthropic` model."""

    vendor: ClassVar[str] = "anthropic"
    api_version: Annotated[str, doc("The `anthropic-version` header.")] = "2023-06-01"
    prompt_caching: Annotated[bool, doc("Mark the prompt for Anthropic's cache.")] = True
    server_tools: Annotated[
        list[str], doc("Run by Anthropic, unasked: `web_search`, `web_fetch` or a dated type.")
    ] = msgspec.field(default_factory=list)


class _Text(msgspec.Struct, gc=False):
    """A delta of text."""

    type: Literal["text_delta"]
    text: str


class _TextEvent(msgspec.Struct, gc=False):
    """The event that nearly all are."""

    type: Literal["content_block_delta"]
    index: int
    delta: _Text
    error: None = None


_TEXT_EVENT = msgspec.json.Decoder(_TextEvent)


class AnthropicReader(Reader):
    """Reads one response of the Messages API. Its request owns it."""

    def __init__(self, origin: str = "") -> None:
        super().__init__(origin)
        self._open: dict[int, tuple[Json, dict[str, list[str]]]] = {}
        self._counts: Json = {}
        self._stop = ""

    def read_texts(self, payloads: list[bytes]) -> bool:
        events = wire.decode_all(_TEXT_EVENT, payloads)
        if len({event.index for event in events}) != 1:
            return False
        for text in self.joined([event.delta.text for event in events]):
            self._extend(events[0].index, {"type": "text_delta", "text": text})
        return True

    def read_event(self, event: Json) -> None:
        index, delta = wire.number(event, "index"), wire.table(event, "delta")
        match event.get("type"):
            case "content_block_delta":
                self._extend(index, delta)
            case "content_block_start":
                self._begin(index, wire.table(event, "content_block"))
            case "content_block_stop":
                self._finish(index)
            case "message_start":
                self._note(wire.table(event, "message"))
            case "message_delta":
                self._note(event | delta)
            case "message_stop":
                self._end()

    def read_whole(self, body: Json) -> None:
        self._note(body)
        for block in wire.tables(body, "content"):
            self._begin(0, block)
            self._finish(0)
        if self._stop:
            self._end()

    def _note(self, message: Json) -> None:
        """Counts are cumulative, and a later one corrects an earlier."""
        self._counts |= {key: n for key, n in wire.table(message, "usage").items() if n}
        self.usage = read_usage(self._counts)
        self._stop = wire.text(message, "stop_reason") or self._stop
        self.metadata |= {key: message[key] for key in ("id", "model") if key in message}

    def _begin(self, index: int, block: Json) -> None:
        self._open[index] = block, {}
        self.say(wire.text(block, "text"))
        self.think(wire.text(block, "thinking"))

    def _extend(self, index: int, delta: Json) -> None:
        if index not in self._open:
            self._begin(index, {"type": "text", "text": ""})
        block, pieces = self._open[index]
        if key := _PIECES.get(wire.text(delta, "type")):
            pieces.setdefault(key, []).append(piece := wire.text(delta, key))
            if key == "text":
                self.say(piece)
            elif key == "thinking":
                self.think(piece)
        elif citation := wire.table(delta, "citation"):
            block["citations"] = [*wire.tables(block, "citations"), citation]

    def _finish(self, index: int) -> None:
        if index not in self._open:
            return
        block, pieces = self._open.pop(index)
        arguments: Any = "".join(pieces.pop("partial_json", [])) or block.get("input") or {}
        block |= {key: wire.text(block, key) + "".join(each) for key, each in pieces.items()}
        kind, name = wire.text(block, "type"), wire.text(block, "name")
        if kind == "tool_use":
            if not (call := self.call(wire.text(block, "id"), name, arguments)):
                return
            block |= {"id": call.id, "input": call.arguments}
        elif kind.endswith("_tool_use"):
            given = wire.decode(arguments.encode()) if isinstance(arguments, str) else arguments
            block["input"] = given if isinstance(given, dict) else {}
            self.report(PreExecutedToolCall(wire.text(block, "id"), name, block["input"]))
        elif kind.endswith("_tool_result"):
            self.report(_server_result(block))
        if kind != "text" or wire.text(block, "text").strip():
            self.native.append(block)

    def _end(self) -> None:
        for index in list(self._open):
            self._finish(index)
        cut = self._stop in ("max_tokens", "model_context_window_exceeded")
        self.reason = "max_tokens" if cut else "stop"
        self.ended = True
        self.paused = self._stop == "pause_turn"
        if self._stop in _DISCARDED:
            self.fail(
                Failure(_DISCARDED[self._stop], "Rephrase, or use /new.", fault=None, retry=False)
            )


def _server_result(block: Json) -> PreExecutedToolResult:
    content = wire.table(block, "content")
    found = [
        wire.text(each, "url") or wire.text(each, "text") for each in wire.tables(block, "content")
    ]
    error = wire.text(content, "error_code")
    text = error or "\n".join(found) or wire.text(content, "stdout") or wire.text(content, "url")
    return PreExecutedToolResult(wire.text(block, "tool_use_id"), text, bool(error))


class Anthropic(HttpProvider[AnthropicSettings]):
    """The provider for Anthropic's Messages API."""

    settings_type = AnthropicSettings
    reader = AnthropicReader
    path = "/v1/messages"
    list_path = "/v1/models"
    default_url = "https://api.anthropic.com"
    url_variable = "ANTHROPIC_BASE_URL"
    idle_secs = 90.0

    @property
    def idle_limit(self) -> float:
        return self.idle_secs  # The API sends pings, so silence means a dead connection.

    def headers(self, key: str) -> dict[str, str]:
        headers = {"anthropic-version": self.settings.api_version}
        if key:
            headers["x-api-key"] = key
        return headers

    def origin(self, request: CompletionRequest) -> str:
        """Newer models refuse a thinking block once anything before it has changed."""
        prefix = msgspec.json.encode([request.system_prompt, request.tools, request.messages[:1]])
        return f"{super().origin(request)} {hashlib.sha256(prefix).hexdigest()[:16]}"

    def body(self, request: CompletionRequest, streamed: bool, quirks: Quirk = Quirk.NONE) -> Json:
        messages = self.history(request, _messages)
        system = [{"type": "text", "text": request.system_prompt}] if request.system_prompt else []
        if self.settings.prompt_caching:
            system = _marked_for_cache(system)
            if messages and messages[-1]["role"] == "user":
                messages[-1] = messages[-1] | {
                    "content": _marked_for_cache(messages[-1]["content"])
                }
        tools: list[Json] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
        for name in self.settings.server_tools:
            tools.append(
                {"type": _SERVER_TOOLS.get(name, name), "name": re.sub(r"_\d+$", "", name)}
            )
        return {
            "model": self.model,
            "system": system or None,
            "messages": messages,
            "tools": tools or None,
            "temperature": request.temperature,
            "stream": streamed,
            **thinking_fields(self.settings, request.max_tokens, quirks),
        }


def _marked_for_cache(blocks: list[Json]) -> list[Json]:
    if not blocks:
        return []
    return [*blocks[:-1], blocks[-1] | {"cache_control": {"type": "ephemeral"}}]


def _image_block(image: ImagePart) -> Json:
    source = {"type": "base64", "media_type": image.media_type, "data": in_base64(image)}
    return {"type": "image", "source": source}


def _result_block(result: ToolResult) -> Json:
    content: str | list[Json] = result.content
    if result.images:
        texts = [{"type": "text", "text": result.content}] if result.content.strip() else []
        content = [*texts, *map(_image_block, result.images)]
    block = {"type": "tool_result", "tool_use_id": result.id, "content": content}
    return block | {"is_error": result.is_error}


def _messages(entry: Entry) -> list[Json]:
    return [{"role": entry.role, "content": _blocks(entry)}]


def _blocks(entry: Entry) -> list[Json]:
    if entry.native:
        return entry.native
    # The result of a failed call may hold only text.
    entry = with_images_outside(entry, [result for result in entry.results if result.is_error])
    blocks = [*map(_result_block, entry.results), *map(_image_block, entry.images)]
    if entry.text:
        blocks.append({"type": "text", "text": entry.text})
    return blocks + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in entry.calls
    ]
