"""The socket through which `cauce send` reaches the running service.

It lies among the keys in the state folder, which no sandbox sees, and only its owner may open it.
A connection carries one request and one result, each as MessagePack up to the end of its stream.
"""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import msgspec

from cauce.config.triggers import TargetSettings
from cauce.core.channel import MAX_FILE_BYTES
from cauce.core.errors import CauceError, ConfigError, StartError
from cauce.tasks import Tasks

MAX_REQUEST_BYTES = MAX_FILE_BYTES + (4 << 20)
_LONGEST_PATH_BYTES = 100
"""The system takes little more as a socket's address."""


class SendRequest(msgspec.Struct, frozen=True, kw_only=True):
    """What `cauce send` asks of the service."""

    channel: str
    room: str
    thread: str = ""
    agent: str = ""
    text: str = ""
    file_name: str = ""
    file: bytes | None = None
    ask: bool = False
    key: str = ""

    @property
    def to(self) -> TargetSettings:
        return TargetSettings(
            channel=self.channel, room=self.room, thread=self.thread, agent=self.agent
        )


class _Result(msgspec.Struct, frozen=True):
    """What the script is told: a note beside a success, or the cause of a failure."""

    text: str
    failed: bool = False
    is_bad_usage: bool = False


async def send(state_dir: Path, request: SendRequest) -> str:
    """Returns the service's note, if it has one. Raises what it has refused."""
    path = _path(state_dir)
    try:
        with _short_name(path) as name:
            reader, writer = await asyncio.open_unix_connection(name)
    except PermissionError:
        raise CauceError("only the user that runs the service can send through it.") from None
    except OSError:
        raise CauceError(f"no service is running on {state_dir}. Start `cauce serve`.") from None
    try:
        writer.write(msgspec.msgpack.encode(request))
        writer.write_eof()
        result = msgspec.msgpack.decode(await reader.read(), type=_Result)
    except (OSError, msgspec.DecodeError):
        raise CauceError(
            "the service ended before it answered. With `--key`, it is safe to send this again."
        ) from None
    finally:
        writer.close()
    if result.failed:
        raise ConfigError(result.text) if result.is_bad_usage else CauceError(result.text)
    return result.text


@asynccontextmanager
async def listening(
    state_dir: Path, carry_out: Callable[[SendRequest], Awaitable[str]]
) -> AsyncIterator[None]:
    """Call it with the state folder's lock held, as it replaces any socket that is there."""
    path, tasks = _path(state_dir), Tasks()

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.spawn(_serve(reader, writer, carry_out))

    server = await asyncio.start_unix_server(connected, sock=_bound_socket(path))
    try:
        yield
    finally:
        server.close()
        await tasks.close()
        path.unlink(missing_ok=True)


async def _serve(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    carry_out: Callable[[SendRequest], Awaitable[str]],
) -> None:
    try:
        try:
            result = _Result(await carry_out(await _read_request(reader)))
        except CauceError as error:
            result = _Result(str(error), failed=True, is_bad_usage=isinstance(error, ConfigError))
        with suppress(ConnectionError):
            writer.write(msgspec.msgpack.encode(result))
            await writer.drain()
    finally:
        writer.close()


async def _read_request(reader: asyncio.StreamReader) -> SendRequest:
    """A request within the limit ends its stream before so many bytes have been read."""
    try:
        await reader.readexactly(MAX_REQUEST_BYTES + 1)
    except asyncio.IncompleteReadError as ended:
        with suppress(msgspec.DecodeError):
            return msgspec.msgpack.decode(ended.partial, type=SendRequest)
    raise CauceError("the service could not read the request. Use the same version of cauce.")


def _bound_socket(path: Path) -> socket.socket:
    """Nobody can connect before it listens, and by then it has its mode."""
    sock = socket.socket(socket.AF_UNIX)
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.unlink(missing_ok=True)
        with _short_name(path) as name:
            sock.bind(name)
        path.chmod(0o600)
    except OSError as error:
        sock.close()
        raise StartError(f"cannot make {path}: {error.strerror or error}") from None
    return sock


@contextmanager
def _short_name(path: Path) -> Iterator[str]:
    """On Linux, a path that is too long is reached through a descriptor of its folder."""
    if len(bytes(path)) <= _LONGEST_PATH_BYTES:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def _path(state_dir: Path) -> Path:
    return state_dir / "keys" / "send.sock"
