"""discord.py's client, with one attempt for each call and cauce's errors."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from typing import Any, TypeVar

import aiohttp
import discord
from discord.gateway import DiscordWebSocket
from discord.http import Route
from yarl import URL

from cauce.channels.discord.settings import DEFAULT_API, DiscordSettings
from cauce.channels.http import CALL_SECS, clock_ahead_secs, reaching
from cauce.core import wire
from cauce.core.environment import Environment, secret
from cauce.core.errors import ChannelError, MessageGone, RateLimited, Unreachable
from cauce.core.wire import Json
from cauce.network import proxy_for
from cauce.waiting import cancel_all

log = logging.getLogger(__name__)

T = TypeVar("T")

logging.getLogger("discord").setLevel(logging.CRITICAL)  # Failures are reported here.

_GONE = (10008, 30046, 50083)
"""Deleted, edited too often, or in an archived thread, which a new message opens again."""
_UNKNOWN_CHANNEL = 10003
_FORBIDDEN = (50001, 50013)
_GIVE_PERMISSIONS = (
    "Give the bot's role View Channels, Send Messages, Send Messages in Threads, "
    "Read Message History and Attach Files there."
)


class ChannelGone(ChannelError):
    """The channel or thread was deleted."""


class Connection:
    """One bot's login, calls and socket. The `Discord` channel owns it, and closes it."""

    def __init__(self, settings: DiscordSettings, environ: Environment) -> None:
        self._settings = settings
        self.token = secret(environ, settings.token_env, "token_env").removeprefix("Bot ")
        intents = discord.Intents(
            guilds=True, guild_messages=True, dm_messages=True, dm_typing=True
        )
        intents.message_content = settings.message_content
        trace = aiohttp.TraceConfig()
        trace.on_request_end.append(self._read_clock)
        trace.on_request_end.append(_raise_passing_failures)
        self.client = discord.Client(
            intents=intents,
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            guild_ready_timeout=0.5,
            http_trace=trace,
            proxy=proxy_for(settings.api_url, environ),
        )
        self._parsers = self.client._connection.parsers
        self._logged_in = False
        self.clock_ahead_secs = 0.0
        self._socket_url: URL | None = None
        if settings.api_url != DEFAULT_API:
            self._redirect(self.client.http)

    async def log_in(self) -> discord.ClientUser:
        if not self._logged_in:
            await self.client.http.close()  # A try that failed leaves its session open.
            self.client.http.connector = discord.utils.MISSING
            await self.call(self.client.login(self.token))
            self._logged_in = True
        assert self.client.user
        return self.client.user

    def now(self) -> datetime:
        """By Discord's clock, to a second."""
        return datetime.fromtimestamp(time.time() - self.clock_ahead_secs, UTC)

    def divert(self, event: str, handler: Callable[[Json], None]) -> None:
        """Hand an event's JSON to `handler`, at once and in order, and not to the library."""
        self._parsers[event] = handler

    def before(self, event: str, handler: Callable[[Json], None]) -> None:
        """Call `handler` just before the library takes such an event."""
        parse = self._parsers[event]

        def parse_after_handler(data: Json) -> None:
            handler(data)
            parse(data)

        self._parsers[event] = parse_after_handler

    async def listen(self) -> None:
        """The library resumes a broken connection by itself."""
        gateway = await self.request(Route("GET", "/gateway/bot"))
        self._socket_url = URL(gateway["url"])
        await _ration_logins(wire.table(gateway, "session_start_limit"))
        try:
            await self.client.connect()
        except discord.PrivilegedIntentsRequired:
            raise ChannelError(
                "Discord refused `message_content`. Turn on the Message Content intent in the "
                "developer portal, or remove that key."
            ) from None
        except discord.DiscordException as error:
            raise ChannelError(f"Discord closed the connection for good: {error}") from None
        finally:
            if self.client.is_closed():
                self.client.clear()
                self._logged_in = False
            elif self.client.ws:
                with suppress(OSError):
                    await self.client.ws.close(1000)

    async def close(self) -> None:
        await self.client.close()
        # The library would go on waiting for the guilds of a session that has just begun.
        state = self.client._connection
        if state._ready_task:
            await cancel_all([state._ready_task])

    async def request(self, route: Route, seconds: float = CALL_SECS, **body: Any) -> Any:
        return await self.call(self.client.http.request(route, **body), seconds)

    async def call(self, request: Awaitable[T], seconds: float = CALL_SECS) -> T:
        try:
            async with reaching("Discord", seconds):
                return await request
        except discord.LoginFailure:
            variable = self._settings.token_env
            raise ChannelError(
                f"Discord refused the token. Reset it, and put it in {variable}."
            ) from None
        except discord.HTTPException as error:
            if error.code in _GONE:
                raise MessageGone(error.text) from None
            if error.code == _UNKNOWN_CHANNEL:
                raise ChannelGone("Discord no longer has that channel") from None
            remedy = _GIVE_PERMISSIONS if error.code in _FORBIDDEN else ""
            raise ChannelError(f"Discord refused: {error.text}. {remedy}".strip()) from None

    async def _read_clock(
        self, session: object, context: object, ended: aiohttp.TraceRequestEndParams
    ) -> None:
        if date := ended.response.headers.get("Date"):
            self.clock_ahead_secs = clock_ahead_secs(date)

    def _redirect(self, http: Any) -> None:
        """Send this client to `api_url`. The library's own settings hold for the whole process."""
        request, connect = http.request, http.ws_connect

        def request_there(route: Route, **options: Any) -> Any:
            route = copy(route)  # The caller may use its own again.
            route.url = self._settings.api_url + route.url.removeprefix(Route.BASE)
            return request(route, **options)

        def connect_there(url: str, **options: Any) -> Any:
            asked = URL(url)
            if self._socket_url and asked.host == DiscordWebSocket.DEFAULT_GATEWAY.host:
                url = str(self._socket_url.with_query(asked.query))
            return connect(url, **options)

        http.request, http.ws_connect = request_there, connect_there


async def _ration_logins(limit: Json) -> None:
    """Discord resets a token that uses up its sessions for the day, as a restart loop would.

    Once half are gone, the rest are spread over the time that is left.
    """
    remaining, total = wire.number(limit, "remaining"), wire.number(limit, "total")
    if remaining < total / 2:
        wait = wire.number(limit, "reset_after") / 1000 / max(remaining, 1)
        log.warning(
            "Discord allows this bot %d more logins today, so this one waits %.0f s. "
            "Is cauce being restarted again and again?",
            remaining,
            wait,
        )
        await asyncio.sleep(wait)


async def _raise_passing_failures(
    session: object, context: object, ended: aiohttp.TraceRequestEndParams
) -> None:
    """Left to itself, the library would sleep and try again inside the call."""
    response = ended.response
    if response.status != 429 and response.status < 500:
        return
    async with response:
        body = wire.decode(await response.read()) or {}
    if response.status != 429:
        raise Unreachable(f"Discord failed with HTTP {response.status}")
    wait = float(body.get("retry_after") or response.headers.get("Retry-After", 5))
    if body.get("global") or not body:  # Without a body, it is Cloudflare's ban of the host.
        raise RateLimited(wait)
    room = ended.url.path.partition("/channels/")[2].partition("/")[0]
    raise RateLimited(wait, room or None)
