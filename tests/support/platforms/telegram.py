"""A strict Bot API. Requests and updates are checked with aiogram's models."""

import asyncio
import re
import time
from contextlib import suppress

from aiogram import methods, types
from aiohttp import web

from tests.support.platforms.base import Platform, Sent

TOKEN = "4242:" + "x" * 12
BOT = {"id": 4242, "is_bot": True, "first_name": "Bot", "username": "test_bot"}
PEOPLE = {"me": 7, "stranger": 8, "bot": 9}
PLACES = {(7, None): "private", (-100, None): "group", (-100, 5): "thread"}


def refuse(code, description, **parameters):
    body = {"ok": False, "error_code": code, "description": description, "parameters": parameters}
    return web.json_response(body, status=code)


class Telegram(Platform):
    stranger_id = "8"

    def __init__(self):
        super().__init__()
        self.updates, self.previews, self.stored, self.menu = [], [], {}, []
        self.has_previews, self.conflict = True, False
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
        self.updates.append(update := {"update_id": next(self.ids), **update})
        assert not types.Update.model_validate(update).model_extra
        self._news.set()

    def _message(self, place, sender, message_id):
        chat, topic = next(key for key, name in PLACES.items() if name == place)
        message = {"message_id": message_id, "date": int(time.time()), "from": sender}
        message["chat"] = {"id": chat, "type": "private" if chat > 0 else "supergroup"}
        return message | ({"message_thread_id": topic, "is_topic_message": True} if topic else {})

    async def say(
        self, text, place="private", sender="me", mention=False, reply_to=None, file=None
    ):
        user = {"id": PEOPLE[sender], "is_bot": sender == "bot", "first_name": sender.title()}
        message = self._message(place, user, next(self.ids))
        message["caption" if file else "text"] = "@test_bot " * mention + text
        if reply_to:
            parent = self._message(place, BOT, reply_to) | {"text": self.messages[reply_to].text}
            message["reply_to_message"] = parent
        if file:
            self.stored[key := str(next(self.ids))] = file[1]
            message["document"] = {"file_id": key, "file_unique_id": key, "file_name": file[0]}
        self.push(message=message)
        self.last = message

    async def repeat_and_edit(self):
        self.push(message=self.last)
        self.push(edited_message=self.last | {"text": "edited"})

    async def press(self, key):
        [(message_id, sent)] = [
            (i, each) for i, each in self.messages.items() if key in each.buttons
        ]
        user = {"id": 7, "is_bot": False, "first_name": "Me"}
        query = {"id": "q", "from": user, "chat_instance": "c", "data": key}
        self.push(callback_query=query | {"message": self._message(sent.place, BOT, message_id)})

    async def reads(self, place="private"):
        return await super().reads(place) + self.previews[-1:] * (place == "private")

    async def disconnect(self):
        for transport in self.sockets:
            transport.abort()

    async def _call(self, request):
        if request.match_info["token"] != TOKEN:
            return refuse(401, "Unauthorized")
        if (name := request.match_info["method"]) == "sendDocument":
            document = (await request.post())["document"]
            self.files.append((document.filename, document.file.read()))
            return web.json_response({"ok": True, "result": {}})
        call = getattr(methods, name[0].upper() + name[1:]).model_validate(await request.json())
        assert not call.model_extra
        if name in ("sendMessage", "editMessageText", "sendMessageDraft"):
            if wait := self.limited():
                return refuse(429, "Too Many Requests", retry_after=wait)
            self._check(call)
        self.sockets = [request.transport] if name == "getUpdates" else self.sockets
        result = await self._do(name, call)
        return (
            result
            if isinstance(result, web.Response)
            else web.json_response({"ok": True, "result": result})
        )

    def _check(self, call):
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
                self.menu = [each.command for each in call.commands]
            case "getChatMemberCount":
                return 5
            case "getFile":
                return {"file_id": call.file_id, "file_unique_id": "u", "file_path": call.file_id}
            case "sendChatAction":
                self.typing += 1
            case "getUpdates":
                if self.conflict:
                    return refuse(409, "Conflict: terminated by other getUpdates request")
                self.updates = [u for u in self.updates if u["update_id"] >= (call.offset or 0)]
                self._news.clear()
                if not self.updates:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._news.wait(), call.timeout)
                return self.updates
            case "sendMessageDraft":
                if not self.has_previews:
                    return refuse(404, "Not Found")
                assert call.chat_id > 0 and call.draft_id and call.can_stop
                self.previews.append(call.text)
            case "sendMessage":
                assert call.text.strip() and call.link_preview_options.is_disabled
                rows = call.reply_markup.inline_keyboard if call.reply_markup else []
                place = PLACES[call.chat_id, call.message_thread_id]
                buttons = [button.callback_data for row in rows for button in row]
                self.messages[message_id := next(self.ids)] = Sent(place, call.text, buttons)
                self.previews = []
                return self._message(place, BOT, message_id)
            case "editMessageText":
                if call.message_id not in self.messages:
                    return refuse(400, "Bad Request: message to edit not found")
                if self.messages[call.message_id].text == call.text:
                    return refuse(400, "Bad Request: message is not modified")
                self.change(call.message_id, call.text)
            case "deleteMessage":
                await self.delete(call.message_id)
        return True
