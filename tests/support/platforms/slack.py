"""A strict Slack: the Web API and Socket Mode, for an app made from the manual's manifest."""

import copy
import html
import json
import re
import time
from email.utils import formatdate
from pathlib import Path

from aiohttp import web
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from tests.support.platforms.base import Platform, Sent

BOT_TOKEN, APP_TOKEN = "xoxb-" + "made-up", "xapp-1-A1-" + "made-up"
IDS = {"me": "U7", "stranger": "U8", "bot": "U9"}
ROOT = "1700000000.000001"

MANUAL = (Path(__file__).parents[3] / "docs/channels/slack.md").read_text()
MANIFEST = YAML(typ="safe").load(re.search(r"(?s)\n( +display_information:.*?)```", MANUAL)[1])
EVENTS = MANIFEST["settings"]["event_subscriptions"]["bot_events"]
KINDS = {"D": "im", "C": "channels", "G": "groups"}
SCOPES = {
    "chat.": ["chat:write"],
    "agents.": ["chat:write"],
    "assistant.": ["chat:write"],
    "users.info": ["users:read"],
    "users.conversations": ["channels:read", "groups:read", "im:read", "mpim:read"],
    "files.info": ["files:read"],
    "files.getUploadURLExternal": ["files:write"],
    "files.completeUploadExternal": ["files:write"],
}

MARKDOWN = MarkdownIt().enable("table")
MENTION = re.compile(r"<(?:[@#]\w|!(?:channel|everyone|group|here|subteam))", re.IGNORECASE)


def count_blocks(markdown):
    """A heading, a rule and a table each become a block, and so does each run of the rest."""
    outermost = [t.type for t in MARKDOWN.parse(markdown) if t.level == 0 and t.nesting >= 0]
    kinds = "".join("B" if t in ("heading_open", "hr", "table_open") else "t" for t in outermost)
    return len(re.findall("B|t+", kinds))


def literal_text(blocks):
    sections = [each for b in blocks if b["type"] == "rich_text" for each in b["elements"]]
    return "".join(element["text"] for each in sections for element in each["elements"])


def rich_text(*elements):
    """The `blocks` of a message that a person typed. A string stands for unstyled text."""
    parts = [{"type": "text", "text": e} if isinstance(e, str) else e for e in elements]
    return [{"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": parts}]}]


def scopes_for(method, args):
    if method.startswith("conversations."):
        return [f"{KINDS[args['channel'][0]]}:history"]
    return [scope for name, scopes in SCOPES.items() if method.startswith(name) for scope in scopes]


class Refusal(Exception):
    pass


