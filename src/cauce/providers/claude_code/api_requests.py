"""What a request from the sandbox may ask of the Messages API, and what its answer cost. Pure.

Any command in the sandbox can make such a request. The API can fetch, search and run code by
itself, and each of those would be a way round the sandbox's network.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from cauce.core import wire
from cauce.core.events import Usage
from cauce.core.wire import Json
from cauce.providers.anthropic_usage import read_usage
from cauce.providers.http.framing import ServerSentEvents

MESSAGES = "/v1/messages"
ROUTES = (MESSAGES, f"{MESSAGES}/count_tokens")

_SERVER_KEYS = ("mcp_servers", "container")
_SOURCES_IN_THE_REQUEST = ("base64", "text", "content")
_CHARS_PER_TOKEN = 3


class Refused(Exception):
    """The request goes no further."""


class CheckedRequest(NamedTuple):
    """A request that asks the API to do nothing by itself, except perhaps to search."""

    data: bytes
    """Written anew, so that the API reads just what was checked."""
    model: str
    searches: bool


def check(data: bytes) -> CheckedRequest:
    """Raises `Refused`."""
    if (body := wire.decode(data)) is None:
        raise Refused("The request is not a JSON object.")
    for key in _SERVER_KEYS:
        if body.get(key):
            raise Refused(f"The sandbox refuses a request with `{key}`.")
    typed = [
        each for each in wire.tables(body, "tools") if each.get("type") not in (None, "custom")
    ]
    if not all(map(_is_search, typed)):
        raise Refused("The sandbox refuses a server-side tool.")
    for source in _sources([body.get("messages"), body.get("system")]):
        if source.get("type") not in _SOURCES_IN_THE_REQUEST:
            raise Refused("The sandbox refuses a file or a URL for the API to fetch.")
    return CheckedRequest(msgspec.json.encode(body), wire.text(body, "model"), bool(typed))


def _is_search(tool: Json) -> bool:
    return wire.text(tool, "type").startswith("web_search_")


def _sources(waiting: list[object]) -> Iterator[Json]:
    """Those of the images and documents, however deep they lie. It runs over the whole history."""
    while waiting:
        value = waiting.pop()
        if type(value) is list:
            waiting += value
        elif type(value) is dict:
            if "content" in value:
                waiting.append(value["content"])
            if type(source := value.get("source")) is dict:
                waiting.append(source)
                yield source


class UsageCounter:
    """Reads the token counts from one answer as it passes. The proxy owns it for that long."""

    def __init__(self, is_stream: bool) -> None:
        self.is_stream = is_stream
        self._events = ServerSentEvents() if is_stream else None
        self._body = bytearray()
        self._counts: Json = {}
        self._unreported_chars = 0

    def feed(self, data: bytes) -> None:
        if self._events is None:
            self._body += data
            return
        for payload in self._events.feed(data):
            self._note(wire.decode(payload) or {})

    @property
    def usage(self) -> Usage:
        """The API gives the output's count last. If that never came, it is estimated."""
        if self._events is None:
            return read_usage(wire.table(wire.decode(bytes(self._body)) or {}, "usage"))
        return read_usage(self._counts) + Usage(output=self._unreported_chars // _CHARS_PER_TOKEN)

    def _note(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._counts = wire.table(wire.table(event, "message"), "usage")
            case "content_block_delta":
                delta = wire.table(event, "delta")
                self._unreported_chars += sum(
                    len(wire.text(delta, key)) for key in delta if key != "type"
                )
            case "message_delta":
                self._counts |= {key: n for key, n in wire.table(event, "usage").items() if n}
                self._unreported_chars = 0
