"""`POST /hooks/NAME`. A delivery is answered with 202 only once it is stored."""

import asyncio
import hashlib
import hmac
import logging
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.http import HttpProcessingError

from cauce.core.errors import StartError, StoreError
from cauce.core.incoming import Firing
from cauce.gateway.triggers.firings import MAX_UNANSWERED, Firings
from cauce.gateway.triggers.payload import first_mismatch, read_payload
from cauce.gateway.triggers.submissions import Trigger
from cauce.output.fences import literal

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 5 << 20
MAX_A_MINUTE = 60
"""How many turns one webhook may start in a minute."""
READ_SECS = 10.0
"""GitHub waits no longer for its answer."""
MAX_UNPROVEN = 32
"""Signed bodies that are read at once. A signature proves nothing until the last byte."""
_SIGNATURE = "X-Hub-Signature-256"
_KEYS = ("Idempotency-Key", "X-GitHub-Delivery")


@dataclass(frozen=True)
class Webhook:
    """A trigger with a `webhook`, ready for its deliveries."""

    name: str
    secret: bytes = field(repr=False)
    conditions: Mapping[str, set[str]]
    trigger: Trigger
    firings: Firings | None
    """Those of its channel. None if that could not be started."""


class _Refused(Exception):
    """A delivery starts nothing, and its sender is told why."""

    def __init__(self, status: int, why: str, headers: Mapping[str, str] | None = None) -> None:
        self.response = web.json_response({"error": why}, status=status, headers=headers)


class WebhookServer:
    """Takes the deliveries of every webhook. The service owns it."""

    def __init__(self) -> None:
        self.hooks: Mapping[str, Webhook] = {}
        """By name, in lower case."""
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.add_routes([web.post("/hooks/{name}", self._handle)])
        self._runner = web.AppRunner(
            app, access_log=None, auto_decompress=False, shutdown_timeout=1.0
        )
        self._started: defaultdict[str, deque[float]] = defaultdict(
            lambda: deque(maxlen=MAX_A_MINUTE)
        )
        self._storing = asyncio.Lock()
        self._unproven = 0

    async def listen(self, host: str, port: int) -> None:
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, host, port).start()
        except (OSError, UnicodeError) as error:
            await self.close()
            cause = error.strerror if isinstance(error, OSError) else f"`{host}` is no host"
            raise StartError(f"{cause}. Choose another `webhooks.port` or `host`.") from None
        log.info("webhooks: listening on %s, port %d", host, self.port)

    @property
    def port(self) -> int:
        return int(self._runner.addresses[0][1])

    async def close(self) -> None:
        await self._runner.cleanup()

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            if (hook := self.hooks.get(request.match_info["name"].casefold())) is None:
                raise _Refused(404, "there is no such webhook")
            body = await self._proven_body(request, hook)
            return await self._take(request, hook, body)
        except _Refused as refused:
            return refused.response

    async def _proven_body(self, request: web.Request, hook: Webhook) -> bytes:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _is_same(token.strip(), hook.secret):
            return await _read(request)
        if signature := request.headers.get(_SIGNATURE):
            body = await self._read_unproven(request)
            expected = hmac.new(hook.secret, body, hashlib.sha256).hexdigest()
            if _is_same(signature.strip().lower(), f"sha256={expected}".encode()):
                return body
        why = f"send `Authorization: Bearer SECRET`, or sign the body in `{_SIGNATURE}`"
        raise _Refused(401, why, {"WWW-Authenticate": "Bearer"})

    async def _read_unproven(self, request: web.Request) -> bytes:
        if self._unproven >= MAX_UNPROVEN:
            raise _Refused(503, "too many deliveries are being read", {"Retry-After": "10"})
        self._unproven += 1
        try:
            return await _read(request)
        finally:
            self._unproven -= 1

    async def _take(self, request: web.Request, hook: Webhook, body: bytes) -> web.Response:
        if request.headers.get("X-GitHub-Event") == "ping":
            return _answer(200, "ignored", reason="a ping")
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise _Refused(415, "send the body without compression")
        payload = await asyncio.to_thread(read_payload, body, request.content_type)
        if hook.conditions and payload.fields is None:
            raise _Refused(400, "this webhook has `when`, so the body must be a JSON object")
        if path := first_mismatch(payload.fields or {}, hook.conditions):
            log.info("webhook %s: ignored a delivery, whose %s does not pass", hook.name, path)
            return _answer(200, "ignored", reason=f"`{path}` does not pass `when`")
        try:
            async with self._storing:
                is_new = await self._store(hook, _key_of(request), payload.text)
        except StoreError as error:
            log.error("webhook %s: a delivery was refused: %s", hook.name, error)
            raise _Refused(503, "it could not be stored", {"Retry-After": "60"}) from None
        return _answer(202, "accepted") if is_new else _answer(200, "duplicate")

    async def _store(self, hook: Webhook, key: str, data: str) -> bool:
        if hook.firings is None:
            raise _Refused(503, "this webhook's channel is not running")
        if await hook.firings.has_fired(hook.trigger, key):
            return False
        started, now = self._started[hook.name], time.monotonic()
        if len(started) == MAX_A_MINUTE and now - started[0] < 60:
            raise _too_many(hook, f"over {MAX_A_MINUTE} deliveries a minute")
        if await hook.firings.stored.unanswered(hook.trigger.origin) >= MAX_UNANSWERED:
            raise _too_many(hook, f"{MAX_UNANSWERED} deliveries are still to be answered")
        heading = f"🪝 **Webhook {literal(hook.name)}**"
        firing = Firing(heading=heading, fired_at=time.time(), data=data)
        is_new = await hook.firings.fire(hook.trigger, key, firing)
        started.append(now)
        return is_new


async def _read(request: web.Request) -> bytes:
    too_large = _Refused(413, f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB")
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(READ_SECS):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except TimeoutError:
        raise _Refused(408, f"the body did not arrive in {READ_SECS:g} s") from None
    except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
        raise _Refused(400, "the body is cut short or malformed") from None


def _is_same(given: str, expected: bytes) -> bool:
    """In constant time. Digests are compared, so that not even the length shows."""
    digest = hashlib.sha256(given.encode(errors="surrogateescape")).digest()
    return hmac.compare_digest(digest, hashlib.sha256(expected).digest())


def _key_of(request: web.Request) -> str:
    """A delivery that has no name is taken for a new one."""
    for header in _KEYS:
        if name := request.headers.get(header, "").strip():
            return hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()
    return uuid.uuid4().hex


def _too_many(hook: Webhook, why: str) -> _Refused:
    log.warning("webhook %s: a delivery was refused: %s", hook.name, why)
    return _Refused(429, why, {"Retry-After": "60"})


def _answer(code: int, status: str, **more: str) -> web.Response:
    return web.json_response({"status": status, **more}, status=code)
