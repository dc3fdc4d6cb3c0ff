"""An MCP server's tools. One connection serves all of an agent's conversations."""

import asyncio
import hashlib
import logging
import re
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, closing
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CONNECTION_CLOSED, CallToolResult

from cauce.core.environment import Environment, secret
from cauce.core.errors import StartError, first_cause
from cauce.core.messages import ToolCall
from cauce.core.processes import Launcher
from cauce.core.rules import Verdict
from cauce.core.settings import McpServerSettings
from cauce.core.tools import Tool, ToolError, ToolSpec
from cauce.output.scanner import Scanner
from cauce.permissions.tool_rules import ToolRules
from cauce.tools.mcp_stdio import EXIT_SECS, stdio_transport
from cauce.tools.stderr_log import StderrLog
from cauce.waiting import wait_for

log = logging.getLogger(__name__)

START_SECS = 60.0
_MAX_PAGES = 100
_NAME_CHARS = 64  # The most that OpenAI takes.


class McpServer:
    """The connection to one server, made when needed. A `ToolFactory` owns it."""

    def __init__(
        self,
        name: str,
        settings: McpServerSettings,
        env: dict[str, str],
        folder: Path,
        scanner: Scanner,
        environ: Environment,
        launcher: Launcher,
    ) -> None:
        self._name = name
        self._settings = settings
        passed = {name: environ[name] for name in settings.pass_env if name in environ}
        self._env = env | passed | settings.env
        self._launcher = launcher
        self._folder = folder
        self._scanner = scanner
        self._token = settings.token_env and secret(environ, settings.token_env, "token_env")
        self._connecting = asyncio.Lock()
        self._holder: asyncio.Task[None] | None = None
        self._client: Client | None = None

    async def tools(self, rules: ToolRules) -> list[Tool]:
        client, cursor = await self._connect(), None
        found: list[Tool] = []
        for _ in range(_MAX_PAGES):
            try:
                page = await wait_for(client.list_tools(cursor=cursor), START_SECS)
            except (MCPError, TimeoutError) as error:
                raise StartError(f"the MCP server {self._name} lists no tools: {error}") from None
            for tool in page.tools:
                name = f"mcp__{self._name}__{tool.name}"
                spec = ToolSpec(_safe(name), tool.description or tool.name, tool.input_schema)
                found.append(_McpTool(self, tool.name, spec, rules.judge(name)))
            if not (cursor := page.next_cursor):
                break
        return found

    async def call(self, tool: str, call: ToolCall) -> CallToolResult:
        """A call is never repeated. After a lost connection, the next one connects anew."""
        try:
            return await (await self._connect()).call_tool(tool, call.arguments)
        except MCPError as error:
            if error.code == CONNECTION_CLOSED:
                await self.close()
            raise ToolError(f"The MCP server failed: {error}") from None

    async def close(self) -> None:
        holder, self._holder, self._client = self._holder, None, None
        if holder:
            holder.cancel()
            await asyncio.gather(holder, return_exceptions=True)

    async def _connect(self) -> Client:
        async with self._connecting:
            if self._client is None or self._holder is None or self._holder.done():
                await self.close()
                ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
                self._holder = holder = asyncio.create_task(self._hold(ready))
                either: list[asyncio.Future[Any]] = [ready, holder]
                await asyncio.wait(either, timeout=START_SECS, return_when="FIRST_COMPLETED")
                if not ready.done():
                    error = holder.exception() if holder.done() else None
                    cause = repr(first_cause(error)) if error else "it gave no answer"
                    await self.close()
                    raise StartError(
                        f"the MCP server {self._name} did not start: {cause}. "
                        "Check its `command` or `url`."
                    )
                self._client = ready.result()
            return self._client

    async def _hold(self, ready: asyncio.Future[Client]) -> None:
        """The library's connection must be opened and closed by one task."""
        async with AsyncExitStack() as stack:
            if url := self._settings.url:
                client = await self._over_http(url, stack)
            else:
                client = await self._over_stdio(stack)
            ready.set_result(await stack.enter_async_context(client))
            await asyncio.Event().wait()

    async def _over_http(self, url: str, stack: AsyncExitStack) -> Client:
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None))
        await stack.enter_async_context(http)
        return Client(streamable_http_client(url, http_client=http))

    async def _over_stdio(self, stack: AsyncExitStack) -> Client:
        stderr = stack.enter_context(closing(StderrLog(self._name, self._scanner)))
        argv = [str(self._settings.command), *self._settings.args]
        server = await self._launcher.start(
            argv, cwd=self._folder, env=self._env, stderr=stderr.write, sweep=True
        )
        stack.push_async_callback(server.end, EXIT_SECS)
        return Client(stdio_transport(self._name, server))


class _McpTool(Tool):
    """One tool of a server, under a name that every model API takes."""

    def __init__(self, server: McpServer, name: str, spec: ToolSpec, verdict: Verdict) -> None:
        self._server, self._name = server, name
        self.spec, self.verdict = spec, verdict

    async def run(self, call: ToolCall) -> AsyncGenerator[str, None]:
        result = await self._server.call(self._name, call)
        texts = [
            getattr(getattr(block, "resource", block), "text", None) or f"[{block.type}]"
            for block in result.content
        ]
        text = "\n".join(texts) or str(result.structured_content or "[No output.]")
        if result.is_error:
            raise ToolError(text)
        yield text


def _safe(name: str) -> str:
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if safe == name and len(name) <= _NAME_CHARS:
        return name
    return f"{safe[: _NAME_CHARS - 7]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
