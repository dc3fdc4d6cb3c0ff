"""A thin client of the Bot API. The token is part of each address, so none is ever shown."""

import hashlib
from typing import Any
from urllib.parse import quote

import aiohttp

from cauce.channels.http import CALL_SECS, FILE_SECS, reaching, read_file
from cauce.channels.telegram.settings import TelegramSettings
from cauce.core import wire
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


class Api:
    """One bot's calls to the Bot API. The `Telegram` channel owns it, and closes it."""

    def __init__(self, settings: TelegramSettings, environ: Environment) -> None:
        self._settings = settings
        token = secret(environ, settings.token_env, "token_env")
        self._path = f"bot{quote(token, ':')}"
        self._connections = Connections(settings.api_url, environ)
        self.close = self._connections.close
        bot, _, rest = token.partition(":")
        self.bot_id = (
            bot if rest and bot.isdigit() else hashlib.sha256(token.encode()).hexdigest()[:8]
        )

    async def call(self, method: str, seconds: float = CALL_SECS, **params: Any) -> Any:
        body = {key: value for key, value in params.items() if value is not None}
        return await self._post(method, seconds, params.get("chat_id"), json=body)

    async def upload(self, method: str, form: aiohttp.FormData, chat_id: int) -> None:
        await self._post(method, FILE_SECS, chat_id, data=form)

    async def download(self, file_id: str) -> bytes:
        path = quote(wire.text(await self.call("getFile", file_id=file_id), "file_path"))
        async with reaching("Telegram", FILE_SECS):
            url = f"{self._settings.api_url}/file/{self._path}/{path}"
            return await read_file(await self._connections.session.get(url))

    async def _post(self, method: str, seconds: float, chat_id: int | None, **body: Any) -> Any:
        url = f"{self._settings.api_url}/{self._path}/{method}"
        async with (
            reaching("Telegram", seconds),
            self._connections.session.post(url, **body) as response,
        ):
            answer = wire.decode(await response.read()) or {}
        if answer.get("ok"):
            return answer.get("result")
        status = wire.number(answer, "error_code") or response.status
        if "message is not modified" in wire.text(answer, "description"):
            return True
        raise self._failure(method, status, answer, chat_id)

    def _failure(self, method: str, status: int, answer: Json, chat_id: int | None) -> ChannelError:
        said = wire.text(answer, "description") or f"HTTP {status}"
        if status == 429:
            # A group has a limit of its own. Any other may be the bot's overall one.
            room = str(chat_id) if chat_id and chat_id < 0 else None
            return RateLimited(
                wire.number(wire.table(answer, "parameters"), "retry_after") or 5, room
            )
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
        return (
            MarkupRefused(said)
            if any(words in said.lower() for words in _MARKUP)
            else Refused(status, said)
        )
