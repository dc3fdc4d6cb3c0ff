"""The connection to NATS, with the stream, the two stores and the envelope of every message."""

import asyncio
import logging
import ssl
import uuid
from contextlib import suppress
from typing import Any, Self

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import KeyNotFoundError, NoKeysError, NotFoundError

from cauce.cluster import messages
from cauce.cluster.messages import VERSION, Presence
from cauce.config.schema import ClusterSettings
from cauce.core.environment import Environment, secret
from cauce.core.errors import CauceError, ConfigError
from cauce.waiting import wait_for

log = logging.getLogger(__name__)


CALL_SECS = 2.0
RETRY_SECS = 0.25
PASSING = (nats.errors.Error, OSError)
"""What a call raises while NATS, or the other side, is away."""
_VERSION, _OBJECT = "Cauce-Version", "Cauce-Object"
_HEADER_BYTES = 1024
_OBJECT_SECS = 60.0


class Mismatch(CauceError):
    def __init__(self, theirs: str | None) -> None:
        super().__init__(
            f"This side speaks version {VERSION} of the cluster's format, and the other {theirs}. "
            "Install the same cauce on the gateway and its workers."
        )


class Link:
    def __init__(
        self, settings: ClusterSettings, environ: Environment, worker: bool = False
    ) -> None:
        self.name = settings.name
        self.stream = f"{settings.name}_events"
        self.retention = settings.retention
        self.client = Client()
        self.js = self.client.jetstream(timeout=CALL_SECS)
        self.ready = asyncio.Event()
        """Set once it has first connected. After that the library reconnects by itself."""
        # With an inbox of their own, workers can be kept from reading what a gateway is sent.
        self._options = _options(settings, environ)
        self._options["inbox_prefix"] = "_INBOX_worker" if worker else "_INBOX"
        self._complaint = ""
        self._asked_at = self._down_since = -float("inf")

    async def __aenter__(self) -> Self:
        self._connecting = asyncio.create_task(self._connect())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._connecting.cancel()
        await asyncio.wait([self._connecting])
        with suppress(*PASSING, AttributeError):  # The library's own, if it never connected.
            await wait_for(self.client.close(), CALL_SECS)

    @property
    def up(self) -> bool:
        return self.ready.is_set() and self.client.is_connected

    @property
    def lapsed(self) -> bool:
        """It has been found down for longer than a worker's lease. Ask often."""
        now = asyncio.get_running_loop().time()
        if self.up or now - self._asked_at > CALL_SECS * 2:
            self._down_since = now
        self._asked_at = now
        return now - self._down_since > messages.EXPIRY_SECS

    async def pack(self, value: object) -> tuple[bytes, dict[str, str]]:
        """Payload and headers. What is above the server's limit goes by the object store."""
        data, headers = msgspec.json.encode(value), {_VERSION: VERSION}
        if len(data) <= self.client.max_payload - _HEADER_BYTES:
            return data, headers
        await wait_for(self._objects.put(name := uuid.uuid4().hex, data), _OBJECT_SECS)
        return b"", headers | {_OBJECT: name}

    async def unpack(self, message: Msg, kind: Any) -> Any:
        headers, data = message.headers or {}, message.data
        if headers.get(_VERSION) != VERSION:
            raise Mismatch(headers.get(_VERSION))
        if name := headers.get(_OBJECT):
            data = (await wait_for(self._objects.get(name), _OBJECT_SECS)).data or b""
        return msgspec.json.decode(data, type=kind)

    async def announce(self, presence: Presence) -> None:
        await self._workers.put(presence.worker, msgspec.json.encode([VERSION, presence]))

    async def withdraw(self, worker: str) -> None:
        await self._workers.delete(worker)

    async def presence(self, worker: str) -> Presence | None:
        """None once its lease has run out."""
        try:
            value = (await self._workers.get(worker)).value or b""
        except KeyNotFoundError:
            return None
        version, presence = msgspec.json.decode(value, type=tuple[str, msgspec.Raw])
        if version != VERSION:
            raise Mismatch(version)
        return msgspec.json.decode(presence, type=Presence)

    async def workers(self) -> list[Presence]:
        with suppress(*PASSING, NoKeysError, Mismatch):
            if self.up:
                found = [await self.presence(key) for key in await self._workers.keys()]
                return [each for each in found if each]
        return []

    async def _connect(self) -> None:
        while True:
            try:
                if not self.client.is_connected:
                    await self.client.connect(**self._options, error_cb=self._complain)
                await self._provide()
            except PASSING as error:
                await self._complain(error)
                await asyncio.sleep(1)
            else:
                return self.ready.set()

    async def _provide(self) -> None:
        """Whoever comes first makes them."""
        events = api.StreamConfig(
            self.stream,
            subjects=[f"{self.name}.events.*"],
            max_age=self.retention,
            duplicate_window=min(self.retention, 120),
        )
        try:
            await self.js.stream_info(self.stream)
        except NotFoundError:
            await self.js.add_stream(events)
        try:
            self._workers = await self.js.key_value(f"{self.name}_workers")
        except NotFoundError:
            self._workers = await self.js.create_key_value(
                bucket=f"{self.name}_workers", ttl=messages.EXPIRY_SECS
            )
        try:
            self._objects = await self.js.object_store(f"{self.name}_objects")
        except NotFoundError:
            self._objects = await self.js.create_object_store(
                f"{self.name}_objects", ttl=self.retention
            )

    async def _complain(self, error: Exception) -> None:
        complaint = str(error) or type(error).__name__
        if complaint != self._complaint:
            remedy = "Check `cluster.url`, the credentials, and that the server has JetStream on."
            log.warning("NATS: %s. %s", complaint.removeprefix("nats: "), remedy)
        self._complaint = complaint


def _options(settings: ClusterSettings, environ: Environment) -> dict[str, Any]:
    options: dict[str, Any] = {
        "servers": settings.url,
        "max_reconnect_attempts": -1,
        "reconnect_time_wait": RETRY_SECS,
        "ping_interval": 2,
        "pending_size": 64 << 20,
        "user": settings.user,
        "password": settings.password_env
        and secret(environ, settings.password_env, "password_env"),
        "token": settings.token_env and secret(environ, settings.token_env, "token_env"),
        "user_credentials": settings.credentials_file,
    }
    if settings.tls_ca or settings.tls_cert:
        try:
            options["tls"] = context = ssl.create_default_context(cafile=settings.tls_ca)
            if settings.tls_cert:
                context.load_cert_chain(settings.tls_cert, settings.tls_key)
        except OSError as error:
            raise ConfigError(f"cannot load the TLS files: {error}. Check them.") from None
    return options
