"""The web application: the page's files, and its API behind the guard."""

from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from cauce.channels.web.board import Board
from cauce.channels.web.feed import Feed
from cauce.channels.web.guard import PAGE, Guard, add_headers
from cauce.channels.web.highlighter import Highlighter
from cauce.channels.web.message_routes import MessageRoutes
from cauce.channels.web.requests import ToHighlight, as_json, body_of
from cauce.channels.web.room_routes import RoomRoutes
from cauce.core.channel import MAX_FILE_BYTES, Inbox
from cauce.core.errors import CauceError, StoreError
from cauce.core.wire import Json

Status = Callable[[], Awaitable[Json]]


def application(
    board: Board, inbox: Inbox, guard: Guard, status: Status, highlighter: Highlighter
) -> web.Application:
    routes = web.RouteTableDef()

    @routes.get("/")
    async def page(request: web.Request) -> web.Response:
        return web.Response(body=PAGE.read_bytes(), content_type="text/html")

    @routes.get("/service-worker.js")
    async def service_worker(request: web.Request) -> web.FileResponse:
        """It may serve only the pages at or below its own address."""
        return web.FileResponse(PAGE.with_name("service-worker.js"))

    @routes.get("/api/status")
    async def show_status(request: web.Request) -> web.Response:
        return web.json_response(await status())

    @routes.post("/api/highlight")
    async def highlight(request: web.Request) -> web.Response:
        codes = (await body_of(request, ToHighlight)).codes
        return as_json({"pieces": await highlighter.pieces(codes)})

    routes.static("/static", PAGE.parent)
    app = web.Application(
        middlewares=[guard.check, _explain_errors], client_max_size=MAX_FILE_BYTES + 1
    )
    app.on_cleanup.append(lambda app: board.finish())
    app.on_response_prepare.append(add_headers)
    app.add_routes(routes)
    for part in (MessageRoutes(board, inbox), RoomRoutes(board), Feed(board)):
        app.add_routes(part.routes)
    return app


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StoreError as error:
        raise web.HTTPInsufficientStorage(text=str(error)) from None
    except CauceError as error:
        raise web.HTTPConflict(text=str(error)) from None
