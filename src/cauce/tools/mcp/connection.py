"""One run of an MCP server's program, or one session with a server over HTTP."""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from cauce.core.errors import StartError, first_cause
from cauce.core.lines import MAX_LINE_BYTES
from cauce.core.processes import Child, Launcher
from cauce.core.settings import McpServerSettings
from cauce.output.scanner import Scanner
from cauce.tools.mcp.lenience import lenient
from cauce.tools.mcp.stdio import EXIT_SECS, stdio_transport
from cauce.tools.stderr_log import StderrLog
from cauce.waiting import cancel_all, wait_for

START_SECS = 60.0


@dataclass(frozen=True)
class Endpoint:
    """All that it takes to start or to reach a server. It is a value."""

    name: str
    settings: McpServerSettings
    token: str | None
    env: dict[str, str]
    folder: Path
    launcher: Launcher
    scanner: Scanner


class Connection:
    """One connection, which opens when it is made and never again. An `McpServer` owns it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._program: Child | None = None
        self._failure = "it gave no answer"
        self._in_doubt = False
        self._users = 0
        self._holding = asyncio.create_task(self._hold())
        self._closing: asyncio.Task[None] | None = None

    @property
    def is_idle(self) -> bool:
        return self._users == 0

    async def wait_until_open(self) -> None:
        either: list[asyncio.Future[Any]] = [self._client, self._holding]
        await asyncio.wait(either, timeout=START_SECS, return_when="FIRST_COMPLETED")
        if not self._client.done():
            await self.close()
            name = self._endpoint.name
            if self._endpoint.settings.url:
                raise StartError(
                    f"the MCP server {name} cannot be reached: {self._failure}. "
                    "Check its `url` and `token_env`."
                )
            raise StartError(
                f"the MCP server {name} did not start: {self._failure}. Check its `command`."
            )

    async def works(self) -> bool:
        """After any error, a request that changes nothing finds out.

        The error itself does not tell: not every server says 404 for a session that it has lost.
        """
        if self._closing or self._holding.done() or not self._client.done():
            return False
        if self._program and self._program.exit_code is not None:
            return False
        if self._in_doubt:
            try:
                await wait_for(self._client.result().list_tools(), START_SECS)
            except (MCPError, TimeoutError, ValueError):
                return False
            self._in_doubt = False
        return True

    @contextmanager
    def use(self) -> Iterator[Client]:
        self._users += 1
        try:
            yield self._client.result()
        except MCPError:
            self._in_doubt = True
            raise
        finally:
            self._users -= 1

    async def close(self) -> None:
        """It goes on closing if the wait is cancelled."""
        if self._closing is None:
            self._closing = asyncio.create_task(cancel_all([self._holding]))
        await asyncio.wait([self._closing])

    async def _hold(self) -> None:
        """The library's client must be opened and closed by one task."""
        try:
            async with AsyncExitStack() as stack:
                if url := self._endpoint.settings.url:
                    transport = await self._over_http(url, stack)
                else:
                    transport = await self._over_stdio(stack)
                # To check a result, the library would list the tools after the call. A 404 for
                # that would look like one for the call, which would then be made twice.
                client = Client(transport, middleware=[lenient], validate_tool_results=False)
                self._client.set_result(await stack.enter_async_context(client))
                await asyncio.Event().wait()
        except Exception as error:
            cause = first_cause(error)
            self._failure = str(cause) or repr(cause)

    async def _over_http(self, url: str, stack: AsyncExitStack) -> AbstractAsyncContextManager[Any]:
        token = self._endpoint.token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None))
        await stack.enter_async_context(http)
        return streamable_http_client(
            url,
            http_client=http,
            max_sse_event_size=MAX_LINE_BYTES,  # The default, 1 MiB, is less than a screenshot.
            keep_open_on_network_error=True,
        )

    async def _over_stdio(self, stack: AsyncExitStack) -> AbstractAsyncContextManager[Any]:
        endpoint, settings = self._endpoint, self._endpoint.settings
        stderr = stack.enter_context(closing(StderrLog(endpoint.name, endpoint.scanner)))
        self._program = await endpoint.launcher.start(
            [str(settings.command), *settings.args],
            cwd=endpoint.folder,
            env=endpoint.env,
            stderr=stderr.write,
            sweep=True,
        )
        stack.push_async_callback(self._program.end, EXIT_SECS)
        return stdio_transport(endpoint.name, self._program)
