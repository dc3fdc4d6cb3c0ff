"""A client of the web channel that does what the page does: it follows a feed, and sends again."""

import asyncio
import json
import secrets
import uuid
from contextlib import asynccontextmanager, suppress

import aiohttp

from cauce.waiting import cancel_all
from tests.chaos.platforms.base import Platform
from tests.chaos.room import Room

FIRST_PORT = 20_000
"""A storm has a network of its own. No outgoing connection takes a port as low as this."""
RETRY_SECS = 0.25


class Web(Platform):
    @asynccontextmanager
    async def running(self):
        for number, tasks in enumerate(self.lane.rooms):
            self.open_room(f"room{self.number}-{number}", tasks)
        port, token = FIRST_PORT + self.number, secrets.token_hex(16)
        self.env = {(variable := f"TOKEN{self.number}"): token}
        self.config = {"type": "web", "port": port, "token_env": variable}
        self._fetched = set()
        async with aiohttp.ClientSession(
            f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {token}"}
        ) as self._http:
            yield

    def open_room(self, room_id, tasks=()):
        self.rooms[room_id] = Room(room_id, self.lane, tasks)
        return self.rooms[room_id]

    @asynccontextmanager
    async def watching(self, room):
        following = asyncio.create_task(self._follow(room))
        try:
            yield
        finally:
            await cancel_all([following])

    async def say(self, room, text):
        body = {"id": uuid.uuid4().hex, "text": text}
        await self._post(room, "messages", body)
        return body["id"]

    async def press(self, room, message_id, key):
        await self._post(
            room, "presses", {"id": uuid.uuid4().hex, "message": message_id, "key": key}
        )

    async def look_at_every_room(self):
        for room in self.rooms.values():
            await self._read_feed(room, only_once=True)

    async def _post(self, room, route, body):
        """Until cauce acknowledges it. The very first is always sent twice."""
        must_repeat = not any(task.id for task in self.lane.rooms[0])
        while True:
            with suppress(aiohttp.ClientError):
                async with self._http.post(f"/api/rooms/{room.id}/{route}", json=body) as response:
                    is_lost = must_repeat or self.weather.strikes("web: lost responses", 0.03)
                    if response.ok and not is_lost:
                        return
                    must_repeat = False
            await asyncio.sleep(RETRY_SECS)

    async def _follow(self, room):
        while True:
            with suppress(aiohttp.ClientError):
                await self._read_feed(room)
            await asyncio.sleep(RETRY_SECS)

    async def _read_feed(self, room, only_once=False):
        """One room in ten also gets the list of conversations, which is costly."""
        query = "?list" if room.id.endswith("0") else ""
        blocks, is_first = {}, True
        async with self._http.ws_connect(f"/api/rooms/{room.id}/events{query}") as feed:
            async for frame in feed:
                if frame.type is not aiohttp.WSMsgType.TEXT:
                    return
                self.leaks.search(frame.data)
                changes = json.loads(frame.data)["messages"]
                if is_first:  # It has every message, so any other is gone.
                    room.keep_only([change["id"] for change in changes])
                for change in changes:
                    _apply(change, room, blocks)
                for change in changes:
                    await self._search_files(change)
                if only_once or self.weather.strikes("web: cut feeds", 0.002):
                    return
                is_first = False

    async def _search_files(self, change):
        for file_id, _ in change.get("files", []):
            if file_id not in self._fetched:
                async with self._http.get(f"/api/files/{file_id}") as response:
                    self.leaks.search(await response.text())
                    if not response.ok:
                        self.violations.append(f"a file that the page offers is gone: {file_id}")
                self._fetched.add(file_id)


def _apply(change, room, blocks):
    """A change has only the blocks that follow the first `kept`."""
    message_id = change["id"]
    if change.get("deleted"):
        room.remove(message_id)
    elif change["author"] == "agent":
        blocks[message_id] = blocks.get(message_id, [])[: change["kept"]] + change["blocks"]
        text = "\n".join(_text_of(node) for block in blocks[message_id] for node in block)
        room.show(message_id, text, file=next((name for _, name in change["files"]), None))


def _text_of(node):
    if isinstance(node, str):
        return node
    tag, _, *children = node
    text = "".join(map(_text_of, children))
    return f"{text}\n" if tag in ("br", "li") else text
