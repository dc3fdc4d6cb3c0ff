"""One request and its response, bounded in time and size, over kept-alive connections."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Self

import aiohttp

from cauce.core import wire
from cauce.core.environment import Environment
from cauce.core.events import StreamEvent
from cauce.core.lines import MAX_LINE_BYTES
from cauce.gathering import secs_to_gather
from cauce.network import Connections
from cauce.providers.http.failure import Failure, read_failure
from cauce.providers.http.reader import Reader
from cauce.threads import on_daemon_thread
from cauce.waiting import wait_for

CONNECT_SECS = 15.0
ERROR_BODY_SECS = 5.0
ERROR_BODY_BYTES = 64 * 1024
TRAILER_SECS = 2.0
"""For the usage that follows a finish reason, from a server that then neither ends nor closes."""
_EOF_SECS = 0.05
_SLICE_BYTES = 16 * 1024
"""Of a burst, so much is decoded and passed on before other tasks have their turn."""
_MAX_INLINE_BYTES = 64 * 1024
"""A longer payload is decoded on a thread."""


class Transport:
    """The connections to one API. A provider owns it, and closes it."""

    def __init__(self, url: str, gather_secs: float, environ: Environment) -> None:
        self._gather_secs = gather_secs
        self._open = 0
        self._url = url
        self._connections = Connections(url, environ)

    async def exchange(
        self,
        headers: Mapping[str, str],
        body: bytes,
        reader: Reader,
        streamed: bool,
        seconds: float,
    ) -> AsyncGenerator[list[StreamEvent], None]:
        """Failures are left in `reader`. `seconds` bounds each read of a stream, or else all."""
        limits = aiohttp.ClientTimeout(total=None if streamed else seconds, connect=CONNECT_SECS)
        reader.joins_text = bool(self._gather_secs)
        self._open += 1
        try:
            async with asyncio.timeout(seconds):
                # A redirect would carry the key to another host.
                response = await self._connections.session.post(
                    self._url, data=body, headers=headers, timeout=limits, allow_redirects=False
                )
            async with response, _IdleTimeout(response, seconds) as idle:
                if response.status != 200:
                    raise await _refusal(response)
                if response.content_type == "text/html":
                    raise Failure("answered with a web page", "Check `base_url`.", retry=False)
                if not streamed or (response.content_type == "application/json" and reader.sse):
                    body = await wait_for(_read(response, MAX_LINE_BYTES), seconds)
                    yield await _decode(len(body), partial(reader.feed_whole, body))
                reads = 0
                while streamed and not reader.ended and (data := await idle.read(reader)):
                    for at in range(0, len(data), _SLICE_BYTES):
                        if at:
                            await asyncio.sleep(0)
                        piece = data[at : at + _SLICE_BYTES]
                        if reader.backlog <= _MAX_INLINE_BYTES:
                            events = reader.feed(piece)
                        else:
                            events = await on_daemon_thread(partial(reader.feed, piece))
                        yield events
                    reads += 1
                    if self._gather_secs and not reader.reason:
                        await self._let_gather(response, reads)
                if not response.content.at_eof():
                    with suppress(TimeoutError):  # Only a finished connection is used again.
                        await wait_for(response.content.wait_eof(), _EOF_SECS)
        except Failure as failure:
            reader.fail(failure)
        except (aiohttp.ClientError, OSError) as error:
            if reader.reason is None:
                reader.fail(_broken(error, seconds))
        finally:
            self._open -= 1
        yield await _decode(reader.backlog, reader.close)

    async def look_up(
        self, url: str, headers: Mapping[str, str], query: wire.Json | None = None
    ) -> wire.Json:
        """A GET with a small answer, or a POST if there is a `query`."""
        method = "POST" if query else "GET"
        try:
            session = self._connections.session
            asking = session.request(
                method, url, json=query, headers=headers, allow_redirects=False
            )
            async with asyncio.timeout(CONNECT_SECS), asking as response:
                if response.status != 200:
                    raise await _refusal(response)
                return wire.decode(await _read(response, MAX_LINE_BYTES)) or {}
        except (aiohttp.ClientError, OSError) as error:
            raise _broken(error, CONNECT_SECS) from None

    async def close(self) -> None:
        await self._connections.close()

    async def _let_gather(self, response: aiohttp.ClientResponse, reads: int) -> None:
        """Leave the next deltas in the socket for a while, so that they are read together."""
        now = asyncio.get_running_loop().time()
        seconds = secs_to_gather(self._gather_secs, self._open, reads, now)
        socket = response.connection.transport if response.connection else None
        if seconds and socket and socket.is_reading():
            socket.pause_reading()
            try:
                await asyncio.sleep(seconds)
            finally:
                socket.resume_reading()


async def _decode(size: int, read: Callable[[], list[StreamEvent]]) -> list[StreamEvent]:
    return read() if size <= _MAX_INLINE_BYTES else await on_daemon_thread(read)


class _IdleTimeout:
    """Ends a read that waits too long. One exchange owns it.

    aiohttp's own limit sets a new timer for every packet.
    """

    def __init__(self, response: aiohttp.ClientResponse, seconds: float) -> None:
        self._content = response.content
        self._seconds = seconds
        self._loop = asyncio.get_running_loop()
        self._waiting_since: float | None = None

    async def __aenter__(self) -> Self:
        self._check()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._timer.cancel()

    async def read(self, reader: Reader) -> bytes:
        if reader.reason is not None:
            return await wait_for(self._content.readany(), TRAILER_SECS)
        self._waiting_since = self._loop.time()
        data = await self._content.readany()
        self._waiting_since = None
        return data

    def _check(self) -> None:
        now = self._loop.time()
        if (due := (self._waiting_since or now) + self._seconds) <= now:
            self._content.set_exception(TimeoutError())
        else:
            self._timer = self._loop.call_at(due, self._check)


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    data = bytearray()
    while len(data) < limit and (chunk := await response.content.read(limit - len(data))):
        data += chunk
    return bytes(data)


async def _refusal(response: aiohttp.ClientResponse) -> Failure:
    data = b""
    with suppress(aiohttp.ClientError, OSError):
        data = await wait_for(_read(response, ERROR_BODY_BYTES), ERROR_BODY_SECS)
    # Gemini wraps its error in an array.
    body = wire.decode(data.strip().removeprefix(b"[").removesuffix(b"]"))
    if body is None:
        is_text = response.content_type == "text/plain"
        body = {"error": data.decode(errors="replace") if is_text else ""}
    failure = read_failure(body, response.status)
    failure.retry_after = asked_wait(response.headers)
    if (told := response.headers.get("x-should-retry")) in ("true", "false"):
        failure.retry = told == "true"
    return failure


def asked_wait(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def _broken(error: Exception, seconds: float) -> Failure:
    """The library's own message is not repeated: it can hold a proxy's password."""
    if isinstance(error, aiohttp.ClientSSLError):
        return Failure("has no valid TLS certificate", "Check `base_url`.", retry=False)
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return Failure("cannot be reached", "Check `base_url`, and that the server is running.")
    if isinstance(error, TimeoutError):
        return Failure(f"gave no answer for {seconds:g} s")
    return Failure(f"dropped the connection ({type(error).__name__})")