class Slack(Platform):
    stranger_id = "U8"
    env = (("BOT_TOKEN", BOT_TOKEN), ("APP_TOKEN", APP_TOKEN))

    def __init__(self):
        super().__init__()
        self.said, self.stored, self.unacknowledged = [], {}, set()
        self.streaming, self.has_streams, self.lose_next_append = set(), True, False
        self.methods, self.statuses, self.is_agent = [], [], False
        self.refusals = {}  # By method, the errors that its next calls get, with HTTP 200.
        self.clock_behind_secs = 0
        self.hidden_files = {}  # What only `files.info` tells.
        self.page_size = 1000
        self.scopes = set(MANIFEST["oauth_config"]["scopes"]["bot"])
        self.missed = []  # The events that found no socket.
        self.before_answering = {}  # By method, what happens between its next read and its answer.
        self.root = {"ts": ROOT, "thread_ts": ROOT, "text": "the root", "user": "U8"}

    def now(self):
        return f"{time.time() - self.clock_behind_secs:.6f}"

    @property
    def config(self):
        keys = {"token_env": "BOT_TOKEN", "app_token_env": "APP_TOKEN"}
        return {"type": "slack", **keys, "api_url": f"{self.url}/api", "allow_from": "u7"}

    def route(self, router):
        router.add_get("/ws", self._socket)
        router.add_get("/", self._sign_in)
        router.add_route("*", "/files/{id}", self._file)
        router.add_route("*", "/api/{method}", self._call)

    async def _sign_in(self, request):
        return web.Response(text="<!DOCTYPE html>Sign in", content_type="text/html")

    async def _file(self, request):
        if request.method == "POST":
            self.stored[request.match_info["id"]] = await request.read()
            return web.Response(text="OK")
        assert request.headers["Authorization"] == f"Bearer {BOT_TOKEN}"
        if "files:read" not in self.scopes:
            raise web.HTTPFound(f"/?redir={request.path}")
        data = self.stored[request.match_info["id"]]
        return web.Response(body=data, content_type="text/html" if data[:1] == b"<" else None)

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

    async def _envelope(self, kind, payload, retry_attempt=0):
        for socket in self.sockets:
            self.unacknowledged.add(envelope := str(next(self.ids)))
            frame = {"type": kind, "envelope_id": envelope, "payload": payload}
            await socket.send_json(frame | {"retry_attempt": retry_attempt})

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
            "ts": self.now(),
            "blocks": rich_text(*[{"type": "user", "user_id": "UBOT"}, " "] * mention, text),
        }
        event |= {"bot_id": "B9"} if sender == "bot" else {}
        event |= {"thread_ts": ROOT} if place == "thread" else {}
        if reply_to:
            event["thread_ts"] = self.messages[reply_to].thread
            shared = {"is_share": True, "is_msg_unfurl": True, "author_id": "UBOT", "ts": reply_to}
            shared |= {"channel_id": event["channel"], "text": self.messages[reply_to].text}
            event["attachments"] = [shared]
        if file:
            event |= {"subtype": "file_share", "files": [self.file(*file)]}
        return await self.post(**event)

    def file(self, name, data, **fields):
        self.stored[key := f"F{next(self.ids)}"] = data
        stored = {"id": key, "name": name, "size": len(data), "mode": "hosted"}
        return stored | {"url_private": f"{self.url}/files/{key}"} | fields

    async def post(self, **fields):
        """A message in Slack's own terms, by default from the admitted user in private."""
        event = {"type": "message", "channel": "D1", "user": "U7", "text": "", "ts": self.now()}
        self.said.append(event := event | fields)
        await self.emit(event)
        if "<@UBOT>" in event["text"] and event["channel"] != "D1":
            await self.emit(event | {"type": "app_mention"})
        return event

    async def emit(self, event, retry_attempt=0):
        kind = event["type"]
        name = f"message.{KINDS[event['channel'][0]]}" if kind == "message" else kind
        assert name in EVENTS or self.is_agent, f"the manifest does not subscribe to {name}"
        if not self.sockets:
            self.missed.append(copy.deepcopy(event))
        await self._envelope("events_api", {"event": event}, retry_attempt)

    async def edit(self, event, text):
        stamp = {"user": event["user"], "ts": self.now()}
        await self.alter(event, text=html.escape(text, False), blocks=rich_text(text), edited=stamp)

    async def alter(self, event, **fields):
        """Slack reports an edit, an unfurl and a new reply alike."""
        before = dict(event)
        event.update(fields)
        await self._report(event, "message_changed", message=event, previous_message=before)

    async def remove(self, event):
        """A message that has replies leaves a tombstone."""
        if any(each.get("thread_ts") == event["ts"] for each in self._history()):
            gone = {"text": "This message was deleted.", "user": "USLACKBOT", "blocks": []}
            await self.alter(event, subtype="tombstone", hidden=True, **gone)
            return
        self.said.remove(event)
        await self._report(event, "message_deleted", deleted_ts=event["ts"], previous_message=event)

    async def _report(self, event, subtype, **fields):
        report = {"type": "message", "subtype": subtype, "hidden": True, "ts": self.now()}
        await self.emit(report | {"channel": event["channel"], **fields})

    async def repeat_and_edit(self):
        await self.emit(event := self.said[-1])
        await self.edit(event, "edited")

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
            if needed := set(scopes_for(method, args)) - self.scopes:
                refusal = {"ok": False, "error": "missing_scope", "needed": ",".join(needed)}
                return web.json_response(refusal)
            if self.refusals.get(method):
                raise Refusal(self.refusals[method].pop(0))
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
        date = formatdate(float(self.now()), usegmt=True)
        response = web.json_response({"ok": True, **result}, headers={"Date": date})
        if meanwhile := self.before_answering.pop(method, None):
            await meanwhile()
        return response

    def _read(self, method, args):
        match method:
            case "auth.test":
                return {"user_id": "UBOT", "team_id": "T1", "user": "bot", "team": "Team"}
            case "apps.connections.open":
                return {"url": f"ws{self.url[4:]}/ws"}
            case "users.info":
                return {"user": {"real_name": "Me" if args["user"] == "U7" else "Other"}}
            case "users.conversations":
                return {"channels": [{"id": "D1"}, {"id": "C1"}]}
            case "conversations.history":
                said = [m for m in self._history() if m.get("thread_ts", m["ts"]) == m["ts"]]
                return self._page([], said[::-1], args)
            case "conversations.replies":
                roots = [m for m in (self.root, *self._history()) if m["ts"] == args["ts"]]
                if not roots:
                    raise Refusal("thread_not_found")
                said = [m for m in self._history() if m.get("thread_ts") == args["ts"] != m["ts"]]
                return self._page(roots, said, args)
            case "files.info":
                if args["file"] not in self.hidden_files:
                    raise Refusal("access_denied")
                return {"file": self.hidden_files[args["file"]]}
            case "agents.sessions.setStatus" | "assistant.threads.setStatus":
                if method.startswith("agents"):
                    if not self.is_agent:
                        raise Refusal("not_authorized")
                    assert args["status"] in ("active", "processing", "suspended", "closed")
                assert args["channel_id"] and args["thread_ts"]
                self.statuses.append(args["status"])
                self.typing += 1
                return {}
            case "files.getUploadURLExternal":
                return {"upload_url": f"{self.url}/files/up", "file_id": "up"}
            case "files.completeUploadExternal":
                self.files.append((json.loads(args["files"])[0]["title"], self.stored["up"]))
                return {"files": [{"id": "up"}]}
        raise AssertionError(method)

    def _history(self):
        """What people and the bot have written, the oldest first."""
        own = []
        for ts, sent in self.messages.items():
            message = {"type": "message", "channel": sent.room, "user": "UBOT", "bot_id": "B1"}
            message |= {"ts": ts, "text": sent.text}
            own.append(message | ({"thread_ts": sent.thread} if sent.thread else {}))
        return sorted([*self.said, *own], key=lambda message: message["ts"])

    def _page(self, root, said, args):
        """A thread's root heads each page, whatever the range."""
        assert 0 < int(args["limit"]) <= 1000
        oldest, latest = args.get("oldest", ""), args.get("latest", "9")
        if not all(re.fullmatch(r"(\d+(\.\d{1,6})?)?", end) for end in (oldest, latest)):
            raise Refusal("invalid_ts_latest")
        ends = (oldest, latest) if args.get("inclusive") in ("1", "true") else ()
        said = [m for m in said if oldest < m["ts"] < latest or m["ts"] in ends]
        said = [m for m in said if m["channel"] == args["channel"]]
        start = int(args.get("cursor", 0))
        end = start + min(int(args["limit"]), self.page_size)
        cursor = str(end) if end < len(said) else ""
        return {"messages": root + said[start:end], "response_metadata": {"next_cursor": cursor}}

    def _write(self, method, args):
        blocks, ts = args.get("blocks", []), args.get("ts")
        assert not ("markdown_text" in args and (blocks or "text" in args))
        markdown = args.get("markdown_text", "") + "".join(
            b["text"] for b in blocks if b["type"] == "markdown"
        )
        text = markdown + literal_text(blocks)
        if len(markdown) > 12_000 or len(args.get("text", "").encode()) > 4000:
            raise Refusal("msg_too_long")
        if ts and ts not in self.messages:
            raise Refusal("message_not_found")
        appends = method in ("chat.appendStream", "chat.stopStream")
        whole = self.messages[ts].text + markdown if appends else markdown
        if count_blocks(whole) + sum(b["type"] != "markdown" for b in blocks) > 50:
            raise Refusal("msg_blocks_too_many")
        if method in ("chat.postMessage", "chat.startStream"):
            thread, room = args.get("thread_ts"), args["channel"]
            if method == "chat.startStream":
                if not self.has_streams:
                    raise Refusal("channel_type_not_supported")
                assert thread and args["recipient_user_id"] == "U7" and args["recipient_team_id"]
            place = "private" if room == "D1" else "thread" if thread == ROOT else "group"
            buttons = [e["value"] for b in blocks if b["type"] == "actions" for e in b["elements"]]
            self.messages[ts := self.now()] = Sent(place, text, buttons)
            self.messages[ts].room, self.messages[ts].thread = room, thread
            self.streaming |= {ts} if method == "chat.startStream" else set()
        elif method == "chat.delete":
            del self.messages[ts]
            return {}
        elif method == "chat.update":
            if ts in self.streaming:
                raise Refusal("streaming_state_conflict")
            if not text:  # Markdown is kept as rich text, which nothing else may replace.
                raise Refusal("block_mismatch")
            self.messages[ts].text, self.messages[ts].buttons = text, []
        elif ts not in self.streaming:
            raise Refusal("message_not_in_streaming_state")
        else:
            self.messages[ts].text += text
            self.streaming -= {ts} if method == "chat.stopStream" else set()
        assert 0 < len(self.messages[ts].text) <= 12_000
        self.pinged += MENTION.findall(whole + args.get("text", ""))
        return {"ts": ts}
