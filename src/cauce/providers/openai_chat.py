"""OpenAI's Chat Completions API, and the many servers that speak nearly the same."""

from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

import msgspec

from cauce.core import wire
from cauce.core.provider import CompletionRequest
from cauce.core.settings import doc
from cauce.core.wire import Json
from cauce.providers import reasoning_details
from cauce.providers.http.failure import Failure
from cauce.providers.http.history import Entry, data_url, result_text, with_images_outside
from cauce.providers.http.provider import HttpProvider
from cauce.providers.http.quirks import Quirk
from cauce.providers.http.reader import Reader
from cauce.providers.http.settings import HttpSettings
from cauce.providers.http.think_tags import ThinkTags
from cauce.providers.openai_usage import read_usage


class ChatSettings(HttpSettings, frozen=True, kw_only=True):
    """The `model_config` of a model behind the Chat Completions API."""

    vendor: ClassVar[str] = "openai"
    stream_usage: Annotated[bool, doc("Ask for token counts. Some servers refuse.")] = True
    max_tokens_field: Annotated[
        Literal["max_tokens", "max_completion_tokens"] | None,
        doc("Default: the second for OpenAI and Azure, the first elsewhere."),
    ] = None


@dataclass
class _Call:
    """A tool call whose pieces are still arriving."""

    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)
    """Gemini's thought signature."""

    def is_followed_by(self, name: str, arguments: str) -> bool:
        """Whether a fragment with this call's id or index is another call all the same."""
        if not (name and self.name and arguments.lstrip().startswith("{")):
            return False
        last = self.arguments[-1].rstrip() if self.arguments else ""
        return last.endswith("}") and wire.decode("".join(self.arguments).encode()) is not None


