"""A strict Bot API. Requests and updates are checked with aiogram's models.

What it refuses, and in which words, follows the source of the Bot API server and of TDLib.
"""

import asyncio
import ipaddress
import re
import time
from contextlib import suppress
from email.utils import formatdate

from aiogram import methods, types
from aiohttp import web

from tests.support.platforms.base import Platform, Sent
from tests.support.waiting import until

TOKEN = "4242:" + "x" * 12
BOT = {"id": 4242, "is_bot": True, "first_name": "Bot", "username": "test_bot"}
PEOPLE = {"me": 7, "stranger": 8, "bot": 9}
PLACES = {(7, None): "private", (-100, None): "group", (-100, 5): "thread"}
SUPERGROUP = -1000000000200
WRITES = ("sendMessage", "editMessageText", "sendMessageDraft")


def refuse(code, description, **parameters):
    body = {"ok": False, "error_code": code, "description": description, "parameters": parameters}
    return web.json_response(body, status=code)


def fault_of_link(url):
    """Why TDLib refuses it, if it does. With no `://`, what stands first is taken for a host."""
    scheme, rest = re.fullmatch(r"(?s)(?:([^:/?#@\[\]]*)://)?(.*)", url).groups()
    if (scheme or "http").lower() not in ("http", "https"):
        return "Unsupported URL protocol"
    user, _, host = re.split("[/?#]", rest)[0].rpartition("@")
    if ":" in host.rpartition("]")[2]:
        host, _, port = host.rpartition(":")
        if not (re.fullmatch("[0-9]+", port) and 0 < int(port) < 65536):
            return "Wrong port number specified in the URL"
    if host.startswith("[") and host.endswith("]"):
        with suppress(ValueError):
            return "Wrong IPv6 URL host" if ipaddress.IPv6Address(host[1:-1]).scope_id else None
        return "Wrong IPv6 address specified in the URL"
    others = re.sub(r"%[0-9a-fA-F]{2}|[^\0-\x7f]", "", f"{host} {user.replace(':', '')}")
    if re.sub(r"[\w.!$,~*'();&+=-]", "", others) != " ":
        return "Disallowed character in URL host"
    return "Wrong HTTP URL" if "." not in host or host == "." else None


def fault_of_text(name, call):
    """Why a message, an edit or a draft is refused, if it is."""
    if not call.text.strip() and name != "sendMessageDraft":
        return "message text is empty"
    if len(call.text) > 4096:
        return "MESSAGE_TOO_LONG" if name == "editMessageText" else "message is too long"
    for url in (each.url for each in call.entities or [] if each.type == "text_link"):
        if fault := fault_of_link(url):
            return f"entity URL '{url}' is invalid: {fault}"
    if not all(0 < len(each.encode()) <= 64 for each in buttons_of(call)):
        return "BUTTON_DATA_INVALID"
    return None


def buttons_of(call):
    keyboard = getattr(call, "reply_markup", None)
    rows = keyboard.inline_keyboard if keyboard else []
    return [button.callback_data for row in rows for button in row]


def user(name):
    return {"id": PEOPLE[name], "is_bot": name == "bot", "first_name": name.title()}


