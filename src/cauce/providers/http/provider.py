"""A provider over HTTP: its key, its retries and its errors. A subclass adds one dialect."""

import asyncio
import logging
import random
from abc import abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import ClassVar, Generic, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from cauce.config.files import system_prompt
from cauce.core.environment import secret
from cauce.core.errors import ConfigError, StartError
from cauce.core.events import Final, Notice, StreamEvent, Usage
from cauce.core.messages import Message
from cauce.core.provider import CompletionRequest, CompletionResult, Provider, ProviderSpec, collect
from cauce.core.shortening import MAX_ERROR_CHARS, start_of
from cauce.core.wire import Json
from cauce.prices import listed_window, priced
from cauce.providers.http.failure import Failure
from cauce.providers.http.fitting import Fitting, Lessons
from cauce.providers.http.quirks import Quirk, known_quirks
from cauce.providers.http.reader import Reader
from cauce.providers.http.settings import HttpSettings
from cauce.providers.http.transport import Transport
from cauce.providers.http.written import Write, WrittenHistories

log = logging.getLogger(__name__)

S = TypeVar("S", bound=HttpSettings)

FIRST_RETRY_SECS = 0.5
LONGEST_WAIT_SECS = 20.0
"""Whatever the API asks for: a person is waiting."""
MAX_PAUSES = 10


