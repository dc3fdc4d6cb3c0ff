"""What a request from the sandbox may ask of the Messages API, and what its answer cost. Pure.

Any command in the sandbox can make such a request. The API can fetch, search and run code by
itself, and each of those would be a way round the sandbox's network.
"""

from collections.abc import Iterator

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


def searches(body: Json) -> bool:
    return any(map(_is_search, wire.tables(body, "tools")))


def forbidden_part(body: Json) -> str | None:
    """What the API would do by itself, other than a web search, if there is any such thing."""
    for key in _SERVER_KEYS:
        if body.get(key):
            return f"`{key}`"
    for tool in wire.tables(body, "tools"):
        if tool.get("type") not in (None, "custom") and not _is_search(tool):
            return "a server-side tool"
    for source in _sources([*wire.tables(body, "messages"), *wire.tables(body, "system")]):
        if source.get("type") not in _SOURCES_IN_THE_REQUEST:
            return "a file or a URL for the API to fetch"
    return None


def _is_search(tool: Json) -> bool:
    return wire.text(tool, "type").startswith("web_search_")


def _sources(blocks: list[Json]) -> Iterator[Json]:
    """Those of the images and documents, however deep they lie."""
    while blocks:
        block = blocks.pop()
        blocks += [*wire.tables(block, "content"), *filter(None, [wire.table(block, "content")])]
        if source := wire.table(block, "source"):
            blocks.append(source)
            yield source


class Tally:
    """Reads the token counts from one answer as it passes. The proxy owns it for that long."""

    def __init__(self, is_stream: bool) -> None:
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
