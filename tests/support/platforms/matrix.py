"""Real Synapse, behind a proxy that holds cauce to the spec and can ask for a wait."""

from contextlib import asynccontextmanager

import aiohttp

from tests.support.matrix_spec import check_request
from tests.support.platforms.base import Platform
from tests.support.proxy import faulty_proxy
from tests.support.synapse import PASSWORD, User

BY_PASSWORD = {"token_env": None, "password_env": "BOT_PASSWORD"}


class Matrix(Platform):
    def __init__(self, synapse):
        super().__init__()
        self._synapse = synapse
        self.send_faults = []
        self.paths = []
        self.intercept = lambda request: None
        """It may give a response in place of the homeserver's."""

    @asynccontextmanager
    async def running(self):
        async with (
            aiohttp.ClientSession() as http,
            faulty_proxy(self._synapse, self._fault, self._inspect) as self.url,
        ):
            names = ("me", "agent", "stranger")
            self.me, self.agent, stranger = [
                await User(http, self._synapse).register(n) for n in names
            ]
            self.people = {"me": self.me, "stranger": stranger, "bot": self.me}
            self.stranger_id = stranger.id
            self.env = [("BOT_TOKEN", self.agent.token), ("BOT_PASSWORD", PASSWORD)]
            group = await self.me.room_with(self.agent, stranger)
            await stranger.call("POST", f"/join/{group}", {})
            self.rooms = {
                "private": await self.me.room_with(self.agent),
                "group": group,
                "thread": group,
            }
            await self.me.call("PUT", f"/profile/{self.me.id}/displayname", {"displayname": "Me"})
            self.root = await stranger.say(group, "the root")
            for room in (self.rooms["private"], group):
                await self.agent.call("POST", f"/join/{room}", {})
            yield self

    @property
    def config(self):
        account = {"homeserver": self.url, "user_id": self.agent.id, "token_env": "BOT_TOKEN"}
        return {"type": "matrix", **account, "allow_from": self.me.id}

    def _inspect(self, request, body):
        self.paths.append(request.path)
        try:
            check_request(request, body)
        except AssertionError as error:
            self.violations.append(f"{request.method} {request.path}: {error}")

    def _fault(self, request):
        if (response := self.intercept(request)) is not None:
            return response
        self.typing += "/typing/" in request.path
        self.sockets = [request.transport] if "/sync" in request.path else self.sockets
        if self.send_faults and "/send/" in request.path:
            return self.send_faults.pop(0)
        try:
            return float(self.limited()) or None if "/send/" in request.path else None
        except AssertionError as error:
            self.violations.append(error)

    async def disconnect(self):
        self.sockets[0].abort()

    async def say(
        self, text, place="private", sender="me", mention=False, reply_to=None, file=None
    ):
        content = {"msgtype": "m.notice" if sender == "bot" else "m.text", "body": text}
        if mention:
            content |= {
                "body": f"{self.agent.id}: {text}",
                "m.mentions": {"user_ids": [self.agent.id]},
            }
        if place == "thread":
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": self.root}
        if reply_to:
            content["m.relates_to"] = {"m.in_reply_to": {"event_id": reply_to}}
        if file:
            stored = await self.me.upload(file[1])
            content |= {"msgtype": "m.file", "filename": file[0], "url": stored}
        self.last = await self.people[sender].put(self.rooms[place], content)

    async def repeat_and_edit(self):
        await self.me.edit(self.rooms["private"], self.last, "edited")

    async def press(self, key):
        emoji = {"yes": "✅", "/undo": "↩️", "/pick 2": "2️⃣"}[key]
        await self.me.react(self._room, await self.last_id(), emoji)

    async def reads(self, place="private"):
        self._seen = await self.me.versions(self.rooms[place], self.agent)
        self._room = self.rooms[place]
        self.pinged = [c for each in self._seen.values() for c in each if c.get("m.mentions") != {}]
        threaded = place == "thread"
        return [
            versions[-1]["body"]
            for versions in self._seen.values()
            if ("m.relates_to" in versions[0]) == threaded
        ]

    async def last_id(self):
        return list(self._seen)[-1]

    async def delete(self, message_id):
        await self.me.redact(self._room, message_id)

    async def received_files(self):
        await self.reads()
        found, headers = [], {"Authorization": f"Bearer {self.me.token}"}
        for content in [each[0] for each in self._seen.values() if "url" in each[0]]:
            url = f"{self._synapse}/_matrix/client/v1/media/download/{content['url'][6:]}"
            async with self.me.http.get(url, headers=headers) as response:
                found.append((content["body"], await response.read()))
        return found