class _Text(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A delta with nothing but text."""

    content: str


class _TextChoice(msgspec.Struct, gc=False):
    """A choice that goes on."""

    delta: _Text
    finish_reason: None = None


class _TextChunk(msgspec.Struct, gc=False):
    """The event that nearly all are. One that has any of the other fields is not of this type."""

    choices: tuple[_TextChoice]
    usage: None = None
    error: None = None
    type: None = None


_TEXT_CHUNK = msgspec.json.Decoder(_TextChunk)


class ChatReader(Reader):
    """Reads one response of the Chat Completions API. Its request owns it."""

    def __init__(self, origin: str = "") -> None:
        super().__init__(origin)
        self._tags = ThinkTags(self)
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}
        self._reasoning: list[str] = []
        self._details: list[Json] = []

    def read_texts(self, payloads: list[bytes]) -> bool:
        if not self.metadata or not (chunks := wire.decode_all(_TEXT_CHUNK, payloads)):
            return False
        for text in self.joined([chunk.choices[0].delta.content for chunk in chunks]):
            self._tags.feed(text)
        return True

    def read_event(self, event: Json) -> None:
        if not self.metadata:
            self.metadata = {key: event[key] for key in ("id", "model") if key in event}
        if counts := wire.table(event, "usage"):
            self.usage = read_usage(counts, "prompt_tokens", "completion_tokens")
        for choice in wire.tables(event, "choices")[:1]:
            self._delta(wire.table(choice, "delta") or wire.table(choice, "message"))
            if reason := wire.text(choice, "finish_reason"):
                self._finished(reason)

    def read_whole(self, body: Json) -> None:
        self.read_event(body)
        if wire.tables(body, "choices"):
            self.read_done()

    def read_done(self) -> None:
        self.reason = self.reason or "stop"
        self.ended = True

    def conclude(self) -> None:
        self._tags.finish()
        if self.reason != "stop":
            return
        extras = {}
        for each in self._calls:
            if call := self.call(each.id, each.name, "".join(each.arguments)):
                extras[call.id] = each.extra
        echo = {
            "reasoning_content": "".join(self._reasoning),
            "reasoning_details": reasoning_details.joined(self._details),
            "extra_content": {call_id: extra for call_id, extra in extras.items() if extra},
        }
        if kept := {key: value for key, value in echo.items() if value}:
            self.native = [kept]

    def _finished(self, reason: str) -> None:
        if reason == "error":
            self.fail(Failure("ended the answer with an error"))
        elif reason == "content_filter":
            self.fail(
                Failure("filtered the answer", "Rephrase, or use /new.", fault=None, retry=False)
            )
        self.reason = "max_tokens" if reason in ("length", "model_length") else "stop"

    def _delta(self, delta: Json) -> None:
        if len(delta) > 1 or "content" not in delta:
            self._read_reasoning(delta)
            self.say(wire.text(delta, "refusal"))
            for fragment in wire.tables(delta, "tool_calls"):
                self._fragment(fragment)
            if self._calls:
                self._calls[-1].extra |= wire.table(delta, "extra_content")
        if text := wire.text(delta, "content"):
            self._tags.feed(text)
            return
        for part in wire.tables(delta, "content"):
            self.think("".join(wire.text(each, "text") for each in wire.tables(part, "thinking")))
            self._tags.feed(wire.text(part, "text"))

    def _read_reasoning(self, delta: Json) -> None:
        """A server may give the same text under several names."""
        self._reasoning.append(named := wire.text(delta, "reasoning_content"))
        details = wire.tables(delta, "reasoning_details")
        self._details += details
        listed = "".join(wire.text(each, "text") or wire.text(each, "summary") for each in details)
        self.think(named or wire.text(delta, "reasoning") or listed)

    def _fragment(self, fragment: Json) -> None:
        function, call_id = wire.table(fragment, "function"), wire.text(fragment, "id")
        name, arguments = wire.text(function, "name"), wire.text(function, "arguments")
        if isinstance(function.get("arguments"), dict):
            arguments = msgspec.json.encode(function["arguments"]).decode()
        index = fragment.get("index")
        call = self._by_index.get(index) if isinstance(index, int) else None
        if call is None and self._calls and not (name and isinstance(index, int)):
            call = self._calls[-1]
        if call and call_id and call.id and call.id != call_id:
            call = next((each for each in self._calls if each.id == call_id), None)
        if call is None or call.is_followed_by(name, arguments):
            self._calls.append(call := _Call(call_id))
        if isinstance(index, int):
            self._by_index[index] = call
        call.id, call.name = call.id or call_id, call.name or name
        if arguments:
            call.arguments.append(arguments)
        call.extra |= wire.table(fragment, "extra_content")


class OpenAIChat(HttpProvider[ChatSettings]):
    """The provider for OpenAI's Chat Completions API, and for servers that copy it."""

    settings_type = ChatSettings
    reader = ChatReader
    path = "/chat/completions"
    default_url = "https://api.openai.com/v1"
    url_variable = "OPENAI_BASE_URL"
    supports_streaming_tool_events = False  # A call is known to be whole only at the end.

    def body(self, request: CompletionRequest, streamed: bool, quirks: Quirk = Quirk.NONE) -> Json:
        messages: list[Json] = []
        if request.system_prompt:
            messages.append({"role": "system", "content": request.system_prompt})
        messages += self.history(request, partial(_messages, quirks=quirks), quirks)
        # OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
        hosted = (urlsplit(self.base_url).hostname or "").endswith((".openai.com", ".azure.com"))
        limit = "max_completion_tokens" if hosted or Quirk.NO_MAX_TOKENS in quirks else "max_tokens"
        counted = streamed and self.settings.stream_usage and Quirk.NO_STREAM_OPTIONS not in quirks
        effort = "none" if _cannot_think(request, quirks) else self.settings.effort_for(quirks)
        return {
            "model": self.model,
            "messages": messages,
            "tools": [{"type": "function", "function": tool} for tool in request.tools] or None,
            "temperature": request.temperature,
            self.settings.max_tokens_field or limit: request.max_tokens,
            "reasoning_effort": effort,
            "stream": streamed,
            "stream_options": {"include_usage": True} if counted else None,
        }

    def unheeded(self, request: CompletionRequest, quirks: Quirk) -> list[str]:
        lines = super().unheeded(request, quirks)
        if _cannot_think(request, quirks) and self.settings.thinking is not False:
            lines.append(
                "takes tools on this API only with thinking off. For both, name it "
                f"`openai-responses/{self.model}`"
            )
        if Quirk.NO_STREAM_OPTIONS in quirks:
            lines.append("refuses to be asked for token counts, so its spend may go uncounted")
        return lines


def _cannot_think(request: CompletionRequest, quirks: Quirk) -> bool:
    """A model that also must think is left to refuse, since its refusal names the remedy."""
    if Quirk.ALWAYS_THINKS in quirks:
        return False
    return bool(request.tools) and Quirk.NO_THINKING_WITH_TOOLS in quirks


def _echo(entry: Entry, quirks: Quirk) -> Json:
    """The reasoning and signatures that go back with a message."""
    echo = dict(entry.native[0]) if entry.native else {}
    if details := wire.tables(echo, "reasoning_details"):
        echo["reasoning_details"] = reasoning_details.joined(details)  # Old stores hold fragments.
    if Quirk.NO_REASONING_BACK in quirks:
        echo.pop("reasoning_content", None)
    elif Quirk.WANTS_REASONING_BACK in quirks and entry.role == "assistant":
        echo.setdefault("reasoning_content", " ")  # Some hosts take an empty one for none.
    return echo


def _messages(entry: Entry, quirks: Quirk) -> list[Json]:
    entry = with_images_outside(entry, entry.results)  # A `tool` message holds only text.
    messages: list[Json] = [
        {"role": "tool", "tool_call_id": result.id, "content": result_text(result)}
        for result in entry.results
    ]
    echo = _echo(entry, quirks)
    extras = echo.pop("extra_content", {})
    message: Json = {"role": entry.role, "content": entry.text, **echo}
    if entry.images:
        images = [{"type": "image_url", "image_url": {"url": data_url(i)}} for i in entry.images]
        message["content"] = [*images, {"type": "text", "text": entry.text or "(an image)"}]
    for call in entry.calls:
        function = {"name": call.name, "arguments": msgspec.json.encode(call.arguments).decode()}
        extra = {"extra_content": extras[call.id]} if call.id in extras else {}
        sent = {"id": call.id, "type": "function", "function": function, **extra}
        message.setdefault("tool_calls", []).append(sent)
    if message["content"] or entry.calls:
        messages.append(message)
    return messages
