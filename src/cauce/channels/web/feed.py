"""The routes by which a page follows a room and the list, as one JSON object after another.

A browser opens at most six HTTP/1.1 connections to a host, and WebSockets do not count among them.
So the page asks for a socket, and takes the same objects as lines of a response only where a proxy
passes none on.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import WSMsgType, web

from cauce.channels.web.board import Board
from cauce.channels.web.guard import SOCKET_PROTOCOL
from cauce.channels.web.requests import ROOM_PATH
from cauce.channels.web.watcher import Watcher
from cauce.core import wire
from cauce.core.errors import StoreError
from cauce.waiting import cancel_all, is_set_within

HEARTBEAT_SECS = 10.0

Send = Callable[[bytes], Awaitable[None]]


class Feed:
    """Sends each open page what has changed. The web application owns it."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self.routes = [web.get(f"{ROOM_PATH}/events", self._events)]

    async def _events(self, request: web.Request) -> web.StreamResponse:
        """With `?list`, an object has the list of conversations whenever that has changed."""
        room, store = request.match_info["room"], self._board.store
        with self._board.watching(room) as watcher:
            watcher.begin_with(await store.messages(room), await store.times(room))
            return await _stream(request, partial(self._follow, watcher, "list" in request.query))

    async def _follow(self, watcher: Watcher, with_list: bool, send: Send) -> None:
        """Until the page is gone, or the store cannot be read. The first has every message."""
        board, listed = self._board, None
        with suppress(ConnectionError, StoreError):
            while True:
                watcher.news.clear()
                news: dict[str, object] = {"working": board.overview.working}
                if with_list and (entries := await board.listing.entries()) != listed:
                    news["conversations"] = listed = entries
                # Last, so that a room is never said to be idle ahead of its last message.
                news["messages"] = await watcher.take()
                await send(wire.encode(news))
                await is_set_within(watcher.news, HEARTBEAT_SECS)


async def _stream(
    request: web.Request, follow: Callable[[Send], Coroutine[Any, Any, None]]
) -> web.StreamResponse:
    socket = web.WebSocketResponse(protocols=[SOCKET_PROTOCOL], compress=False)
    if not socket.can_prepare(request):
        headers = {"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        await follow(response.write)
        return response
    await socket.prepare(request)
    sending = asyncio.create_task(follow(partial(socket.send_frame, opcode=WSMsgType.TEXT)))
    closing = asyncio.create_task(socket.receive())  # The page sends nothing else.
    try:
        await asyncio.wait([sending, closing], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_all([sending, closing])
    return socket
