"""The page's API."""

import asyncio
import logging
import time
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from cauce.channels.web.board import Board
from cauce.channels.web.guard import Guard, add_headers
from cauce.channels.web.settings import OWNER
from cauce.channels.web.watcher import Watcher
from cauce.core import wire
from cauce.core.channel import MAX_FILE_BYTES, Inbox, Press
from cauce.core.errors import StoreError
from cauce.core.incoming import Address, Attachment, Incoming
from cauce.store.web import WebMessage
from cauce.waiting import is_set_within

log = logging.getLogger(__name__)

T = TypeVar("T")

STATIC = Path(__file__).with_name("static")
HEARTBEAT_SECS = 10.0
_ID = r"[A-Za-z0-9._-]{1,64}"

Id = Annotated[str, msgspec.Meta(pattern=f"^{_ID}$")]


class _Said(msgspec.Struct):
    """The body of a request that sends a message."""

    id: Id
    """Chosen by the page, so that sending again after a lost response is harmless."""
    text: str
    files: list[tuple[Id, str]] = msgspec.field(default_factory=list)
    prompt: Id | None = None
    """The prompt that the page showed at the time, since a message can be sent much later."""
    reply_to: Id | None = None
    """The message under which the person chose Reply."""


class _Pressed(msgspec.Struct):
    """The body of a request that picks a choice under a prompt."""

    message: Id
    key: str


def application(board: Board, inbox: Inbox, guard: Guard) -> web.Application:
    routes = web.RouteTableDef()
    room_path = f"/api/rooms/{{room:{_ID}}}"
    deliveries: set[asyncio.Task[None]] = set()

    @routes.get("/")
    async def page(request: web.Request) -> web.Response:
        return web.Response(body=(STATIC / "index.html").read_bytes(), content_type="text/html")

    @routes.get("/api/rooms")
    async def rooms(request: web.Request) -> web.Response:
        """With the agent that answers in the room which is `open`."""
        agent = await board.agent_in(request.query.get("open", ""))
        return web.json_response({"agent": agent, "rooms": await board.rooms()})

    @routes.get("/api/status")
    async def status(request: web.Request) -> web.Response:
        return web.json_response(await board.status())

    @routes.get(f"{room_path}/events")
    async def events(request: web.Request) -> web.StreamResponse:
        """A JSON object a line. The first has every message."""
        watcher = Watcher(request.match_info["room"])
        board.watchers.add(watcher)
        headers = {"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        try:
            watcher.begin_with(await board.store.messages(watcher.room))
            await response.prepare(request)
            while True:
                watcher.news.clear()
                messages = await watcher.take()
                await response.write(wire.encode({"working": board.working, "messages": messages}))
                await is_set_within(watcher.news, HEARTBEAT_SECS)
        except ConnectionError:
            return response
        finally:
            board.watchers.discard(watcher)

    @routes.post(f"{room_path}/messages")
    async def say(request: web.Request) -> web.Response:
        room, said = request.match_info["room"], await _body(request, _Said)
        message = Incoming(
            id=said.id,
            address=Address(room),
            sender=OWNER,
            text=said.text,
            reply_to=said.reply_to or said.prompt or "",
            reply_is_implied=not said.reply_to,
            attachments=[Attachment(name, "", 0, file_id) for file_id, name in said.files],
            sent_at=time.time(),
            private=True,
        )

        async def deliver() -> None:
            if said.text != "/stop":
                shown = WebMessage(f"in-{said.id}", "person", said.text, files=said.files)
                try:
                    await board.put(room, shown)
                except StoreError as error:  # It may be an answer that a turn waits for.
                    log.error("a message is missing from the page's history: %s", error)
            await inbox.receive(message)

        delivery = asyncio.create_task(deliver())
        deliveries.add(delivery)
        delivery.add_done_callback(deliveries.discard)
        await asyncio.shield(delivery)  # A closed tab must not cut it in half.
        return web.json_response({})

    @routes.post(f"{room_path}/presses")
    async def press(request: web.Request) -> web.Response:
        pressed = await _body(request, _Pressed)
        taken = await inbox.press(
            Press(request.match_info["room"], OWNER, pressed.message, pressed.key, "you")
        )
        return web.json_response({"taken": taken})

    @routes.post(f"{room_path}/typing")
    async def typing(request: web.Request) -> web.Response:
        inbox.stirring(Address(request.match_info["room"]), OWNER)
        return web.json_response({})

    @routes.put(f"{room_path}/files/{{file:{_ID}}}")
    async def upload(request: web.Request) -> web.Response:
        await board.store.put_file(
            request.match_info["room"], request.match_info["file"], await request.read()
        )
        return web.json_response({})

    @routes.get(f"/api/files/{{file:{_ID}}}")
    async def download(request: web.Request) -> web.Response:
        if (data := await board.store.file(request.match_info["file"])) is None:
            raise web.HTTPNotFound(text="That file is no longer stored.")
        return web.Response(body=data, headers={"Content-Disposition": "attachment"})

    async def finish_deliveries(app: web.Application) -> None:
        await asyncio.gather(*deliveries, return_exceptions=True)

    routes.static("/static", STATIC)
    app = web.Application(
        middlewares=[guard.check, _explain_store_errors], client_max_size=MAX_FILE_BYTES + 1
    )
    app.on_cleanup.append(finish_deliveries)
    app.on_response_prepare.append(add_headers)
    app.add_routes(routes)
    return app


@web.middleware
async def _explain_store_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StoreError as error:
        raise web.HTTPInsufficientStorage(text=str(error)) from None


async def _body(request: web.Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except (ValueError, RecursionError) as error:
        raise web.HTTPBadRequest(text=str(error)) from None
