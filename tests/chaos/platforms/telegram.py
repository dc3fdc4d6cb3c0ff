"""The strict fake of the Bot API, with faults, and a private chat for each room."""

import json
from contextlib import asynccontextmanager

from aiohttp import web

from tests.chaos.platforms.base import Platform
from tests.chaos.room import Room
from tests.support.platforms import telegram as fake


class Telegram(Platform):
    @asynccontextmanager
    async def running(self):
        self._api = api = _FaultyApi(self)
        self.violations = api.violations
        api.token = f"{5000 + self.number}:{'x' * 12}"
        api.places = {}
        for number, tasks in enumerate(self.lane.rooms, 1000 * (self.number + 1)):
            api.places[number, None] = room_id = str(number)
            self.rooms[room_id] = Room(room_id, self.lane, tasks)
        async with api.running():
            self.env = {(variable := f"TOKEN{self.number}"): api.token}
            self.config = api.config | {"token_env": variable}
            self.config["native_drafts"] = self.lane.platform == "telegram previews"
            yield

    async def say(self, room, text):
        return str(self._api.post(room.id, text=text)["message_id"])

    async def press(self, room, message_id, key):
        prompt = self._api.message(room.id, message_id=int(message_id)) | {"from": fake.BOT}
        query = {"id": "q", "from": fake.user("me"), "chat_instance": "c", "data": key}
        self._api.push(callback_query=query | {"message": prompt})

    def will_not_repeat(self, task):
        kept = [each["message"]["message_id"] for each in self._api.updates if "message" in each]
        return bool(task.id) and int(task.id) not in kept


class _FaultyApi(fake.Telegram):
    """Also copies each write that it takes to the lane's rooms."""

    def __init__(self, platform):
        super().__init__()
        self._rooms, self._weather, self._leaks = platform.rooms, platform.weather, platform.leaks

    async def _answer(self, request):
        is_upload = request.match_info["method"] == "sendDocument"
        fields = await (request.post() if is_upload else request.json())
        if is_upload:
            contents = fields["document"].file.read().decode()
            fields["document"].file.seek(0)
            self._leaks.search(contents)
            if "refused" in contents:
                return fake.refuse(self._weather.status_of_a_bad_upload(), "no")
        elif "text" in fields:
            self._leaks.search(json.dumps(fields, ensure_ascii=False))

        fault = self._weather.fault_of_a_call("telegram")
        if fault == "503s":
            return web.Response(status=503, text="down")
        if fault == "429s":
            return fake.refuse(429, "Too Many Requests", retry_after=1)
        response = await super()._answer(request)
        new_message = None
        if response.status == 200:
            new_message = self._copy(request.match_info["method"], fields, response)
        if fault == "lost responses" and request.transport:
            request.transport.abort()
            if new_message:
                new_message.is_unconfirmed = True
        return response

    def _copy(self, method, fields, response):
        """Returns the message, if the call has made one."""
        room = self._rooms.get(str(fields.get("chat_id")))
        match method:
            case "sendMessage":
                message_id = str(json.loads(response.text)["result"]["message_id"])
                room.show(message_id, fields["text"])
                return room.messages[message_id]
            case "sendDocument":
                room.show(message_id := str(next(self.ids)), "", file=fields["document"].filename)
                return room.messages[message_id]
            case "editMessageText":
                room.show(str(fields["message_id"]), fields["text"])
            case "deleteMessage":
                room.remove(str(fields["message_id"]))
        return None
