"""The sandbox's way out: an HTTP proxy, and the ports of the host's loopback that are listed.

It learns a connection's host and port, and after that only copies bytes.
"""

import asyncio
import base64
import re
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from cauce.core.environment import Environment
from cauce.core.hosts import NetworkHost, plain_address, read_host
from cauce.core.processes import ProtocolFactory
from cauce.network import proxy_for
from cauce.sandbox.gate import HostGate, Refused, private_refusal
from cauce.tasks import Tasks
from cauce.waiting import wait_for

MAX_HEAD_BYTES = 64 * 1024
DIAL_SECS = 10.0
_CHUNK_BYTES = 256 * 1024
_REQUEST = re.compile(r"([A-Z]{1,20}) ([!-~]+) (HTTP/1\.[01])")
_PLAIN_URL = re.compile(r"(?i)http://([^/?#]*)/?([^#]*)")
_OUR_HEADERS = ("host:", "connection:", "keep-alive:", "proxy-")


class Streams(NamedTuple):
    """The two directions of one connection."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class Request(NamedTuple):
    """What a client wants of the proxy."""

    host: NetworkHost
    head: bytes = b""
    """What the host is sent first. Empty for a tunnel."""


def read_request(head: bytes) -> Request | None:
    """`head` ends in a blank line. None unless it is a CONNECT, or a request for an http URL."""
    first, *headers = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
    if not (found := _REQUEST.fullmatch(first)):
        return None
    method, target, version = found.groups()
    if method == "CONNECT":
        host = read_host(target)
        return Request(host) if host and host.port else None
    url = _PLAIN_URL.fullmatch(target)
    if not url or not (host := read_host(url[1])):
        return None
    # One request for each connection, or the client would send the next host's down this one.
    lines = [f"{method} /{url[2]} {version}", f"Host: {host}", "Connection: close"]
    lines += [each for each in headers if not each.lower().startswith(_OUR_HEADERS)]
    return Request(NetworkHost(host.name, host.port or 80), _head(lines))


class Proxy:
    """Serves the connections of one running sandbox, whose `tasks` end them."""

    def __init__(
        self,
        gate: HostGate,
        environ: Environment,
        tasks: Tasks,
        expect_notes: Callable[[], Awaitable[None]],
    ) -> None:
        self._expect_notes = expect_notes
        self._gate = gate
        self._environ = environ
        self._tasks = tasks

    def http(self) -> ProtocolFactory:
        return self._service(self._serve_http)

    def forwarding_to(self, host: NetworkHost) -> ProtocolFactory:
        async def forward(client: Streams) -> None:
            await _splice(client, await self._dial(host))

        return self._service(forward)

    def _service(self, serve: Callable[[Streams], Awaitable[None]]) -> ProtocolFactory:
        async def run(client: Streams) -> None:
            try:
                with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
                    await serve(client)
            finally:
                client.writer.close()

        def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._tasks.spawn(run(Streams(reader, writer)))

        return lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(MAX_HEAD_BYTES), connected)

    async def _serve_http(self, client: Streams) -> None:
        reader, writer = client
        request = read_request(await reader.readuntil(b"\r\n\r\n"))
        if request is None:
            writer.write(_failure("400 Bad Request", "This proxy takes CONNECT and http:// URLs."))
            return
        await self._expect_notes()
        try:
            await self._gate.admit(request.host)
            server = await self._dial(request.host)
        except Refused as refusal:
            self._gate.link.tell_model(str(refusal))
            writer.write(_failure("403 Refused by the sandbox", str(refusal)))
            return
        except OSError as error:
            why = f"{request.host} cannot be reached: {error.strerror or error or 'no answer'}"
            writer.write(_failure("502 Bad Gateway", why))
            return
        if request.head:
            server.writer.write(request.head)
        else:
            writer.write(_head(["HTTP/1.1 200 Connection established"]))
        await _splice(client, server)

    async def _dial(self, host: NetworkHost) -> Streams:
        """The name is looked up once, and only an address that was judged is dialled."""
        upstream = self._upstream_for(host)
        try:
            addresses = host.addresses or list(map(plain_address, await look_up(host.name)))
        except OSError:
            if upstream is None:
                raise
            return await _tunnel(upstream, host)  # Behind a proxy there is often no DNS.
        allowed = [each for each in addresses if self._gate.policy.may_dial(each, host.port)]
        if not allowed:
            raise Refused(private_refusal(host, addresses[0]))
        if upstream and allowed == addresses and not allowed[0].is_loopback:
            return await _tunnel(upstream, host)
        for address in allowed[:-1]:
            with suppress(OSError):
                return await _connect(str(address), host.port)
        return await _connect(str(allowed[-1]), host.port)

    def _upstream_for(self, host: NetworkHost) -> SplitResult | None:
        """The proxy that cauce itself has to use."""
        url = proxy_for(f"{'http' if host.port == 80 else 'https'}://{host}", self._environ)
        if not url:
            return None
        return urlsplit(url if "://" in url else f"http://{url}")


async def look_up(name: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


async def _connect(address: str, port: int | None, tls: bool = False) -> Streams:
    reader, writer = await wait_for(
        asyncio.open_connection(address, port, ssl=tls or None), DIAL_SECS
    )
    return Streams(reader, writer)


async def _tunnel(proxy: SplitResult, host: NetworkHost) -> Streams:
    lines = [f"CONNECT {host} HTTP/1.1", f"Host: {host}"]
    if proxy.username:
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        lines.append(f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}")
    tls = proxy.scheme == "https"
    reader, writer = await _connect(proxy.hostname or "", proxy.port or (443 if tls else 80), tls)
    try:
        writer.write(_head(lines))
        answer = await wait_for(reader.readuntil(b"\r\n\r\n"), DIAL_SECS)
        if not re.match(rb"HTTP/1\.[01] 2", answer):
            raise OSError("the proxy that cauce uses refused it")
    except BaseException:
        writer.close()
        raise
    return Streams(reader, writer)


async def _splice(client: Streams, server: Streams) -> None:
    """Until both sides have finished sending, or either fails."""

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while data := await reader.read(_CHUNK_BYTES):
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof():
            writer.write_eof()

    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(copy(client.reader, server.writer))
            tasks.create_task(copy(server.reader, client.writer))
    except* OSError:
        pass
    finally:
        server.writer.close()


def _head(lines: list[str]) -> bytes:
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def _failure(status: str, text: str) -> bytes:
    body = f"{text}\n".encode()
    return _head([f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", "Connection: close"]) + body
