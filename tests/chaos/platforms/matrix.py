"""Real Synapse, behind a faulty proxy. One person follows all of a lane's rooms by `/sync`."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from cauce.waiting import cancel_all
from tests.chaos.platforms.base import Platform
from tests.chaos.room import Room
from tests.support.proxy import faulty_proxy
from tests.support.synapse import User

_NOTHING = {"types": []}
_TIMELINE = {"limit": 1000, "types": ["m.room.message", "m.room.redaction"]}
_IN_A_ROOM = {"timeline": _TIMELINE, "state": _NOTHING, "ephemeral": _NOTHING}
_FILTER = json.dumps({"presence": _NOTHING, "room": _IN_A_ROOM})


class Matrix(Platform):
    @asynccontextmanager
    async def running(self, synapse):
        async with (
            aiohttp.ClientSession() as http,
            faulty_proxy(synapse, self._fault, self._inspect) as proxy,
        ):
            self._me, self._bot = [await User(http, synapse).register(n) for n in ("me", "bot")]
            for tasks in self.lane.rooms:
                room_id = await self._me.room_with(self._bot)
                await self._bot.call("POST", f"/join/{room_id}", {})
                self.rooms[room_id] = Room(room_id, self.lane, tasks)
            self.env = {(variable := f"TOKEN{self.number}"): self._bot.token}
            self.config = {"type": "matrix", "homeserver": proxy, "token_env": variable}
            self.config |= {"user_id": self._bot.id, "allow_from": self._me.id}
            self._position = {}
            following = asyncio.create_task(self._follow())
            try:
                yield
            finally:
                await cancel_all([following])

    async def say(self, room, text):
        return await self._me.say(room.id, text)

    async def press(self, room, message_id, key):
        await self._me.react(room.id, message_id, {"yes": "✅", "no": "❌"}[key])

    async def catch_up(self):
        while not await self._sync(wait_ms=0):
            pass

    def will_not_repeat(self, task):
        return False  # cauce reads on from the position that it has stored.

    def _inspect(self, request, body):
        if "/upload" in request.path:
            self.leaks.search(body.decode())
            request["is_bad"] = b"refused" in body
        elif "/send/" in request.path:
            content = json.loads(body)
            for key in ("m.relates_to", "url"):  # Random ids, which can spell anything.
                content.pop(key, None)
            self.leaks.search(json.dumps(content, ensure_ascii=False))

    def _fault(self, request):
        if request.get("is_bad"):
            status = self.weather.status_of_a_bad_upload()
            error = {"errcode": "M_TOO_LARGE" if status == 413 else "M_UNKNOWN", "error": "no"}
            return web.json_response(error, status=status)
        fault = self.weather.fault_of_a_call("matrix")
        return {"429s": 0.2, "503s": "down", "lost responses": "lost"}.get(fault)

    async def _follow(self):
        while True:
            await self._sync(wait_ms=10_000)
            await asyncio.sleep(0.1)  # Each request costs Synapse more than each event does.

    async def _sync(self, wait_ms):
        """False if another request has moved the position meanwhile."""
        position = self._position
        news = await self._me.call("GET", "/sync", filter=_FILTER, timeout=wait_ms, **position)
        if position is not self._position:
            return False
        self._position = {"since": news["next_batch"]}
        for room_id, room in news.get("rooms", {}).get("join", {}).items():
            for event in room["timeline"]["events"]:
                if event["sender"] == self._bot.id:
                    _apply(event, self.rooms[room_id])
        return True


def _apply(event, room):
    content = event["content"]
    if event["type"] == "m.room.redaction":
        room.remove(event.get("redacts") or content["redacts"])
    elif "m.new_content" in content:
        if (original := content["m.relates_to"]["event_id"]) in room.messages:
            room.show(original, content["m.new_content"]["body"])
    elif "url" in content:
        room.show(event["event_id"], "", file=content["body"])
    elif "body" in content:
        room.show(event["event_id"], content["body"])
