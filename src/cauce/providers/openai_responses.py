"""OpenAI's Responses API, with nothing stored on the server."""

from typing import ClassVar

import msgspec

from cauce.core import wire
from cauce.core.messages import ToolResult
from cauce.core.provider import CompletionRequest
from cauce.core.wire import Json
from cauce.providers.http.failure import Failure, read_failure
from cauce.providers.http.history import Entry, data_url, result_text
from cauce.providers.http.provider import HttpProvider
from cauce.providers.http.quirks import Quirk
from cauce.providers.http.reader import Reader
from cauce.providers.http.settings import HttpSettings
from cauce.providers.openai_usage import read_usage


class ResponsesSettings(HttpSettings, frozen=True, kw_only=True):
    """The `model_config` of a model behind the Responses API."""

    vendor: ClassVar[str] = "openai"


class ResponsesReader(Reader):
    """Reads one response of the Responses API. Its request owns it."""

    def __init__(self, origin: str = "") -> None:
        super().__init__(origin)
        self._streamed: set[str] = set()
        """The kinds of item whose text has come in deltas since the last item was done."""
        self._items = 0

    def read_event(self, event: Json) -> None:
        match wire.text(event, "type").removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                if "message" not in self._streamed:
                    self.begin_block()
                    self._streamed.add("message")
                self.say(wire.text(event, "delta"))
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self._streamed.add("reasoning")
                self.think(wire.text(event, "delta"))
            case "reasoning_summary_part.added" if wire.number(event, "summary_index"):
                self.think("\n\n")
            case "output_item.done":  # The `added` copy can be partial.
                self._item(wire.table(event, "item"))
            case "completed" | "incomplete" | "failed" as status:
                self.read_whole(wire.table(event, "response") | {"status": status})

    def read_whole(self, body: Json) -> None:
        if not self._items:
            for item in wire.tables(body, "output"):
                self._item(item)
        self.usage = read_usage(wire.table(body, "usage"), "input_tokens", "output_tokens")
        self.metadata = {key: body[key] for key in ("id", "model") if key in body}
        self.ended = True
        if body.get("status") == "completed":
            self.reason = "stop"
        elif body.get("status") != "incomplete":
            self.fail(read_failure(body))
        elif wire.table(body, "incomplete_details").get("reason") == "content_filter":
            self.fail(
                Failure("filtered the answer", "Rephrase, or use /new.", fault=None, retry=False)
            )
        else:
            self.reason = "max_tokens"

    def conclude(self) -> None:
        if "message" in self._streamed:
            self.native = []  # Its item never came, so the items are not the whole message.

    def _item(self, item: Json) -> None:
        self._items += 1
        kind = wire.text(item, "type")
        if kind == "function_call":
            arguments = item.get("arguments") or {}
            call = self.call(wire.text(item, "call_id"), wire.text(item, "name"), arguments)
            if not call:
                return
            item["call_id"] = call.id
        elif kind == "message" and kind not in self._streamed:
            self.begin_block()
            for part in wire.tables(item, "content"):
                self.say(wire.text(part, "text") or wire.text(part, "refusal"))
        elif kind == "reasoning" and kind not in self._streamed:
            self.think("\n\n".join(wire.text(p, "text") for p in wire.tables(item, "summary")))
        self._streamed.discard(kind)
        self.native.append(item)


class OpenAIResponses(HttpProvider[ResponsesSettings]):
    """The provider for OpenAI's Responses API."""

    settings_type = ResponsesSettings
    reader = ResponsesReader
    path = "/responses"
    default_url = "https://api.openai.com/v1"
    url_variable = "OPENAI_BASE_URL"

    def body(self, request: CompletionRequest, streamed: bool, quirks: Quirk = Quirk.NONE) -> Json:
        # Strict, the default, refuses a schema with an optional argument.
        tools = [
            {"type": "function", "strict": False, **msgspec.structs.asdict(tool)}
            for tool in request.tools
        ]
        effort = self.settings.effort_for(quirks)
        if effort is None:
            reasons = Quirk.THINKS_UNASKED in quirks and Quirk.NO_THINKING not in quirks
        else:
            reasons = effort != "none"
        reasoning: Json = {"effort": effort} if effort else {}
        if reasons and Quirk.NO_SUMMARY not in quirks:
            reasoning["summary"] = "auto"
        return {
            "model": self.model,
            "instructions": request.system_prompt,
            "input": self.history(request, _items),
            "tools": tools or None,
            "temperature": request.temperature,
            "max_output_tokens": request.max_tokens,
            "reasoning": reasoning or None,
            "include": ["reasoning.encrypted_content"] if reasons else None,
            "store": False,
            "stream": streamed,
        }


def _output(result: ToolResult) -> str | list[Json]:
    if not result.images:
        return result_text(result)
    images = [{"type": "input_image", "image_url": data_url(image)} for image in result.images]
    return [{"type": "input_text", "text": result_text(result)}, *images]


def _items(entry: Entry) -> list[Json]:
    # A reasoning item without its content would be looked up on the server, which kept nothing.
    if entry.native and all(
        item.get("encrypted_content") for item in entry.native if item.get("type") == "reasoning"
    ):
        # Arguments that could not be read go back as none, since some servers parse them.
        empty = {call.id for call in entry.calls if not call.arguments}
        return [
            item | {"arguments": "{}"} if wire.text(item, "call_id") in empty else item
            for item in entry.native
        ]
    items: list[Json] = [
        {"type": "function_call_output", "call_id": result.id, "output": _output(result)}
        for result in entry.results
    ]
    if entry.images:
        content = [{"type": "input_image", "image_url": data_url(i)} for i in entry.images]
        if entry.text:
            content.append({"type": "input_text", "text": entry.text})
        items.append({"type": "message", "role": entry.role, "content": content})
    elif entry.text:
        items.append({"type": "message", "role": entry.role, "content": entry.text})
    for call in entry.calls:
        arguments = msgspec.json.encode(call.arguments).decode()
        items.append(
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}
        )
    return items
