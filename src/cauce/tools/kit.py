"""An agent's tools, from its settings. A tool that no rule grants does not exist."""

import logging
import os
from contextlib import AsyncExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from cauce.config.imports import load_function
from cauce.core.errors import ConfigError, missing_extra
from cauce.core.rules import Boundary
from cauce.core.settings import ModelSettings
from cauce.core.tool_rules import READERS, WRITERS, ToolRules, function_name
from cauce.core.tools import Tool
from cauce.tools.commands import Bash, Git
from cauce.tools.functions import FunctionTool
from cauce.tools.place import Place
from cauce.tools.read_file import ReadFile
from cauce.tools.send_file import SendFile
from cauce.tools.write_file import WriteFile

log = logging.getLogger(__name__)


class Kit:
    def __init__(self, settings: ModelSettings, boundary: Boundary) -> None:
        self._settings = settings
        self._boundary = boundary
        self._rules = ToolRules(settings)
        self._env = boundary.command_env(settings, os.environ)
        self._shared: list[Tool] = []

    async def start(self, folder: Path, stack: AsyncExitStack) -> Self:
        """MCP servers run in `folder`, until `stack` unwinds."""
        for index, reference in enumerate(self._settings.tools):
            name = function_name(reference)
            try:
                tool = FunctionTool(name, load_function(reference), self._rules.judge(name))
            except ConfigError as error:
                raise error.under("tools", index) from None
            self._grant(name, [tool])
        for name, settings in self._settings.mcp_servers.items():
            if not find_spec("mcp"):
                raise missing_extra("mcp", "`mcp_servers`")
            from cauce.tools.mcp_servers import McpServer

            try:
                server = McpServer(name, settings, self._env, folder)
            except ConfigError as error:
                raise error.under("mcp_servers", name) from None
            stack.push_async_callback(server.close)
            self._grant(f"mcp__{name}", await server.tools(self._rules))
        return self

    def at(self, workdir: Path) -> list[Tool]:
        place, granted = Place(workdir, self._rules, self._boundary, self._env), self._rules.tools
        shell = [rule.written.lower() for rule in self._rules.rules if rule.tool == "Bash"]
        built_in: list[tuple[Tool, bool]] = [
            (ReadFile(place), any(name in granted for name in READERS)),
            (WriteFile(place), any(name in granted for name in WRITERS)),
            (Bash(place), any(name.startswith("bash") for name in shell)),
            (Git(place), any(name.startswith("git") for name in shell)),
            (SendFile(place), "send_file" in granted),
        ]
        return [tool for tool, exists in built_in if exists] + self._shared

    def _grant(self, name: str, tools: list[Tool]) -> None:
        granted = [tool for tool in tools if tool.verdict != "deny"]
        if not granted:
            log.warning("%s is in neither allowed_tools nor ask_tools, so it is not offered", name)
        self._shared += granted
