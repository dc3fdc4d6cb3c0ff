"""A strict Slack: the Web API and Socket Mode."""

import html
import json
import re
import time

from aiohttp import web

from tests.support.platforms.base import Platform, Sent

BOT_TOKEN, APP_TOKEN = "xoxb-" + "made-up", "xapp-1-A1-" + "made-up"
IDS = {"me": "U7", "stranger": "U8", "bot": "U9"}
ROOT = "1700000000.000001"


class Refusal(Exception):
    pass


class Slack(Platform):
    stranger_id = "U8"
    env = (("BOT_TOKEN", BOT_TOKEN), ("APP_TOKEN", APP_TOKEN))

    def __init__(self):
        super().__init__()
        self.said, self.stored, self.unacknowledged = [], {}, set()
        self.streaming, self.has_streams, self.lose_next_append = set(), True, False
        self.methods = []

    @property
    def config(self):
        keys = {"token_env": "BOT_TOKEN", "app_token_env": "APP_TOKEN"}
        return {"type": "slack", **keys, "api_url": f"{self.url}/api", "allow_from": "u7"}

    def route(self, router):
        router.add_get("/ws", self._socket)
        router.add_route("*", "/files/{id}", self._file)
        router.add_route("*", "/api/{method}", self._call)

    async def _file(self, request):
        if request.method == "POST":
            self.stored[request.match_info["id"]] = await request.read()
            return web.Response(text="OK")
        assert request.headers["Authorization"] == f"Bearer {BOT_TOKEN}"
        return web.Response(body=self.stored[request.match_info["id"]])

    async def _socket(self, request):
        await (socket := web.WebSocketResponse()).prepare(request)
        self.sockets = [socket]
        await socket.send_json({"type": "hello"})
        try:
            async for frame in socket:
                self.unacknowledged.remove(frame.json()["envelope_id"])
        finally:
            self.sockets = [each for each in self.sockets if each is not socket]
        return socket

    async def disconnect(self):
        socket, self.sockets = self.sockets[0], []
        await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})

    async def _envelope(self, kind, payload):
        for socket in self.sockets:
            self.unacknowledged.add(envelope := str(next(self.ids)))
            await socket.send_json({"type": kind, "envelope_id": envelope, "payload": payload})

    async def say(
        self, text, place="private", sender="me", mention=False, reply_to=None, file=None
    ):
        event = {
            "type": "message",
            "channel": "D1" if place == "private" else "C1",
            "user": IDS[sender],
        }
        event |= {
            "text": "<@UBOT> " * mention + html.escape(text, False),
            "ts": f"{time.time():.6f}",
        }
        event |= {"bot_id": "B9"} if sender == "bot" else {}
        event |= {"thread_ts": ROOT} if place == "thread" else {}
        if reply_to:
            event["thread_ts"] = self.messages[reply_to].thread
            event["attachments"] = [{"is_share": True, "text": self.messages[reply_to].text}]
        if file:
            self.stored[key := str(next(self.ids))] = file[1]
            files = [
                {"name": file[0], "size": len(file[1]), "url_private": f"{self.url}/files/{key}"}
            ]
            event |= {"subtype": "file_share", "files": files}
        self.said.append(event)
        for kind in ["message", *["app_mention"] * mention]:
            await self._envelope("events_api", {"event": event | {"type": kind}})

    async def repeat_and_edit(self):
        await self._envelope("events_api", {"event": (event := self.said[-1])})
        changed = {"subtype": "message_changed", "ts": f"{time.time():.6f}", "message": event}
        await self._envelope("events_api", {"event": event | changed})

    async def press(self, key):
        [ts] = [i for i, each in self.messages.items() if key in each.buttons]
        payload = {"user": {"id": "U7"}, "channel": {"id": "D1"}, "message": {"ts": ts}}
        await self._envelope("interactive", payload | {"actions": [{"value": key}]})

    async def _call(self, request):
        method, is_json = request.match_info["method"], request.content_type == "application/json"
        args = {**request.query, **(await request.json() if is_json else await request.post())}
        token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        self.methods.append(method)
        if method.startswith("chat.") and (wait := self.limited()):
            refusal = {"ok": False, "error": "ratelimited"}
            return web.json_response(refusal, status=429, headers={"Retry-After": str(wait)})
        try:
            if request.headers["Authorization"] != f"Bearer {token}":
                raise Refusal("invalid_auth")
            result = (
                self._write(method, args)
                if method.startswith("chat.")
                else self._read(method, args)
            )
        except Refusal as refusal:
            return web.json_response({"ok": False, "error": str(refusal)})
        if method == "chat.appendStream" and self.lose_next_append:
            self.lose_next_append = False
            return web.Response(status=504)
        return web.json_response({"ok": True, **result})

    def _read(self, method, args):
        match method:
            case "auth.test":
                return {"user_id": "UBOT", "team_id": "T1", "user": "bot", "team": "Team"}
            case "apps.connections.open":
                return {"url": f"ws{self.url[4:]}/ws"}
            case "users.info":
                return {"user": {"real_name": "Me"}}
            case "users.conversations":
                return {"channels": [{"id": "D1"}, {"id": "C1"}]}
            case "conversations.history" | "conversations.replies":
                place = (args["channel"], args.get("ts"))
                said = [m for m in self.said if (m["channel"], m.get("thread_ts")) == place]
                root = [{"ts": ROOT, "text": "the root", "user": "U8"}] * (args.get("ts") == ROOT)
                return {
                    "messages": root or [m for m in said[::-1] if m["ts"] > args.get("oldest", "")]
                }
            case "assistant.threads.setStatus":
                self.typing += 1
                return {}
            case "files.getUploadURLExternal":
                return {"upload_url": f"{self.url}/files/up", "file_id": "up"}
            case "files.completeUploadExternal":
                self.files.append((json.loads(args["files"])[0]["title"], self.stored["up"]))
                return {"files": [{"id": "up"}]}
        raise AssertionError(method)

    def _write(self, method, args):
        blocks, ts = args.get("blocks", []), args.get("ts")
        assert not ("markdown_text" in args and (blocks or "text" in args))
        text = args.get("markdown_text", "") + "".join(
            b["text"] for b in blocks if b["type"] == "markdown"
        )
        if ts and ts not in self.messages:
            raise Refusal("message_not_found")
        if method in ("chat.postMessage", "chat.startStream"):
            thread, room = args.get("thread_ts"), args["channel"]
            if method == "chat.startStream":
                if not self.has_streams:
                    raise Refusal("channel_type_not_supported")
                assert thread and args["recipient_user_id"] == "U7" and args["recipient_team_id"]
            place = "private" if room == "D1" else "thread" if thread == ROOT else "group"
            buttons = [e["value"] for b in blocks for e in b.get("elements", [])]
            self.messages[ts := f"{time.time():.6f}"] = Sent(place, text, buttons)
            self.messages[ts].thread = thread
            self.streaming |= {ts} if method == "chat.startStream" else set()
        elif method == "chat.delete":
            del self.messages[ts]
            return {}
        elif method == "chat.update":
            if ts in self.streaming:
                raise Refusal("streaming_state_conflict")
            self.messages[ts].text, self.messages[ts].buttons = text, []
        elif ts not in self.streaming:
            raise Refusal("message_not_in_streaming_state")
        else:
            self.messages[ts].text += text
            self.streaming -= {ts} if method == "chat.stopStream" else set()
        assert 0 < len(self.messages[ts].text) <= 12_000
        self.pinged += re.findall("<[!@#]", self.messages[ts].text + args.get("text", ""))
        return {"ts": ts}
