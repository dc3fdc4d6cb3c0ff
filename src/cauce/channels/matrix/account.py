"""The bot's account: logging in, and nio's results as values or as cauce's errors."""

import logging
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
import nio

from cauce.channels.http import CALL_SECS, reaching
from cauce.channels.matrix.key_store import KeyStore
from cauce.channels.matrix.settings import MatrixSettings
from cauce.core import wire
from cauce.core.channel import Inbox
from cauce.core.environment import Environment, secret
from cauce.core.errors import ChannelError, MarkupRefused, RateLimited, Unreachable
from cauce.core.wire import Json
from cauce.network import Connections

# nio warns of each event that it cannot validate, with its content. Failures are reported here.
logging.getLogger("nio").setLevel(logging.ERROR)

_JSON = {"Content-Type": "application/json"}


class Refused(ChannelError):
    """The homeserver refused a call, for a reason that has no error of its own."""

    def __init__(self, status: int, code: str, message: str) -> None:
        self.status = status
        super().__init__(f"the homeserver refused with HTTP {status}: {message or code}")


class Account:
    """One bot's login, and its calls to the homeserver. The `Matrix` channel owns it."""

    def __init__(self, settings: MatrixSettings, keys: Path, environ: Environment) -> None:
        self._settings = settings
        self._key = "token_env" if settings.token_env else "password_env"
        self._secret = secret(environ, getattr(settings, self._key), self._key)
        self.keys = keys
        self._connections = Connections(settings.homeserver, environ)
        # By default nio retries inside a call, for ever.
        config = nio.AsyncClientConfig(
            max_limit_exceeded=0, max_timeouts=0, request_timeout=0, store=KeyStore
        )
        self.client: Any = nio.AsyncClient(
            settings.homeserver, settings.user_id.strip(), store_path=str(keys), config=config
        )

    async def log_in(self, inbox: Inbox) -> None:
        """A password is used once. Its token is kept, so that the device and its keys last."""
        if self.client.olm:
            return
        token = self._secret if self._settings.token_env else await inbox.recall("token")
        who = token and await self._whoami(token)
        if not who:
            token = await self._new_token()
            await inbox.remember("token", token)
            who = await self._whoami(token)
        assert who
        self.keys.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.client.restore_login(who["user_id"], who.get("device_id") or "cauce", token)

    async def check(self) -> str:
        if self._settings.token_env and await self._whoami(self._secret):
            return str(self.client.user)
        self.client.access_token = await self._new_token()
        await self.request("POST", "/logout", {})
        return str(self.client.user)

    async def call(self, request: Awaitable[Any], seconds: float = CALL_SECS) -> Any:
        """The result of one of nio's methods, which return errors and do not raise them."""
        self._connect()
        try:
            async with reaching("the homeserver", seconds):
                result = await request
        except nio.LocalProtocolError as error:
            raise ChannelError(str(error)) from None
        response = result[0] if isinstance(result, tuple) else result
        transport = getattr(response, "transport_response", None)
        if transport and (isinstance(response, nio.ErrorResponse) or transport.status >= 400):
            raise self._failure(transport, wire.decode(await transport.read()) or {})
        return result

    async def request(self, method: str, path: str, body: Json | None = None) -> Json:
        """For the endpoints that nio lacks, or wraps with costs or effects that are unwanted."""
        async with reaching("the homeserver"):
            response = await self.open(method, f"/v3{path}", body)
            answer = wire.decode(await response.read())
        if response.status != 200 or answer is None:
            raise self._failure(response, answer or {})
        return answer

    async def open(self, method: str, path: str, body: Json | None) -> aiohttp.ClientResponse:
        token = self.client.access_token
        return await self._connect().request(
            method,
            f"{self._settings.homeserver}/_matrix/client{path}",
            data=None if body is None else msgspec.json.encode(body),
            headers=_JSON | ({"Authorization": f"Bearer {token}"} if token else {}),
            middlewares=(_without_repeat,) if method == "PUT" else (),
        )

    def _connect(self) -> aiohttp.ClientSession:
        session = self.client.client_session = self._connections.session
        return session

    async def _whoami(self, token: str) -> Json | None:
        self.client.access_token = token
        try:
            who = await self.request("GET", "/account/whoami")
        except Refused as refusal:
            if refusal.status == 404:
                raise ChannelError("`homeserver` does not serve the Matrix client API.") from None
            raise
        except _BadToken:
            if self._settings.token_env:
                raise
            return None
        if wire.text(who, "user_id").casefold() != self.client.user.casefold():
            raise ChannelError(f"the token belongs to {who.get('user_id')}. Correct `user_id`.")
        return who

    async def _new_token(self) -> str:
        self.client.access_token = ""
        login = {
            "type": "m.login.password",
            "identifier": {"type": "m.id.user", "user": self.client.user},
            "password": self._secret,
            "initial_device_display_name": "cauce",
        }
        try:
            return wire.text(await self.request("POST", "/login", login), "access_token")
        except Refused as refusal:
            variable = self._settings.password_env
            raise ChannelError(f"{refusal}. Check `user_id`, and {variable}.") from None

    def _failure(self, response: aiohttp.ClientResponse, body: Json) -> ChannelError:
        code = wire.text(body, "errcode")
        if response.status == 429:
            header = response.headers.get("Retry-After", "")
            in_header = int(header) if header.isdigit() else 0
            asked = max(wire.number(body, "retry_after_ms") / 1000, in_header)
            return RateLimited(asked or 5)
        if response.status >= 500 or response.status in (200, 408):
            return Unreachable(f"the homeserver failed with HTTP {response.status}")
        if response.status == 401 and code in ("M_UNKNOWN_TOKEN", "M_MISSING_TOKEN"):
            variable = self._settings.token_env
            remedy = f"Put a new one in {variable}." if variable else "Start cauce again."
            return _BadToken(f"the homeserver refused the access token. {remedy}")
        if code == "M_TOO_LARGE":
            return MarkupRefused("the homeserver found it too large")
        return Refused(response.status, code, wire.text(body, "error"))


class _BadToken(ChannelError):
    """The homeserver does not know the access token."""


async def _without_repeat(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Report a broken connection before aiohttp can repeat the call.

    aiohttp reports only how its repeat went. If the repeat met a rate limit, cauce would take the
    message for unsent, though the first try may have arrived.
    """
    async with reaching("the homeserver"):
        return await send(request)
