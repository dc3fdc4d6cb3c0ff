"""A strict Discord: the REST calls and the gateway that discord.py uses."""

import json
import re
import time

from aiohttp import web

from tests.support.platforms.base import Platform, Sent

TOKEN = "Ym90.made." + "up"
IDS = {"me": "7", "stranger": "8", "bot": "9", "agent": "42"}
PLACES = {"100": "private", "200": "group", "300": "thread"}
ROOMS = {place: room for room, place in PLACES.items()}
STAMP = "2026-01-01T00:00:00+00:00"
MEMBER = {"roles": [], "joined_at": STAMP, "flags": 0, "deaf": False, "mute": False}


def user(name):
    return {
        "id": IDS[name],
        "username": name.title(),
        "discriminator": "0",
        "avatar": None,
        "bot": name in ("bot", "agent"),
    }


def answer(body, status=200):
    """discord.py wants no charset."""
    headers = {"Content-Type": "application/json", "Via": "1.1 fake"}
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


class Discord(Platform):
    stranger_id = "8"
    env = (("BOT_TOKEN", TOKEN),)

    def __init__(self):
        super().__init__()
        self.said, self.nonces, self.stored, self.menu, self.callbacks = [], {}, {}, [], []
        self.intents = 0

    @property
    def config(self):
        return {
            "type": "discord",
            "token_env": "BOT_TOKEN",
            "api_url": f"{self.url}/api",
            "allow_from": 7,
        }

    def route(self, router):
        router.add_get("/ws", self._gateway)
        router.add_get("/cdn/{id}", self._file)
        router.add_route("*", "/api/{path:.*}", self._rest)

    async def _file(self, request):
        assert "Authorization" not in request.headers
        return web.Response(body=self.stored[request.match_info["id"]])

    def _snowflake(self):
        return str(((int(time.time() * 1000) + 1 - 1420070400000) << 22) + next(self.ids))

    def _message(self, room, author, text, message_id=None):
        message = {
            "id": message_id or self._snowflake(),
            "channel_id": room,
            "author": user(author),
        }
        message |= {"content": text, "timestamp": STAMP, "edited_timestamp": None, "type": 0}
        message |= dict.fromkeys(("attachments", "embeds", "mentions", "mention_roles"), ())
        message |= dict.fromkeys(("pinned", "tts", "mention_everyone"), False)
        return message | ({} if room == "100" else {"guild_id": "1", "member": MEMBER})

    async def dispatch(self, name, data):
        for socket in self.sockets:
            await socket.send_json({"op": 0, "t": name, "s": next(self.ids), "d": data})

    async def say(
        self, text, place="private", sender="me", mention=False, reply_to=None, file=None
    ):
        message = self._message(room := ROOMS[place], sender, "<@42> " * mention + text)
        message["mentions"] = [user("agent")] * bool(mention or reply_to)
        if reply_to:
            parent = self._message(room, "agent", self.messages[reply_to].text, reply_to)
            reference = {"message_id": reply_to, "channel_id": room}
            message |= {"type": 19, "message_reference": reference, "referenced_message": parent}
        if file:
            self.stored[key := self._snowflake()] = file[1]
            links = dict.fromkeys(("url", "proxy_url"), f"{self.url}/cdn/{key}")
            message["attachments"] = [
                {"id": key, "filename": file[0], "size": len(file[1]), **links}
            ]
        if place != "private" and not message["mentions"] and not self.intents & 1 << 15:
            message["content"] = ""
        self.said.append(message)
        await self.dispatch("MESSAGE_CREATE", message)

    async def repeat_and_edit(self):
        await self.dispatch("MESSAGE_CREATE", self.said[-1])
        await self.dispatch("MESSAGE_UPDATE", self.said[-1] | {"content": "edited"})

    async def interact(self, kind, data, **more):
        base = {"id": self._snowflake(), "application_id": "42", "token": "t", "version": 1}
        base |= {"type": kind, "data": data, "user": user("me"), "attachment_size_limit": 1}
        await self.dispatch(
            "INTERACTION_CREATE", base | {"channel": self._private(), "channel_id": "100", **more}
        )

    async def press(self, key):
        [message_id] = [i for i, each in self.messages.items() if key in each.buttons]
        message = self._message("100", "agent", "", message_id)
        await self.interact(3, {"custom_id": key, "component_type": 2}, message=message)

    def _private(self):
        return {"id": "100", "type": 1, "recipients": [user("me")]}

    def _guild(self):
        def last(room):
            return max((m["id"] for m in self.said if m["channel_id"] == room), default=None)

        channel = {
            "id": "200",
            "type": 0,
            "name": "general",
            "position": 0,
            "last_message_id": last("200"),
        }
        thread = {"id": "300", "type": 11, "name": "t", "parent_id": "200", "owner_id": "7"}
        thread |= {"message_count": 0, "member_count": 1, "last_message_id": last("300")}
        thread["thread_metadata"] = {
            "archived": False,
            "auto_archive_duration": 60,
            "archive_timestamp": STAMP,
        }
        return {
            "id": "1",
            "name": "g",
            "member_count": 5,
            "channels": [channel],
            "threads": [thread],
        }

    async def _gateway(self, request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 40_000}})
        try:
            async for frame in socket:
                frame = frame.json()
                if frame["op"] == 1:
                    await socket.send_json({"op": 11})
                elif frame["op"] == 6:
                    await socket.send_json({"op": 9, "d": False})  # The session has expired.
                elif frame["op"] == 2:
                    self.intents = frame["d"]["intents"]
                    if self.intents & 1 << 15:
                        await socket.close(code=4014)
                        break
                    self.sockets = [socket]
                    ready = {"user": user("agent"), "guilds": [{"id": "1", "unavailable": True}]}
                    ready |= {"session_id": "s", "resume_gateway_url": f"ws{self.url[4:]}/ws"}
                    await self.dispatch("READY", ready | {"application": {"id": "42", "flags": 0}})
                    await self.dispatch("GUILD_CREATE", self._guild())
        finally:
            self.sockets = [each for each in self.sockets if each is not socket]
        return socket

    async def _rest(self, request):
        if request.headers["Authorization"] != f"Bot {TOKEN}":
            return answer({"code": 0, "message": "401: Unauthorized"}, 401)
        match request.method, *request.match_info["path"].split("/"):
            case "GET", "users", "@me":
                return answer(user("agent"))
            case "GET", "oauth2", "applications", "@me":
                about = {"id": "42", "name": "a", "description": "", "icon": None, "verify_key": ""}
                return answer(
                    about
                    | {"bot_public": False, "bot_require_code_grant": False, "owner": user("me")}
                )
            case "GET", "gateway", "bot":
                return answer({"url": f"ws{self.url[4:]}/ws"})
            case "PUT", "applications", "42", "commands":
                self.menu = [each["name"] for each in await request.json()]
            case "POST", "users", "@me", "channels":
                return answer(self._private())
            case "POST", "interactions", _, _, "callback":
                self.callbacks.append((await request.json())["type"])
            case "POST", "channels", _, "typing":
                self.typing += 1
            case "GET", "channels", room, "messages":
                after = int(request.query["after"])
                return answer(
                    [m for m in self.said[::-1] if m["channel_id"] == room and int(m["id"]) > after]
                )
            case "DELETE", "channels", _, "messages", message_id:
                await self.delete(message_id)
            case ("POST" | "PATCH", "channels", room, "messages", *message_id):
                return await self._write(request, room, *message_id)
            case unknown:
                raise AssertionError(unknown)
        return answer({})

    async def _write(self, request, room, message_id=None):
        if wait := self.limited():
            return answer({"message": "rate limited", "retry_after": wait, "global": False}, 429)
        if request.content_type == "multipart/form-data":
            upload = (await request.post())["files[0]"]
            self.files.append((upload.filename, upload.file.read()))
            return answer(self._message(room, "agent", ""))
        body = await request.json()
        assert body["content"].strip() and len(body["content"]) <= 2000 and body["flags"] & 4
        if body.get("allowed_mentions") != {"parse": []}:
            self.pinged += re.findall(r"@everyone|<@&?\d+>", body["content"])
        if message_id and message_id not in self.messages:
            return answer({"code": 10008, "message": "Unknown Message"}, 404)
        if message_id:
            self.change(message_id, body["content"])
        else:
            assert len(body["nonce"]) <= 25 and body["enforce_nonce"]
            assert all(len(row["components"]) <= 5 for row in body["components"])
            buttons = [
                each["custom_id"] for row in body["components"] for each in row["components"]
            ]
            message_id = self.nonces.setdefault(body["nonce"], self._snowflake())
            self.messages.setdefault(message_id, Sent(PLACES[room], body["content"], buttons))
        return answer(self._message(room, "agent", body["content"], message_id))
