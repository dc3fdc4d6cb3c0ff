"""The routes about rooms as a whole: the list, and a room's heading, changes, name and end."""

from aiohttp import web

from cauce.channels.web.board import Board
from cauce.channels.web.requests import MAX_TITLE_CHARS, ROOM_PATH, Renamed, as_json, body_of
from cauce.channels.web.search import search
from cauce.core.overview import RoomSummary
from cauce.store.web import OPENING_CHARS


class RoomRoutes:
    """Answers from the `Board`. The web application owns it."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._overview = board.overview
        self.routes = [
            web.get("/api/rooms", self._rooms),
            web.get("/api/agents", self._agents),
            web.get("/api/search", self._search),
            web.get(ROOM_PATH, self._heading),
            web.patch(ROOM_PATH, self._rename),
            web.delete(ROOM_PATH, self._delete),
            web.post(f"{ROOM_PATH}/read", self._read),
            web.get(f"{ROOM_PATH}/diff", self._diff),
        ]

    async def _rooms(self, request: web.Request) -> web.Response:
        """With the agent that answers in the room which is `open`."""
        agent = await self._overview.agent_in(request.query.get("open", ""))
        titles = [(room.id, await self._title_of(room)) for room in await self._board.rooms()]
        return as_json({"agent": agent, "rooms": titles})

    async def _agents(self, request: web.Request) -> web.Response:
        return as_json({"agents": self._overview.agents})

    async def _search(self, request: web.Request) -> web.Response:
        board, found = self._board, []
        if words := request.query.get("q", "").strip():
            found = await search(words, await board.rooms(), board.store, self._overview)
        return as_json({"found": [each._asdict() for each in found]})

    async def _heading(self, request: web.Request) -> web.Response:
        room, agent = request.match_info["room"], request.query.get("agent", "")
        return as_json(await self._overview.heading(room, agent))

    async def _rename(self, request: web.Request) -> web.Response:
        title = " ".join((await body_of(request, Renamed)).title.split())
        await self._board.rename(await self._known_room(request), title)
        return as_json({})

    async def _delete(self, request: web.Request) -> web.Response:
        branches = await self._board.delete_room(await self._known_room(request))
        return as_json({"branches": branches})

    async def _read(self, request: web.Request) -> web.Response:
        await self._board.mark_read(await self._known_room(request))
        return as_json({})

    async def _diff(self, request: web.Request) -> web.Response:
        receipt, attempt = request.query.get("receipt", ""), request.query.get("attempt", "")
        return as_json(await self._overview.diff(request.match_info["room"], receipt, attempt))

    async def _title_of(self, room: RoomSummary) -> str:
        """Masked before it is shortened. The store may have cut a long opening within a secret."""
        if room.name:
            return await self._overview.redact(room.name)
        masked = await self._overview.redact(room.opening, len(room.opening) >= OPENING_CHARS)
        return masked[:MAX_TITLE_CHARS]

    async def _known_room(self, request: web.Request) -> str:
        if not await self._board.store.has_room(room := request.match_info["room"]):
            raise web.HTTPNotFound(text="There is no such conversation.")
        return room
