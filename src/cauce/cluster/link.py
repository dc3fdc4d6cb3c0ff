"""The way to NATS: the stream, the two buckets, and the envelope of every message.

A link checks every second that the server answers and still has all three, and makes again what
is missing. No call through it outlasts a failed check or a broken connection.
"""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

import msgspec
from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import KeyNotFoundError, NotFoundError

from cauce.cluster import messages
from cauce.cluster.connection import TRANSIENT_ERRORS, Connection, options_of
from cauce.cluster.messages import VERSION, Presence
from cauce.config.schema import ClusterSettings
from cauce.core.environment import Environment
from cauce.core.errors import CauceError
from cauce.tasks import Tasks
from cauce.waiting import is_set_within

log = logging.getLogger(__name__)

CALL_SECS = 2.0
CHECK_SECS = 1.0
_VERSION, _OBJECT = "Cauce-Version", "Cauce-Object"
_HEADER_BYTES = 1024
_OBJECT_SECS = 60.0


class Mismatch(CauceError):
    """The other side runs a cauce whose messages this one cannot read."""

    def __init__(self, theirs: str | None) -> None:
        super().__init__(
            f"This side speaks version {VERSION} of the cluster's format, and the other {theirs}. "
            "Install the same cauce on the gateway and its workers."
        )


