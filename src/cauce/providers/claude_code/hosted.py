"""cauce's own tools, served to the CLI as MCP servers that live in this process."""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import aclosing

from cauce.core import wire
from cauce.core.events import ApprovalRequest, Question, RequestWithdrawn, SessionEvent
from cauce.core.messages import ToolCall, ToolResult
from cauce.core.tools import Tools, ToolSpec
from cauce.core.wire import Json
from cauce.providers.agent_cli import mcp

OWN = "mcp__cauce__"


def cli_name(tool: str) -> str:
    return tool if tool.startswith("mcp__") else OWN + tool


def servers_of(tools: Tools | None) -> dict[str, dict[str, ToolSpec]]:
    """The tools by server, and by their name in it."""
    servers: dict[str, dict[str, ToolSpec]] = {}
    for spec in tools.specs if tools else []:
        _, server, name = cli_name(spec.name).split("__", 2)
        servers.setdefault(server, {})[name] = spec
    return servers


class HostedTools:
    """Answers the CLI's MCP messages, and runs each call in a task. A `LiveProcess` owns it."""

    def __init__(
        self,
        tools: Tools | None,
        respond: Callable[[str, Json], None],
        emit: Callable[[SessionEvent], None],
    ) -> None:
        self._tools = tools
        self._servers = servers_of(tools)
        self._respond = respond
        self._emit = emit
        self._calls: set[asyncio.Task[None]] = set()
        self._open_requests: set[str] = set()
        self.denied: set[str] = set()
        """The ids of the calls that were refused."""

    @property
    def busy(self) -> bool:
        return bool(self._calls)

    @property
    def waiting(self) -> bool:
        """Whether a person is being asked."""
        return bool(self._open_requests)

    def settle(self, request_id: str) -> None:
        self._open_requests.discard(request_id)

    def feed(self, control_id: str, request: Json) -> None:
        server, message = wire.text(request, "server_name"), wire.table(request, "message")
        offered, params = self._servers.get(server, {}), wire.table(message, "params")

        def reply(result: Json) -> None:
            response = {"jsonrpc": "2.0", "id": message.get("id", 0), "result": result}
            self._respond(control_id, {"mcp_response": response})

        match message.get("method"):
            case "initialize":
                reply(mcp.initialized(server, params))
            case "tools/list":
                reply(mcp.listed(offered))
            case "tools/call" if spec := offered.get(wire.text(params, "name")):
                call_id = wire.text(wire.table(params, "_meta"), "claudecode/toolUseId")
                call = ToolCall(
                    call_id or uuid.uuid4().hex, spec.name, wire.table(params, "arguments")
                )
                self._calls.add(task := asyncio.create_task(self._run(call, reply)))
                task.add_done_callback(self._calls.discard)
            case _:
                reply({})

    async def cancel(self) -> None:
        for task in self._calls:
            task.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
        self._open_requests.clear()

    async def _run(self, call: ToolCall, reply: Callable[[Json], None]) -> None:
        assert self._tools
        async with aclosing(self._tools.run(call)) as steps:
            async for step in steps:
                if isinstance(step, ToolResult):
                    if step.denied:
                        self.denied.add(call.id)
                    reply(mcp.called(step))
                    continue
                if isinstance(step, ApprovalRequest | Question):
                    self._open_requests.add(step.id)
                elif isinstance(step, RequestWithdrawn):
                    self.settle(step.id)
                self._emit(step)
