"""The bot's account: logging in, and nio's results as values or as cauce's errors."""

import asyncio
import glob
import logging
from collections.abc import Awaitable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
import nio

from cauce.channels.http import CALL_SECS, FILE_SECS, clock_ahead_secs, reaching, read_file
from cauce.channels.matrix.key_store import KeyStore
from cauce.channels.matrix.settings import MatrixSettings
from cauce.core import wire
from cauce.core.channel import Inbox
from cauce.core.environment import Environment, secret
from cauce.core.errors import ChannelError, MarkupRefused, RateLimited, Unreachable
from cauce.core.wire import Json
from cauce.network import Connections
from cauce.waiting import cancel_all

log = logging.getLogger(__name__)

# nio warns of each event that it cannot validate, with its content. Failures are reported here.
logging.getLogger("nio").setLevel(logging.ERROR)

_JSON = {"Content-Type": "application/json"}
_NO_TIMEOUT = aiohttp.ClientTimeout()  # Each caller sets its own, with `reaching`.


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
        self._revoked = asyncio.Event()
        self.client = self._new_client()
        """It is replaced when the homeserver has ended the device's session."""
        self.knows_its_rooms = False
        self.clock_ahead_secs = 0.0

    async def log_in(self, inbox: Inbox) -> None:
        if self._settings.token_env:
            who = await self._whoami(self._secret)
        else:
            who = await self._resume(inbox) or await self._begin_session(inbox)
            await inbox.remember("device", wire.text(who, "device_id"))
        device, token = who.get("device_id") or "cauce", who["token"]
        self.keys.mkdir(mode=0o700, parents=True, exist_ok=True)
        is_new = self.client.olm is None
        self.client.restore_login(who["user_id"], device, token)
        if is_new:
            _survive_malformed_signatures(self.client.olm)
        self._revoked.clear()

    async def check(self) -> str:
        if self._settings.token_env:
            await self._whoami(self._secret)
        else:
            self.client.access_token = wire.text(await self._log_in_as(None), "access_token")
            await self.request("POST", "/logout")
        return str(self.client.user)

    async def call(self, request: Awaitable[Any], seconds: float = CALL_SECS) -> Any:
        """The result of one of nio's methods, which return errors and do not raise them."""
        self.client.client_session = self._connections.session
        try:
            async with reaching("the homeserver", seconds):
                result = await request
        except nio.LocalProtocolError as error:
            if self._revoked.is_set():  # nio forgets a token that is refused.
                raise _TokenRevoked(soft=True) from None
            raise ChannelError(str(error)) from None
        response = result[0] if isinstance(result, tuple) else result
        transport = getattr(response, "transport_response", None)
        if transport and (isinstance(response, nio.ErrorResponse) or transport.status >= 400):
            raise self._failure(transport, wire.decode(await transport.read()) or {})
        return result

    async def poll(self, path: str, seconds: float) -> Json:
        """A long call. It ends once another call finds the token revoked, so that it is renewed."""
        polling = asyncio.create_task(self.request("GET", path, seconds=seconds))
        revoked = asyncio.create_task(self._revoked.wait())
        try:
            await asyncio.wait([polling, revoked], return_when=asyncio.FIRST_COMPLETED)
        finally:
            await cancel_all([polling, revoked])
        if polling.cancelled():
            raise _TokenRevoked(soft=True)
        return polling.result()

    async def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        version: str = "v3",
        seconds: float = CALL_SECS,
    ) -> Json:
        """For the endpoints that nio lacks, or wraps with costs or effects that are unwanted."""
        async with reaching("the homeserver", seconds):
            response = await self._open(method, f"/{version}{path}", body)
            self.clock_ahead_secs = clock_ahead_secs(response.headers.get("Date"))
            answer = wire.decode(await response.read())
        if response.status != 200 or answer is None:
            raise self._failure(response, answer or {})
        return answer

    async def read_room(self, room_id: str, path: str, version: str = "v3") -> Json:
        """Empty if the homeserver refuses to show it."""
        try:
            return await self.request("GET", f"/rooms/{quote(room_id, '')}/{path}", version=version)
        except Refused:
            return {}

    async def download(self, media_id: str) -> bytes:
        async with reaching("the homeserver", FILE_SECS):
            response = await self._open("GET", f"/v1/media/download/{media_id}", None)
            if response.status == 401:
                raise self._failure(response, wire.decode(await response.read()) or {})
            return await read_file(response)

    async def close(self) -> None:
        if self.client.store:
            self.client.store.close()
        await self._connections.close()

    async def _open(self, method: str, path: str, body: Json | None) -> aiohttp.ClientResponse:
        token = self.client.access_token
        return await self._connections.session.request(
            method,
            f"{self._settings.homeserver}/_matrix/client{path}",
            data=None if body is None else msgspec.json.encode(body),
            headers=_JSON | ({"Authorization": f"Bearer {token}"} if token else {}),
            timeout=_NO_TIMEOUT,
            middlewares=(_without_repeat,) if method == "PUT" else (),
        )

    def _new_client(self) -> Any:
        # By default nio retries inside a call, for ever.
        config = nio.AsyncClientConfig(
            max_limit_exceeded=0, max_timeouts=0, request_timeout=0, store=KeyStore
        )
        homeserver, user_id = self._settings.homeserver, self._settings.user_id.strip()
        return nio.AsyncClient(homeserver, user_id, store_path=str(self.keys), config=config)

    async def _whoami(self, token: str) -> Json:
        self.client.access_token = token
        try:
            who = await self.request("GET", "/account/whoami")
        except Refused as refusal:
            if refusal.status == 404:
                raise ChannelError("`homeserver` does not serve the Matrix client API.") from None
            raise
        if wire.text(who, "user_id").casefold() != self.client.user.casefold():
            raise ChannelError(f"the token belongs to {who.get('user_id')}. Correct `user_id`.")
        return who | {"token": token}

    async def _resume(self, inbox: Inbox) -> Json | None:
        """The password is used only for want of a token, so that the device and its keys last."""
        if not (token := await inbox.recall("token")):
            return None
        try:
            return await self._whoami(token)
        except _TokenRevoked as revoked:
            if not revoked.soft and (device := await inbox.recall("device")):
                log.warning("%s: the device %s was logged out.", self.client.user, device)
                self._discard(device)
                await inbox.remember("device", "")
        return None

    async def _begin_session(self, inbox: Inbox) -> Json:
        """On the stored device, if there is one."""
        login = await self._log_in_as(await inbox.recall("device"))
        token = wire.text(login, "access_token")
        await inbox.remember("token", token)
        await inbox.remember("device", wire.text(login, "device_id"))
        try:
            return await self._whoami(token)
        except _TokenRevoked:
            # Taken for a logout, this would give the account one more device at each try.
            await inbox.remember("token", "")
            raise ChannelError("the homeserver refused a token that it had just given.") from None

    def _discard(self, device: str) -> None:
        """The spec forbids using a device's keys after any logout but a soft one."""
        if self.client.store:
            self.client.store.close()
        self.client, self.knows_its_rooms = self._new_client(), False
        for file in self.keys.glob(f"*_{glob.escape(device)}.*"):
            file.unlink()

    async def _log_in_as(self, device: str | None) -> Json:
        self.client.access_token = ""
        login = {
            "type": "m.login.password",
            "identifier": {"type": "m.id.user", "user": self.client.user},
            "password": self._secret,
            "initial_device_display_name": "cauce",
        }
        if device:
            login["device_id"] = device
        try:
            return await self.request("POST", "/login", login)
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
        if code == "M_MISSING_TOKEN" and "Authorization" in response.request_info.headers:
            cause = "A proxy before it may be dropping the Authorization header"
            return Unreachable(f"the homeserver did not get the access token. {cause}")
        if response.status == 401 and code in ("M_UNKNOWN_TOKEN", "M_MISSING_TOKEN"):
            if variable := self._settings.token_env:
                remedy = f"Put a new one in {variable}."
                return ChannelError(f"the homeserver refused the access token. {remedy}")
            self._revoked.set()
            return _TokenRevoked(soft=body.get("soft_logout") is True)
        if code == "M_TOO_LARGE":
            return MarkupRefused("the homeserver found it too large")
        return Refused(response.status, code, wire.text(body, "error"))


class _TokenRevoked(Unreachable):
    """A passing failure, since the password gets another token."""

    def __init__(self, soft: bool) -> None:
        self.soft = soft
        super().__init__("the homeserver refused the access token")


def _survive_malformed_signatures(olm: Any) -> None:
    """nio raises on a key that is not base64, so one member's device could stop all encryption."""
    verify = olm.verify_json

    def verify_or_refuse(*args: Any) -> bool:
        try:
            return bool(verify(*args))
        except (ValueError, TypeError):
            return False

    olm.verify_json = verify_or_refuse


async def _without_repeat(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Report a broken connection before aiohttp can repeat the call.

    aiohttp reports only how its repeat went. If the repeat met a rate limit, cauce would take the
    message for unsent, though the first try may have arrived.
    """
    async with reaching("the homeserver"):
        return await send(request)
