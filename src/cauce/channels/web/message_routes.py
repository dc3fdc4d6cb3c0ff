"""The routes by which a person writes in a room: messages, presses and files."""

import logging
import time

from aiohttp import web

from cauce.channels.web.board import Board
from cauce.channels.web.requests import ID, ROOM_PATH, Pressed, Said, as_json, body_of
from cauce.channels.web.settings import OWNER
from cauce.core.channel import Inbox, Press
from cauce.core.errors import StoreError
from cauce.core.incoming import Address, Attachment, Incoming
from cauce.store.web import WebMessage

log = logging.getLogger(__name__)

_YOU = "you"


class MessageRoutes:
    """Hands the gateway what the page sends. The web application owns it."""

    def __init__(self, board: Board, inbox: Inbox) -> None:
        self._board = board
        self._inbox = inbox
        self.routes = [
            web.post(f"{ROOM_PATH}/messages", self._say),
            web.post(f"{ROOM_PATH}/presses", self._press),
            web.post(f"{ROOM_PATH}/typing", self._typing),
            web.put(f"{ROOM_PATH}/files/{{file:{ID}}}", self._upload),
            web.get(f"/api/files/{{file:{ID}}}", self._download),
        ]

    async def _say(self, request: web.Request) -> web.Response:
        room, said = request.match_info["room"], await body_of(request, Said)
        await self._board.take_in(room, self._deliver(room, said))
        return as_json({})

    async def _deliver(self, room: str, said: Said) -> None:
        board = self._board
        if said.agent and not await board.store.has_room(room):
            await board.overview.choose_agent(room, said.agent)
        if said.text != "/stop":
            shown = WebMessage(f"in-{said.id}", "person", said.text, files=said.files)
            try:
                await board.add(room, shown)
            except StoreError as error:  # It may be an answer that a turn waits for.
                log.error("a message is missing from the page's history: %s", error)
        message = Incoming(
            id=said.id,
            address=Address(room),
            sender=OWNER,
            shown_as=_YOU,
            text=said.text,
            reply_to=said.reply_to or said.prompt or "",
            reply_is_implied=not said.reply_to,
            attachments=[Attachment(name, "", 0, file_id) for file_id, name in said.files],
            sent_at=time.time(),
            private=True,
        )
        await self._inbox.receive(message)

    async def _press(self, request: web.Request) -> web.Response:
        room, pressed = request.match_info["room"], await body_of(request, Pressed)
        press = Press(room, OWNER, pressed.message, pressed.key, _YOU, pressed.id or "")
        return as_json({"taken": await self._inbox.press(press)})

    async def _typing(self, request: web.Request) -> web.Response:
        self._inbox.stirring(Address(request.match_info["room"]), OWNER)
        return as_json({})

    async def _upload(self, request: web.Request) -> web.Response:
        room, file = request.match_info["room"], request.match_info["file"]
        data = await request.read()
        await self._board.take_in(room, self._board.store.put_file(room, file, data))
        return as_json({})

    async def _download(self, request: web.Request) -> web.Response:
        if (data := await self._board.store.file(request.match_info["file"])) is None:
            raise web.HTTPNotFound(text="That file is no longer stored.")
        return web.Response(body=data, headers={"Content-Disposition": "attachment"})
