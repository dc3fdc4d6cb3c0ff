"""Ollama's native API. Unlike its `/v1`, it can set the context's size and refuse to truncate."""

from contextlib import suppress
from typing import Annotated, ClassVar
from urllib.parse import urlsplit

from cauce.core import wire
from cauce.core.environment import Environment
from cauce.core.errors import StartError
from cauce.core.events import Usage
from cauce.core.messages import ToolResult
from cauce.core.provider import CompletionRequest, ProviderSpec
from cauce.core.settings import Count, doc
from cauce.core.wire import Json
from cauce.providers.http.failure import Failure
from cauce.providers.http.framing import JsonLines
from cauce.providers.http.history import Entry, in_base64, result_text
from cauce.providers.http.provider import HttpProvider
from cauce.providers.http.quirks import Quirk
from cauce.providers.http.reader import Reader
from cauce.providers.http.settings import HttpSettings
from cauce.providers.http.think_tags import ThinkTags


class OllamaSettings(HttpSettings, frozen=True, kw_only=True):
    """The `model_config` of an `ollama` model."""

    vendor: ClassVar[str] = "ollama"
    num_ctx: Annotated[Count, doc("The context, in tokens. More takes more memory.")] = 16384


class OllamaReader(Reader):
    """Reads one response of `/api/chat`. Its request owns it."""

    framing = JsonLines

    def __init__(self, origin: str = "") -> None:
        super().__init__(origin)
        self._tags = ThinkTags(self)
        self._thinking: list[str] = []

    def read_event(self, event: Json) -> None:
        message = wire.table(event, "message")
        if thinking := wire.text(message, "thinking"):
            self._thinking.append(thinking)
            self.think(thinking)
        self._tags.feed(wire.text(message, "content"))
        for call in wire.tables(message, "tool_calls"):
            function = wire.table(call, "function")
            arguments = function.get("arguments") or {}
            self.call(wire.text(call, "id"), wire.text(function, "name"), arguments)
        if event.get("done") is True:
            self.reason = "max_tokens" if event.get("done_reason") == "length" else "stop"
            self.usage = Usage(
                wire.number(event, "prompt_eval_count"), wire.number(event, "eval_count")
            )
            self.metadata, self.ended = {"model": wire.text(event, "model")}, True

    def read_whole(self, body: Json) -> None:
        self.read_event(body)

    def conclude(self) -> None:
        self._tags.finish()
        if self._thinking and self.calls:
            self.native = [{"thinking": "".join(self._thinking)}]


class Ollama(HttpProvider[OllamaSettings]):
    """The provider for Ollama's own API."""

    settings_type = OllamaSettings
    reader = OllamaReader
    path = "/api/chat"
    list_path = "/api/tags"
    default_url = "http://127.0.0.1:11434"
    url_variable = "OLLAMA_HOST"
    unknown_model = "Run `ollama pull {model}`, or check `base_url`."

    _capabilities: list[str] | None = None

    async def ask_for_quirks(self, request: CompletionRequest) -> Quirk:
        """A text-only model would be sent a bare tag for an image, and would make the image up."""
        if self._capabilities is None and any(message.images for message in request.messages):
            url, headers = f"{self.base_url}/api/show", self.headers(self._key())
            with suppress(Failure):  # The request itself reports what is wrong.
                shown = await self._transport.look_up(url, headers, {"model": self.model})
                if isinstance(listed := shown.get("capabilities"), list):
                    self._capabilities = listed
        if self._capabilities and "vision" not in self._capabilities:
            return Quirk.NO_IMAGES
        return Quirk.NONE

    async def installed(self) -> list[str]:
        models = wire.tables(await self.list_models(), "models")
        return [wire.text(each, "name").removesuffix(":latest") for each in models]

    async def check(self) -> str:
        if self.model.removesuffix(":latest") not in await self.installed():
            raise StartError(
                f"Ollama lacks the model. {self.unknown_model.format(model=self.model)}"
            )
        return "Ollama has the model"

    async def price(self, usage: Usage) -> Usage:
        return await super().price(usage) if self.settings.price else usage

    def url_from_environment(self) -> str:
        """As Ollama reads it, the variable may lack the scheme and the port."""
        if "://" in (host := super().url_from_environment()):
            return host
        has_port = ":" in urlsplit(f"//{host}").netloc.rpartition("]")[2]
        return f"http://{host}" if has_port else f"http://{host}:11434"

    def body(self, request: CompletionRequest, streamed: bool, quirks: Quirk = Quirk.NONE) -> Json:
        messages: list[Json] = []
        if request.system_prompt:
            messages.append({"role": "system", "content": request.system_prompt})
        messages += self.history(request, _messages)
        options = {
            "num_ctx": self.settings.num_ctx,
            "num_predict": request.max_tokens,
            "temperature": request.temperature,
        }
        thinking = None if Quirk.NO_THINKING in quirks else self.settings.thinking
        return {
            "model": self.model,
            "messages": messages,
            "tools": [{"type": "function", "function": tool} for tool in request.tools] or None,
            "options": {key: value for key, value in options.items() if value is not None},
            "think": bool(thinking) if isinstance(thinking, int) else thinking,
            "truncate": False,
            "stream": streamed,
        }


async def installed_models(environ: Environment) -> list[str]:
    """Of the Ollama at the usual address, if one is running."""
    async with Ollama(ProviderSpec("any", OllamaSettings(), environ=environ)) as ollama:
        try:
            return await ollama.installed()
        except StartError:
            return []


def _tool_message(result: ToolResult) -> Json:
    message: Json = {"role": "tool", "tool_name": result.name, "tool_call_id": result.id}
    if result.images:
        message["images"] = list(map(in_base64, result.images))
    return message | {"content": result_text(result)}


def _messages(entry: Entry) -> list[Json]:
    messages = [_tool_message(result) for result in entry.results]
    message: Json = {"role": entry.role, "content": entry.text}
    if entry.native:
        message |= entry.native[0]
    if entry.images:
        message["images"] = list(map(in_base64, entry.images))
    if entry.calls:
        message["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
            for call in entry.calls
        ]
    if entry.text or entry.images or entry.calls:
        messages.append(message)
    return messages
