"""What a request from the sandbox may ask of a model's API. Pure.

Any command in the sandbox can make such a request. The APIs can fetch, search and run code by
themselves, and each of those would be a way round the sandbox's network.
"""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Literal, NamedTuple

import msgspec

from cauce.core import wire
from cauce.core.wire import Json

Api = Literal["messages", "chat", "responses", "gemini"]

_ROUTES: dict[Api, str] = {
    "messages": r"/v1/messages(?P<counts>/count_tokens)?",
    "chat": r"(?:/v1)?/chat/completions",
    "responses": r"(?:/v1)?/responses",
    "gemini": (
        r"/v1(?:beta)?/models/(?P<model>[\w.-]+)"
        r":(?:generateContent|streamGenerateContent|(?P<counts>countTokens))"
    ),
}
APIS = tuple(_ROUTES)

_ANTHROPIC_SERVER_KEYS = ("mcp_servers", "container")
_SOURCES_IN_THE_REQUEST = ("base64", "text", "content")
_OPENAI_SERVER_KEYS = (
    *("web_search_options", "plugins", "search_parameters", "models", "preset"),
    *("background", "prompt", "conversation", "previous_response_id"),
)
_RUN_BY_THE_CLIENT = ("function", "custom", "namespace", "tool_search")
_SEARCHING_MODEL = re.compile(r":online|@preset|\bsearch|\bsonar")
_SERVER_TOOL = "The sandbox refuses a server-side tool."
_FETCH = "The sandbox refuses a file or a URL for the API to fetch."


class Refused(Exception):
    """The request goes no further."""


class Route(NamedTuple):
    """What a request's path says of it."""

    api: Api
    is_free: bool = False
    """It only counts tokens."""
    model: str = ""


class CheckedRequest(NamedTuple):
    """A request that asks the API to do nothing by itself, except perhaps to search."""

    data: bytes
    """Written anew, so that the API reads just what was checked."""
    model: str
    searches: bool


def route_of(path: str, apis: Collection[Api]) -> Route | None:
    for api in apis:
        if found := re.fullmatch(_ROUTES[api], path):
            named = found.groupdict()
            return Route(api, bool(named.get("counts")), named.get("model", ""))
    return None


def check(data: bytes, route: Route) -> CheckedRequest:
    """Raises `Refused`."""
    if (body := wire.decode(data)) is None:
        raise Refused("The request is not a JSON object.")
    _CHECKS[route.api](body)
    searches = route.api == "messages" and any(map(_is_search, wire.tables(body, "tools")))
    model = route.model or wire.text(body, "model")
    return CheckedRequest(msgspec.json.encode(body), model, searches)


def _check_anthropic(body: Json) -> None:
    _refuse_keys(body, _ANTHROPIC_SERVER_KEYS)
    for tool in wire.tables(body, "tools"):
        if tool.get("type") not in (None, "custom") and not _is_search(tool):
            raise Refused(_SERVER_TOOL)
    for source in _sources([body.get("messages"), body.get("system")]):
        if source.get("type") not in _SOURCES_IN_THE_REQUEST:
            raise Refused(_FETCH)


def _check_openai(body: Json) -> None:
    """The Responses API also takes lists of tools inside its input."""
    _refuse_keys(body, _OPENAI_SERVER_KEYS)
    if _SEARCHING_MODEL.search(wire.text(body, "model").lower()):
        raise Refused("The sandbox refuses a model that searches the web by itself.")
    for key, value in _entries(body, opaque=("parameters", "schema")):
        if key == "tools":
            if any(tool.get("type") not in _RUN_BY_THE_CLIENT for tool in _tables(value)):
                raise Refused(_SERVER_TOOL)
        elif (key == "file_id" and value) or (
            key.endswith(("url", "file_data")) and _is_address(value)
        ):
            raise Refused(_FETCH)


def _check_gemini(body: Json) -> None:
    """It reads each name in snake case too, and one object in place of a list."""
    for key, value in _entries(body, opaque=("functiondeclarations", "args", "response")):
        if _folded(key) == "tools":
            kinds = {_folded(kind) for tool in _tables(value) for kind in tool}
            if kinds - {"functiondeclarations"}:
                raise Refused(_SERVER_TOOL)
        elif _folded(key) in ("filedata", "cachedcontent"):
            raise Refused(_FETCH)


_CHECKS: dict[Api, Callable[[Json], None]] = {
    "messages": _check_anthropic,
    "chat": _check_openai,
    "responses": _check_openai,
    "gemini": _check_gemini,
}


def _refuse_keys(body: Json, keys: Collection[str]) -> None:
    for key in keys:
        if body.get(key) not in (None, False, []):
            raise Refused(f"The sandbox refuses a request with `{key}`.")


def _is_search(tool: Json) -> bool:
    return wire.text(tool, "type").startswith("web_search_")


def _is_address(value: object) -> bool:
    """Base64 has no colon."""
    return isinstance(value, str) and ":" in value and not value.startswith("data:")


def _folded(key: str) -> str:
    return key.replace("_", "").lower()


def _tables(value: object) -> list[Json]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def _entries(body: Json, opaque: Collection[str]) -> Iterator[tuple[str, object]]:
    """Every key with its value, however deep. Below an `opaque` key lies a tool's own data."""
    waiting: list[object] = [body]
    while waiting:
        value = waiting.pop()
        if type(value) is list:
            waiting += value
        elif type(value) is dict:
            yield from value.items()
            waiting += [inner for key, inner in value.items() if _folded(key) not in opaque]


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