class HttpProvider(Provider, Generic[S]):
    """A model API over HTTP. A dialect adds its request body and its `Reader`."""

    reader: ClassVar[type[Reader]]
    path: ClassVar[str]
    list_path: ClassVar[str] = "/models"
    default_url: ClassVar[str]
    url_variable: ClassVar[str]
    idle_secs: ClassVar[float] = 300.0
    unknown_model: ClassVar[str] = "Check the model's id, and `base_url`."
    supports_streaming = True
    supports_streaming_tool_events = True

    def __init__(self, spec: ProviderSpec[S]) -> None:
        if not spec.model:
            raise ConfigError("name the model after a slash, as in `ollama/qwen3`.")
        self.model = spec.model
        self._environ = spec.environ
        self.settings = settings = spec.settings
        self.base_url = (settings.base_url or self.url_from_environment()).rstrip("/")
        self.supports_streaming = settings.stream
        self.supports_streaming_tool_events &= settings.stream
        self.context_tokens = settings.context_tokens
        self._system_prompt = system_prompt(settings)
        self._transport = Transport(self.base_url + self.path, spec.gather_secs, spec.environ)
        self._lessons = Lessons(known_quirks(self.model))
        self._written = WrittenHistories()
        self._warned: set[str] = set()

    @property
    def context_window(self) -> int | None:
        if self.context_tokens or self.settings.price:  # With a `price`, no list is loaded.
            return self.context_tokens
        return listed_window(self.model, self.base_url)

    @abstractmethod
    def body(self, request: CompletionRequest, streamed: bool, quirks: Quirk = Quirk.NONE) -> Json:
        """Keys whose value is None are not sent."""

    def history(
        self, request: CompletionRequest, write: Write, quirks: Quirk = Quirk.NONE
    ) -> list[Json]:
        """The messages for `body`, as `write` gives each. Pass the `quirks` that it heeds."""
        return self._written.items(request, self.origin(request), write, quirks)

    async def ask_for_quirks(self, request: CompletionRequest) -> Quirk:
        """For an API that would not refuse what its model cannot take, but tells if asked."""
        return Quirk.NONE

    def unheeded(self, request: CompletionRequest, quirks: Quirk) -> list[str]:
        """For the operator: each setting that the model cannot follow, and what is done instead."""
        lines = []
        if request.temperature is not None and Quirk.NO_TEMPERATURE in quirks:
            lines.append("refuses `temperature`, so none is sent")
        if self.settings.thinking and Quirk.NO_THINKING in quirks:
            lines.append("refuses `thinking`, so it is not asked to think")
        if self.settings.thinking is False and Quirk.ALWAYS_THINKS in quirks:
            lines.append("cannot turn thinking off, so it gets the lowest effort")
        return lines

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def origin(self, request: CompletionRequest) -> str:
        """Opaque parts go back only where this is the same as when they were made."""
        return f"{self.path} {urlsplit(self.base_url).hostname} {self.model}"

    def url_from_environment(self) -> str:
        return self._environ.get(self.url_variable, "").strip() or self.default_url

    @property
    def idle_limit(self) -> float:
        return max(self.idle_secs, self.settings.timeout_secs)

    async def start(self) -> str | None:
        self._key()
        return None

    async def complete(self, request: CompletionRequest) -> CompletionResult:
        return await collect(self._respond(request, streamed=False))

    def stream(self, request: CompletionRequest) -> AsyncGenerator[StreamEvent, None]:
        return self._respond(request, self.settings.stream)

    async def check(self) -> str:
        await self.list_models()
        return f"{urlsplit(self.base_url).hostname} answers, and does not refuse the key"

    async def list_models(self) -> Json:
        """Empty from a server that keeps no list."""
        key = self._key()
        try:
            return await self._transport.look_up(self.base_url + self.list_path, self.headers(key))
        except Failure as failure:
            if failure.status in (404, 405):
                return {}
            raise StartError(self._explain(failure, key)) from None

    async def price(self, usage: Usage) -> Usage:
        return await priced(usage, self.model, self.settings.price, self.base_url)

    async def close(self) -> None:
        await self._transport.close()

    async def _respond(
        self, request: CompletionRequest, streamed: bool
    ) -> AsyncGenerator[StreamEvent, None]:
        key, request = self._key(), self._with_defaults(request)
        headers = {"Content-Type": "application/json", **self.headers(key)}
        seconds = self.idle_limit if streamed else self.settings.timeout_secs
        usage, failures = Usage(), 0
        earlier: list[Message] = []
        asked = await self.ask_for_quirks(request)
        self._lessons.quirks |= asked
        fitting = Fitting(request, self._lessons)
        while True:
            fitted = fitting.request
            fitted = replace(fitted, messages=fitted.messages + earlier)
            body = self.body(fitted, streamed, fitting.quirks)
            data = msgspec.json.encode({k: v for k, v in body.items() if v is not None})
            reader = self.reader(self.origin(fitted))
            exchange = self._transport.exchange(headers, data, reader, streamed, seconds)
            async with aclosing(exchange):
                async for events in exchange:
                    for event in events:
                        yield event
            usage += reader.usage
            if reader.usage != Usage():
                yield reader.usage
            failure, final = reader.failure, reader.final()
            if reader.paused and not failure and len(earlier) < MAX_PAUSES:
                earlier += final.messages
                continue
            # `parts` holds something only once the server has run a tool.
            if not failure or reader.parts:
                break
            refitted = fitting.heed(failure)
            if not refitted:
                failures += 1
                if not failure.retry or failures > self.settings.max_retries:
                    break
            for event in reader.retraction():
                yield event
            log.info("%s", self._explain(failure, key))
            if not refitted:
                await asyncio.sleep(pause_after(failure, failures))
        final = replace(final, usage=usage, messages=earlier + final.messages)
        if failure:
            yield self._failed(final, fitting.to_report(failure), key)
            return
        fitting.taken()
        self._warn_once(self.unheeded(request, fitting.quirks))
        if fitting.hides_a_new_image:
            yield Notice(f"{self.model} cannot take an image here, and answered without seeing it.")
        yield final

    def _warn_once(self, lines: list[str]) -> None:
        for line in lines:
            if line not in self._warned:
                self._warned.add(line)
                log.warning("%s %s", self.model, line)

    def _with_defaults(self, request: CompletionRequest) -> CompletionRequest:
        defaults = {
            "system_prompt": self._system_prompt,
            "temperature": self.settings.temperature,
            "max_tokens": self.settings.max_tokens,
        }
        return replace(
            request, **{k: v for k, v in defaults.items() if getattr(request, k) is None}
        )

    def _key(self) -> str:
        variable = self.settings.key_variable
        if variable is None:
            return ""
        optional = variable != self.settings.api_key_env and self.base_url != self.default_url
        if optional and not self._environ.get(variable, "").strip():
            return ""
        key = secret(self._environ, variable, "api_key_env")
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"{variable} holds a character that no key has. Paste it again.")
        return key

    def _failed(self, final: Final, failure: Failure, key: str) -> Final:
        return replace(final, error=self._explain(failure, key), fault=failure.fault)

    def _explain(self, failure: Failure, key: str) -> str:
        remedy = failure.remedy
        if failure.status in (401, 403):
            remedy = f"Check the API key in {self.settings.key_variable or '`api_key_env`'}."
        elif failure.status == 404 or 300 <= failure.status < 400:
            remedy = self.unknown_model.format(model=self.model)
        cause = failure.cause.replace(key, "[the key]") if len(key) > 5 else failure.cause
        cause = start_of(cause, MAX_ERROR_CHARS).strip().rstrip(".")
        return f"The API for {self.model} {cause}. {remedy}"


def pause_after(failure: Failure, failures: int) -> float:
    """The seconds to wait before the next try."""
    backoff: float = FIRST_RETRY_SECS * 2 ** (failures - 1) * random.uniform(0.75, 1)
    asked = failure.retry_after
    return min(asked if asked is not None and asked > 0 else backoff, LONGEST_WAIT_SECS)
