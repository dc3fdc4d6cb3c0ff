"""A thin client of the Bot API. The token is part of each address, so none is ever shown."""

import hashlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import quote

import aiohttp

from cauce.channels.http import (
    CALL_SECS,
    FILE_SECS,
    clock_ahead_secs,
    despite_rate_limits,
    reaching,
    read_file,
)
from cauce.channels.telegram.settings import TelegramSettings
from cauce.channels.telegram.upgrades import Upgrades
from cauce.core import wire
from cauce.core.channel import ClearedFile
from cauce.core.environment import Environment, secret
from cauce.core.errors import ChannelError, MarkupRefused, MessageGone, RateLimited, Unreachable
from cauce.core.wire import Json
from cauce.network import Connections

_GONE = (
    "message to edit not found",
    "message to delete not found",
    "can't be edited",
    "id_invalid",
)
_MARKUP = ("entit", "too long", "too_long", "wrong http url", "url_invalid")


class Refused(ChannelError):
    """Telegram refused a call, for a reason that has no error of its own."""

    def __init__(self, status: int, description: str) -> None:
        self.status = status
        remedy = " Unblock the bot, or let it write in that chat." if status == 403 else ""
        super().__init__(f"Telegram refused: {description}.{remedy}")


class _Upgraded(Refused):
    """The group has become a supergroup, with another id."""

    def __init__(self, description: str, chat_id: int) -> None:
        super().__init__(400, description)
        self.chat_id = chat_id


class Api:
    """One bot's calls to the Bot API. The `Telegram` channel owns it, and closes it."""

    def __init__(self, settings: TelegramSettings, environ: Environment) -> None:
        self._settings = settings
        self.clock_ahead_secs = 0.0
        token = secret(environ, settings.token_env, "token_env")
        self._path = f"bot{quote(token, ':')}"
        self._connections = Connections(settings.api_url, environ)
        self.close = self._connections.close
        self.upgrades = Upgrades()
        self.bot_id = _bot_id(token)

    async def call(self, method: str, seconds: float = CALL_SECS, **params: Any) -> Any:
        return await self._post(method, seconds, None, json=_given(params))

    async def call_in(self, room: str, method: str, **params: Any) -> Any:
        """A call about one chat."""

        async def post(chat_id: int) -> Any:
            body = _given(params) | {"chat_id": chat_id}
            return await self._post(method, CALL_SECS, room, json=body)

        return await self._following_an_upgrade(room, post)

    async def send_document(self, room: str, file: ClearedFile, **params: Any) -> None:
        async def post(chat_id: int) -> None:
            fields = _given(params) | {"chat_id": chat_id}
            form = aiohttp.FormData({k: str(v) for k, v in fields.items()}, quote_fields=False)
            form.add_field("document", file.data, filename=file.name, content_type=file.media_type)
            await self._post("sendDocument", FILE_SECS, room, data=form)

        await self._following_an_upgrade(room, post)

    async def download(self, file_id: str) -> bytes:
        # A file belongs to no chat, so a wait that delivery knew of would hold them all.
        found = await despite_rate_limits(partial(self.call, "getFile", file_id=file_id))
        path = quote(wire.text(found, "file_path"))
        async with reaching("Telegram", FILE_SECS):
            url = f"{self._settings.api_url}/file/{self._path}/{path}"
            return await read_file(await self._connections.session.get(url))

    async def _following_an_upgrade(self, room: str, post: Callable[[int], Awaitable[Any]]) -> Any:
        try:
            return await post(self.upgrades.chat_id(room))
        except _Upgraded as refusal:
            await self.upgrades.note(int(room), refusal.chat_id)
            return await post(refusal.chat_id)

    async def _post(self, method: str, seconds: float, room: str | None, **body: Any) -> Any:
        url = f"{self._settings.api_url}/{self._path}/{method}"
        async with (
            reaching("Telegram", seconds),
            self._connections.session.post(url, **body) as response,
        ):
            answer = wire.decode(await response.read()) or {}
        if answer.get("ok"):
            self.clock_ahead_secs = clock_ahead_secs(response.headers.get("Date"))
            return answer.get("result")
        status = wire.number(answer, "error_code") or response.status
        if "message is not modified" in wire.text(answer, "description"):
            return True
        raise self._failure(method, status, answer, room)

    def _failure(self, method: str, status: int, answer: Json, room: str | None) -> ChannelError:
        said = wire.text(answer, "description") or f"HTTP {status}"
        parameters = wire.table(answer, "parameters")
        if status == 429:
            # Telegram does not say whose limit it is. If it is the bot's, each chat is told so.
            return RateLimited(wire.number(parameters, "retry_after") or 5, room)
        if chat_id := wire.number(parameters, "migrate_to_chat_id"):
            return _Upgraded(said, chat_id)
        if status >= 500 or status == 200:
            return Unreachable(f"Telegram failed with HTTP {status}")
        if status == 401 or (status == 404 and method == "getMe"):
            variable = self._settings.token_env
            return ChannelError(
                f"Telegram refused the token. Put the one from @BotFather in {variable}."
            )
        if status == 409:
            return ChannelError(
                "another program is reading this bot's messages (409 Conflict). Stop it, or remove "
                "the bot's webhook with `deleteWebhook`, or give cauce a bot of its own."
            )
        if any(words in said.lower() for words in _GONE):
            return MessageGone(said)
        if any(words in said.lower() for words in _MARKUP):
            return MarkupRefused(said)
        return Refused(status, said)


def _bot_id(token: str) -> str:
    """A token begins with it. For one of another form, a digest stands in."""
    bot, _, rest = token.partition(":")
    if rest and bot.isdigit():
        return bot
    return hashlib.sha256(token.encode()).hexdigest()[:8]


def _given(params: Json) -> Json:
    return {key: value for key, value in params.items() if value is not None}