class Link:
    """A gateway's or a worker's way to NATS. The service owns it, for as long as it runs.

    While NATS cannot be used, its calls raise one of `TRANSIENT_ERRORS`.
    """

    def __init__(
        self, settings: ClusterSettings, environ: Environment, worker: bool = False
    ) -> None:
        self.name = settings.name
        self.stream = f"{settings.name}_events"
        self.retention = settings.retention
        self.ready = asyncio.Event()
        """Set once it has first been up."""
        self.epoch = 0
        """How often it has come up. Between two epochs, NATS may have lost anything."""
        self.tasks = Tasks()
        """What goes on for as long as the link is open."""
        self._workers_bucket = f"{settings.name}_workers"
        self._objects_bucket = f"{settings.name}_objects"
        # With an inbox of their own, workers can be kept from reading what a gateway is sent.
        self._options = options_of(settings, environ)
        self._options["inbox_prefix"] = "_INBOX_worker" if worker else "_INBOX"
        self._now = asyncio.get_running_loop().time
        self._checked = False
        """The latest check passed, and the connection has not broken since."""
        self._changed_at = self._now()
        self._check_now = asyncio.Event()
        self._calls: set[asyncio.Timeout] = set()
        self._stream_created: object = None
        self._last_error = ""
        self._make_client()

    async def __aenter__(self) -> Self:
        self.tasks.spawn(self._stay_connected())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.tasks.close()
        self._go_down()
        await self.client.shut()

    @property
    def up(self) -> bool:
        """It is connected, the server answers, and the stream and both buckets exist."""
        return self._checked and self.client.is_connected

    @property
    def up_secs(self) -> float:
        """How long it has been up without a break, or 0."""
        return self._now() - self._changed_at if self.up else 0.0

    @property
    def down_secs(self) -> float:
        """How long it has been down, or 0."""
        return 0.0 if self._checked else self._now() - self._changed_at

    @asynccontextmanager
    async def call(self, seconds: float = CALL_SECS) -> AsyncIterator[None]:
        """Bounds a use of NATS. It fails after `seconds`, or as soon as the link is down."""
        if not self.up:
            raise ConnectionError("NATS cannot be used")
        async with self._until_down(seconds):
            yield

    async def pack(self, value: object) -> tuple[bytes, dict[str, str]]:
        """Payload and headers. What is above the server's limit goes by the object store."""
        data, headers = msgspec.json.encode(value), {_VERSION: VERSION}
        if len(data) <= self.client.max_payload - _HEADER_BYTES:
            return data, headers
        name = uuid.uuid4().hex
        async with self.call(_OBJECT_SECS):
            await self._objects.put(name, data)
        return b"", headers | {_OBJECT: name}

    async def unpack(self, message: Msg, kind: Any) -> Any:
        headers, data = message.headers or {}, message.data
        if headers.get(_VERSION) != VERSION:
            raise Mismatch(headers.get(_VERSION))
        if name := headers.get(_OBJECT):
            async with self.call(_OBJECT_SECS):
                data = await self._read_object(name)
        return msgspec.json.decode(data, type=kind)

    async def announce(self, presence: Presence) -> None:
        async with self.call():
            await self._workers.put(presence.worker, msgspec.json.encode([VERSION, presence]))

    async def withdraw(self, worker: str) -> None:
        async with self.call():
            await self._workers.delete(worker)

    async def presence(self, worker: str) -> Presence | None:
        """None if its lease has run out, or if NATS has lost it."""
        try:
            async with self.call():
                entry = await self._workers.get(worker)
        except KeyNotFoundError:
            return None
        version, presence = msgspec.json.decode(entry.value or b"", type=tuple[str, msgspec.Raw])
        if version != VERSION:
            raise Mismatch(version)
        return msgspec.json.decode(presence, type=Presence)

    async def workers(self) -> list[Presence]:
        # The library's `keys` reads through a consumer, and never returns if the server is lost.
        prefix = f"$KV.{self._workers_bucket}."
        with suppress(*TRANSIENT_ERRORS, Mismatch):
            async with self.call():
                info = await self.js.stream_info(f"KV_{self._workers_bucket}", f"{prefix}>")
            names = sorted(subject.removeprefix(prefix) for subject in info.state.subjects or {})
            found = [await self.presence(name) for name in names]
            return [each for each in found if each]
        return []

    async def _read_object(self, name: str) -> bytes:
        """The library's `get` leaves its consumer and two tasks running if it is cut short."""
        info = await self._objects.get_info(name)
        consumer = await self.js.subscribe(
            f"$O.{self._objects_bucket}.C.{info.nuid}",
            stream=f"OBJ_{self._objects_bucket}",
            ordered_consumer=True,
        )
        try:
            chunks = [await consumer.next_msg(None) for _ in range(info.chunks or 0)]
        finally:
            await consumer.unsubscribe()
        return b"".join(chunk.data for chunk in chunks)

    def _make_client(self) -> None:
        self.client = Connection()
        self.js = self.client.jetstream(timeout=CALL_SECS)

    async def _stay_connected(self) -> None:
        """The library mends a broken connection, but closes for good after most server errors."""
        while True:
            try:
                await self.client.connect(
                    **self._options,
                    error_cb=self._log_error,
                    disconnected_cb=self._on_break,
                    reconnected_cb=self._on_break,
                )
                while not self.client.is_closed:
                    self._check_now.clear()
                    await self._check()
                    await is_set_within(self._check_now, CHECK_SECS)
                await self._log_error(self.client.last_error or ConnectionError("closed"))
            except TRANSIENT_ERRORS as error:
                await self._log_error(error)
            self._go_down()
            await self.client.shut()
            self._make_client()
            await asyncio.sleep(CHECK_SECS)

    async def _check(self) -> None:
        if not self.client.is_connected:
            self._go_down()
            return
        try:
            async with self._until_down(None):
                intact = await self._ensure_stream_and_buckets()
        except TRANSIENT_ERRORS as error:
            self._go_down()
            await self._log_error(error)
            return
        if not intact:
            self._go_down()
        if not self._checked:
            self._come_up()

    async def _ensure_stream_and_buckets(self) -> bool:
        """Whoever finds one missing makes it. Returns whether all are as at the last check."""
        intact = True
        try:
            stream = await self.js.stream_info(self.stream)
        except NotFoundError:
            stream = await self.js.add_stream(self._stream_config())
            intact = False
        created = getattr(stream, "created", None)  # Older versions of nats-py leave it out.
        if created != self._stream_created:
            self._stream_created = created
            intact = False
        try:
            self._workers = await self.js.key_value(self._workers_bucket)
        except NotFoundError:
            self._workers = await self.js.create_key_value(
                bucket=self._workers_bucket, ttl=messages.EXPIRY_SECS
            )
            intact = False
        try:
            self._objects = await self.js.object_store(self._objects_bucket)
        except NotFoundError:
            self._objects = await self.js.create_object_store(
                self._objects_bucket, ttl=self.retention
            )
            intact = False
        return intact

    def _stream_config(self) -> api.StreamConfig:
        return api.StreamConfig(
            self.stream,
            subjects=[f"{self.name}.events.*"],
            max_age=self.retention,
            duplicate_window=min(self.retention, 120),
        )

    @asynccontextmanager
    async def _until_down(self, seconds: float | None) -> AsyncIterator[None]:
        async with asyncio.timeout(seconds) as limit:
            self._calls.add(limit)
            try:
                yield
            finally:
                self._calls.discard(limit)

    async def _on_break(self) -> None:
        """Also after a reconnection, since the server that answers now may be an empty one."""
        self._go_down()
        self._check_now.set()

    def _go_down(self) -> None:
        if self._checked:
            self._checked, self._changed_at = False, self._now()
        for limit in self._calls:
            if not limit.expired():
                limit.reschedule(self._now())

    def _come_up(self) -> None:
        if self._last_error:
            log.info("NATS can be used again")
        self._checked, self._changed_at, self._last_error = True, self._now(), ""
        self.epoch += 1
        self.ready.set()

    async def _log_error(self, error: Exception) -> None:
        cause = str(error) or type(error).__name__
        if cause != self._last_error:
            remedy = "Check `cluster.url`, the credentials, and that the server has JetStream on."
            log.warning("NATS: %s. %s", cause.removeprefix("nats: "), remedy)
        self._last_error = cause
