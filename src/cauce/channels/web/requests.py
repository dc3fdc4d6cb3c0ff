"""What the page's requests carry, and how each is read."""

from typing import Annotated, TypeVar

import msgspec
from aiohttp import web

from cauce.channels.web.highlighter import Code

T = TypeVar("T")

ID = r"[A-Za-z0-9._-]{1,64}"
ROOM_PATH = f"/api/rooms/{{room:{ID}}}"
MAX_TITLE_CHARS = 80
MAX_TEXTS_TO_HIGHLIGHT = 200

Id = Annotated[str, msgspec.Meta(pattern=f"^{ID}$")]


class Said(msgspec.Struct):
    """The body of a request that sends a message."""

    id: Id
    """Chosen by the page, so that sending again after a lost response is harmless."""
    text: str
    files: list[tuple[Id, str]] = msgspec.field(default_factory=list)
    prompt: Id | None = None
    """The prompt that the page showed at the time, since a message can be sent much later."""
    reply_to: Id | None = None
    """The message under which the person chose Reply, or whose form they filled in."""
    agent: str = ""
    """Who is to answer in the room. It counts only with the room's first message."""


class Pressed(msgspec.Struct):
    """The body of a request that picks a choice under a prompt or a receipt."""

    message: Id
    key: str
    id: Id | None = None
    """As in `Said`."""


class Renamed(msgspec.Struct):
    """The body of a request that names a room. With no title, its first request names it again."""

    title: Annotated[str, msgspec.Meta(max_length=MAX_TITLE_CHARS)]


class ToHighlight(msgspec.Struct):
    """The body of a request for the colours of some code."""

    codes: Annotated[list[Code], msgspec.Meta(max_length=MAX_TEXTS_TO_HIGHLIGHT)]


async def body_of(request: web.Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except (ValueError, RecursionError) as error:
        raise web.HTTPBadRequest(text=str(error)) from None


def as_json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")
