"""An agent's tools, from its models' settings. A tool that no rule grants does not exist."""

import logging
from contextlib import AsyncExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from cauce.config.imports import load_function
from cauce.core.background import Background
from cauce.core.environment import Environment, secret
from cauce.core.errors import ConfigError, missing_extra
from cauce.core.modes import ModeSwitch
from cauce.core.processes import Launcher, Sandbox
from cauce.core.rules import Boundary
from cauce.core.settings import McpServerSettings, ModelSettings
from cauce.core.tools import Tool
from cauce.output.scanner import Scanner
from cauce.permissions.judge import Judge
from cauce.permissions.tool_rules import READERS, WRITERS, ToolRules, function_name
from cauce.tools.background import TaskTool
from cauce.tools.commands import Bash, BashWithTasks, Git
from cauce.tools.context import ToolContext
from cauce.tools.functions import FunctionTool
from cauce.tools.read_file import ReadFile
from cauce.tools.schedule import ScheduleTool
from cauce.tools.send_file import SendFile
from cauce.tools.write_file import WriteFile

if TYPE_CHECKING:
    from cauce.tools.mcp.server import McpServer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelTools:
    """What one model may use, under its own rules. It is a value, which an agent holds."""

    rules: ToolRules
    boundary: Boundary
    environ: Environment
    env: dict[str, str]
    """The part of `environ` that a command gets."""
    launcher: Launcher
    added: list[Tool]
    """Python functions and MCP tools, which are the same in every folder."""

    def at(
        self, workdir: Path, sandbox: Sandbox | None, switch: ModeSwitch, background: Background
    ) -> list[Tool]:
        judge = Judge.within(sandbox, self.rules, self.boundary, workdir, self.environ, switch)
        context = ToolContext(judge, self.env, sandbox or self.launcher, sandbox)
        granted = self.rules.tools
        shell = [rule.written.lower() for rule in self.rules if rule.tool == "Bash"]
        has_bash = any(name.startswith("bash") for name in shell)
        tasks = TaskTool(context, background)
        built_in: list[tuple[Tool, bool]] = [
            (ReadFile(context), any(name in granted for name in READERS)),
            (WriteFile(context), any(name in granted for name in WRITERS)),
            (BashWithTasks(context, tasks) if background.is_on else Bash(context), has_bash),
            (tasks, has_bash and background.is_on),
            (Git(context), any(name.startswith("git") for name in shell)),
            (SendFile(context), "send_file" in granted),
        ]
        return [tool for tool, exists in built_in if exists] + self.added


class ToolFactory:
    """Makes the tools of an agent's models, which share an MCP server if they set it up alike.

    Whoever starts the agent owns it.
    """

    def __init__(
        self,
        boundary: Boundary,
        folder: Path,
        scanner: Scanner,
        environ: Environment,
        launcher: Launcher,
        stack: AsyncExitStack,
        can_schedule: bool = False,
    ) -> None:
        """MCP servers run in `folder`, until `stack` unwinds. Only a service `can_schedule`."""
        self._can_schedule = can_schedule
        self._boundary = boundary
        self._folder = folder
        self._scanner = scanner
        self._environ = environ
        self._launcher = launcher
        self._stack = stack
        self._servers: dict[bytes, McpServer] = {}
        self._named: set[str] = set()

    async def tools_for(self, settings: ModelSettings) -> ModelTools:
        rules, env = ToolRules(settings), self._boundary.command_env(settings, self._environ)
        added: list[Tool] = []
        for index, reference in enumerate(settings.tools):
            name = function_name(reference)
            try:
                tool = FunctionTool(name, load_function(reference), rules.judge(name))
            except ConfigError as error:
                raise error.under("tools", index) from None
            added += self._granted(name, [tool])
        server_env = self._boundary.outside_env(self._environ) if settings.sandbox else env
        for name, server in settings.mcp_servers.items():
            tools = await self._mcp_tools(name, server, server_env, rules)
            added += self._granted(f"mcp__{name}", tools)
        added = _without_namesakes(added)
        is_taken = "schedule" in [*map(function_name, settings.tools), *settings.delegates]
        # A model with no tool at all may be one whose API refuses tools.
        if self._can_schedule and rules.tools and not is_taken:
            added.append(ScheduleTool())
        return ModelTools(rules, self._boundary, self._environ, env, self._launcher, added)

    async def _mcp_tools(
        self, name: str, settings: McpServerSettings, env: dict[str, str], rules: ToolRules
    ) -> list[Tool]:
        if not find_spec("mcp"):
            raise missing_extra("mcp", "`mcp_servers`")
        from cauce.tools.mcp.tool import tools_of

        key = msgspec.json.encode([name, settings, env])
        if key not in self._servers:
            self._servers[key] = self._new_server(name, settings, env)
            self._stack.push_async_callback(self._servers[key].close)
        return await tools_of(self._servers[key], rules)

    def _new_server(
        self, name: str, settings: McpServerSettings, env: dict[str, str]
    ) -> "McpServer":
        from cauce.tools.mcp.connection import Endpoint
        from cauce.tools.mcp.server import McpServer

        try:
            token = settings.token_env and secret(self._environ, settings.token_env, "token_env")
        except ConfigError as error:
            raise error.under("mcp_servers", name) from None
        passed = {each: self._environ[each] for each in settings.pass_env if each in self._environ}
        env = env | passed | settings.env
        return McpServer(
            Endpoint(name, settings, token, env, self._folder, self._launcher, self._scanner)
        )

    def _granted(self, name: str, tools: list[Tool]) -> list[Tool]:
        """Warns for the first model only: a later one may leave a tool out on purpose."""
        granted = [tool for tool in tools if tool.verdict != "deny"]
        if not granted and name not in self._named:
            log.warning("%s is in neither allowed_tools nor ask_tools, so it is not offered", name)
        self._named.add(name)
        return granted


def _without_namesakes(tools: list[Tool]) -> list[Tool]:
    """An API refuses a request in which two tools have one name."""
    by_name: dict[str, Tool] = {}
    for tool in tools:
        if by_name.setdefault(tool.spec.name, tool) is not tool:
            log.warning("a second tool named %s is left out", tool.spec.name)
    return list(by_name.values())
