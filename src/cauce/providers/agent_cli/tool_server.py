"""cauce's own tools, served to a CLI as one MCP server on a socket in its private folder."""

import asyncio
import itertools
import shutil
import sys
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from cauce.core import wire
from cauce.core.errors import StartError
from cauce.core.messages import ToolCall, ToolResult
from cauce.core.wire import Json
from cauce.providers.agent_cli import mcp
from cauce.providers.agent_cli.launch import Launch
from cauce.providers.agent_cli.rpc import MAX_OPEN_REQUESTS, METHOD_NOT_FOUND
from cauce.tasks import Tasks

SERVER = "cauce"
CALL_SECS = 7 * 86400
"""For a CLI's limit on a call. The room's own limit ends the wait for a person."""
MAX_MESSAGE_BYTES = 32 << 20
_MAX_CONNECTIONS = 8
_PROGRESS_SECS = 20.0
_BRIDGE = Path(__file__).with_name("bridge.py")
_SOCKET = "tools"


def bridge_command(scratch: Path | str) -> list[str]:
    """What the CLI starts as its MCP server."""
    python = str(Path(sys.executable).resolve())
    return [python, "-IS", f"{scratch}/{_BRIDGE.name}", f"{scratch}/{_SOCKET}"]


class ToolServer:
    """The CLI's process owns it. Whatever reaches the socket, each call is judged by `run`."""

    def __init__(self, launch: Launch, run: Callable[[ToolCall], Awaitable[ToolResult]]) -> None:
        renamed = dict(launch.cli.renamed)
        # The CLIs put the server's name before a tool's, and APIs take only 64 characters.
        self._offered = {
            renamed.get(spec.name, spec.name.removeprefix("mcp__")): spec for spec in launch.offered
        }
        self._added_argument = launch.cli.added_argument
        self._run = run
        self._tasks = Tasks()
        self._calls: dict[str, asyncio.Task[None]] = {}
        self._connections = 0
        self._server: asyncio.Server | None = None

    async def start(self, scratch: Path) -> None:
        shutil.copy(_BRIDGE, scratch)
        try:
            self._server = await asyncio.start_unix_server(
                self._serve, scratch / _SOCKET, limit=MAX_MESSAGE_BYTES
            )
        except OSError as error:
            raise StartError(f"cannot make a socket in {scratch}: {error}. Set TMPDIR.") from None

    async def close(self) -> None:
        if self._server:
            self._server.close()
        await self._tasks.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def send(message: Json) -> None:
            if not writer.is_closing():
                writer.write(wire.encode({"jsonrpc": "2.0", **message}))

        self._tasks.adopt_current()
        self._connections += 1
        try:
            # Python 3.11 logs an error for a connection's task that ends as cancelled.
            with suppress(ConnectionError, ValueError, asyncio.CancelledError):
                while self._connections <= _MAX_CONNECTIONS and (line := await reader.readline()):
                    self._take(wire.decode(line) or {}, send)
                    await writer.drain()
        finally:
            self._connections -= 1
            writer.close()

    def _take(self, message: Json, send: Callable[[Json], None]) -> None:
        params, answer = wire.table(message, "params"), {"id": message.get("id")}
        match message.get("method"):
            case "initialize":
                send(answer | {"result": mcp.initialized(SERVER, params)})
            case "ping":
                send(answer | {"result": {}})
            case "tools/list":
                send(answer | {"result": mcp.listed(self._offered)})
            case "tools/call" if self._can_take(params):
                key = str(message.get("id"))
                self._calls[key] = task = self._tasks.spawn(self._call(params, answer, send))
                task.add_done_callback(lambda _: self._calls.pop(key, None))
            case "notifications/cancelled":
                if given_up := self._calls.get(str(params.get("requestId"))):
                    given_up.cancel()
            case _ if "id" in message:
                send(answer | {"error": {"code": METHOD_NOT_FOUND, "message": "Not available"}})

    def _can_take(self, params: Json) -> bool:
        return wire.text(params, "name") in self._offered and len(self._calls) < MAX_OPEN_REQUESTS

    async def _call(self, params: Json, answer: Json, send: Callable[[Json], None]) -> None:
        name = self._offered[params["name"]].name
        call = ToolCall(uuid.uuid4().hex, name, wire.table(params, "arguments"))
        call.arguments.pop(self._added_argument, None)
        token = wire.table(params, "_meta").get("progressToken")
        beating = self._tasks.spawn(_show_progress(token, send))
        try:
            send(answer | {"result": mcp.called(await self._run(call))})
        finally:
            beating.cancel()


async def _show_progress(token: object, send: Callable[[Json], None]) -> None:
    """By MCP's rules, a client may then wait beyond its own time limit."""
    if token is None:
        return
    for beat in itertools.count(1):
        await asyncio.sleep(_PROGRESS_SECS)
        params = {"progressToken": token, "progress": beat}
        send({"method": "notifications/progress", "params": params})