class Telegram(Platform):
    stranger_id = "8"

    def __init__(self):
        super().__init__()
        self.token = TOKEN
        self.updates, self.previews, self.stored, self.menu = [], [], {}, []
        self.has_previews, self.conflict = True, False
        self.places, self.members, self.clock_behind_secs = dict(PLACES), 5, 0
        self.entities, self.notified, self.calls = [], [], []
        self.floods = {}
        """By method: the wait that its next call is told."""
        self.poll_secs = 0
        """How long a poll takes at the least."""
        self._old_group = None
        self._news = asyncio.Event()

    @property
    def config(self):
        return {"type": "telegram", "token_env": "BOT_TOKEN", "api_url": self.url, "allow_from": 7}

    env = (("BOT_TOKEN", TOKEN),)

    def route(self, router):
        router.add_post("/bot{token}/{method}", self._call)
        router.add_get(f"/file/bot{TOKEN}/{{id}}", self._file)

    async def _file(self, request):
        return web.Response(body=self.stored[request.match_info["id"]])

    def push(self, **update):
        update = {"update_id": next(self.ids), **update}
        assert not types.Update.model_validate(update).model_extra
        self.updates.append(update)
        self._news.set()

    def now(self):
        return time.time() - self.clock_behind_secs

    def message(self, place="private", sender="me", **fields):
        return self._message(place, user(sender), next(self.ids)) | fields

    def post(self, place="private", sender="me", **fields):
        self.push(message=(message := self.message(place, sender, **fields)))
        return message

    def edit(self, message, **fields):
        self.push(edited_message=message | {"edit_date": int(self.now())} | fields)

    def file(self, data=b"", **fields):
        self.stored[key := str(next(self.ids))] = data
        return {"file_id": key, "file_unique_id": key, "file_size": len(data), **fields}

    def upgrade_group(self, announced=True):
        """It gets a new id, and its messages' ids begin again."""
        last = self.message("group", migrate_to_chat_id=SUPERGROUP)
        self._old_group = -100
        self.places = {
            (SUPERGROUP if chat == -100 else chat, topic): place
            for (chat, topic), place in self.places.items()
        }
        if announced:
            self.push(message=last)
            self.post("group", message_id=1, migrate_from_chat_id=-100)

    def _message(self, place, sender, message_id):
        chat, topic = next(key for key, name in self.places.items() if name == place)
        message = {"message_id": message_id, "date": int(self.now()), "from": sender}
        message["chat"] = {"id": chat, "type": "private" if chat > 0 else "supergroup"}
        return message | ({"message_thread_id": topic, "is_topic_message": True} if topic else {})

    async def say(
        self, text, place="private", sender="me", mention=False, reply_to=None, file=None
    ):
        message = self.message(place, sender)
        message["caption" if file else "text"] = "@test_bot " * mention + text
        if reply_to:
            parent = self._message(place, BOT, reply_to) | {"text": self.messages[reply_to].text}
            message["reply_to_message"] = parent
        if file:
            message["document"] = self.file(file[1], file_name=file[0])
        self.push(message=message)
        self.last = message

    async def repeat_and_edit(self):
        self.push(message=self.last)
        await until(lambda: not self.updates)
        self.edit(self.last, text="edited")

    async def press(self, key):
        [(message_id, sent)] = [
            (i, each) for i, each in self.messages.items() if key in each.buttons
        ]
        query = {"id": "q", "from": user("me"), "chat_instance": "c", "data": key}
        self.push(callback_query=query | {"message": self._message(sent.place, BOT, message_id)})

    async def reads(self, place="private"):
        return await super().reads(place) + self.previews[-1:] * (place == "private")

    async def disconnect(self):
        for transport in self.sockets:
            transport.abort()

    async def _call(self, request):
        response = await self._answer(request)
        response.headers["Date"] = formatdate(self.now(), usegmt=True)
        return response

    async def _answer(self, request):
        if request.match_info["token"] != self.token:
            return refuse(401, "Unauthorized")
        if (name := request.match_info["method"]) == "sendDocument":
            form = await request.post()
            if int(form["chat_id"]) == self._old_group:
                return self._upgraded()
            document = form["document"]
            if not (data := document.file.read()):
                return refuse(400, "Bad Request: file must be non-empty")
            self.files.append((document.filename, data))
            return web.json_response({"ok": True, "result": {}})
        call = getattr(methods, name[0].upper() + name[1:]).model_validate(await request.json())
        assert not call.model_extra
        self.calls.append(name)
        if wait := self.floods.pop(name, 0):
            return refuse(429, "Too Many Requests", retry_after=wait)
        if self._old_group and getattr(call, "chat_id", None) == self._old_group:
            return self._upgraded()
        if name in WRITES:
            if wait := self.limited():
                return refuse(429, "Too Many Requests", retry_after=wait)
            if fault := fault_of_text(name, call):
                return refuse(400, f"Bad Request: {fault}")
            self._check(call)
        self.sockets = [request.transport] if name == "getUpdates" else self.sockets
        result = await self._do(name, call)
        return (
            result
            if isinstance(result, web.Response)
            else web.json_response({"ok": True, "result": result})
        )

    def _upgraded(self):
        description = "Bad Request: group chat was upgraded to a supergroup chat"
        return refuse(400, description, migrate_to_chat_id=SUPERGROUP)

    def _check(self, call):
        self.entities = [(each.type, each.extract_from(call.text)) for each in call.entities or []]
        units = call.text.encode("utf-16-le")
        assert len(units) <= 2 * 4096 and len(call.entities or []) <= 100
        for entity in call.entities or []:
            assert 2 * (entity.offset + entity.length) <= len(units) and entity.extract_from(
                call.text
            )
            if entity.type in ("code", "pre"):
                start, size = 2 * entity.offset, 2 * entity.length
                units = units[:start] + b"\0" * size + units[start + size :]
        self.pinged += re.findall(r"@\w{5,}", units.decode("utf-16-le"))

    async def _do(self, name, call):
        match name:
            case "getMe":
                return BOT
            case "setMyCommands":
                assert len(call.commands) <= 100
                for each in call.commands:
                    assert re.fullmatch("[a-z0-9_]{1,32}", each.command)
                    assert 0 < len(each.description) <= 256
                self.menu = [each.command for each in call.commands]
            case "getChatMemberCount":
                return self.members
            case "getFile":
                if call.file_id not in self.stored:
                    return refuse(400, "Bad Request: invalid file_id")
                if len(self.stored[call.file_id]) > 20 << 20:
                    return refuse(400, "Bad Request: file is too big")
                return {"file_id": call.file_id, "file_unique_id": "u", "file_path": call.file_id}
            case "sendChatAction":
                self.typing += 1
            case "getUpdates":
                await asyncio.sleep(self.poll_secs)
                if self.conflict:
                    return refuse(409, "Conflict: terminated by other getUpdates request")
                self.updates = [u for u in self.updates if u["update_id"] >= (call.offset or 0)]
                self._news.clear()
                if not self.updates:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._news.wait(), call.timeout)
                assert call.allowed_updates  # Or those of an earlier program would still hold.
                kinds = set(call.allowed_updates)
                self.updates = [u for u in self.updates if u.keys() & kinds]
                return self.updates[:100]
            case "sendMessageDraft":
                if not self.has_previews:
                    return refuse(404, "Not Found")
                assert call.chat_id > 0 and call.draft_id and call.can_stop
                self.previews.append(call.text or "Thinking…")
            case "sendMessage":
                if not call.disable_notification:
                    assert call.link_preview_options.is_disabled
                    self.notified.append(call.text)
                place, message_id = (
                    self.places[call.chat_id, call.message_thread_id],
                    next(self.ids),
                )
                self.messages[message_id] = Sent(place, call.text, buttons_of(call))
                self.previews = []
                return self._message(place, BOT, message_id)
            case "editMessageText":
                if call.message_id not in self.messages:
                    return refuse(400, "Bad Request: message to edit not found")
                if self.messages[call.message_id].text == call.text:
                    return refuse(400, "Bad Request: message is not modified")
                self.change(call.message_id, call.text)
            case "deleteMessage":
                if call.message_id not in self.messages:
                    return refuse(400, "Bad Request: message to delete not found")
                await self.delete(call.message_id)
        return True
