"""From the config to agents that are ready to answer."""

import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from cauce.agent.agent import Agent
from cauce.agent.confinement import SandboxSpec
from cauce.agent.spec import AgentSpec, Model
from cauce.agent.work.context import WorkSpec
from cauce.app.boundary import boundary_of
from cauce.app.setup import config_scanner
from cauce.app.workspaces import open_workspace, project_of
from cauce.config.load import AgentConfig, Config, ModelConfig
from cauce.core.errors import ConfigError, missing_extra
from cauce.core.events import Usage
from cauce.core.processes import Launcher
from cauce.core.rules import Boundary
from cauce.core.session import Host
from cauce.core.settings import BudgetSettings, ModelSettings
from cauce.output.scanner import Scanner
from cauce.process import orphans
from cauce.process.launcher import PlainLauncher
from cauce.providers.registry import default_registry
from cauce.tasks import Tasks
from cauce.tools.factory import ToolFactory
from cauce.workspace.kept import Kept
from cauce.workspace.workspace import Workspace
from cauce.workspace.worktrees import Worktrees

if TYPE_CHECKING:
    from cauce.cluster.link import Link

log = logging.getLogger(__name__)

_GATHER_SECS = 0.04  # Less than any reader notices.


class Agents:
    """A config's agents. The service or the command that makes it owns it.

    Each is started once, when first asked for, and lives until `stack` unwinds.
    """

    def __init__(
        self,
        config: Config,
        stack: AsyncExitStack,
        folder: Path | None = None,
        worker_dir: Path | None = None,
        launcher: Launcher | None = None,
        tell: Callable[[str], None] = log.info,
        can_schedule: bool = False,
        scanner: Scanner | None = None,
    ) -> None:
        """`folder` is where an agent without a `working_dir` works: `chat` and `run` have one.

        `worker_dir` is a worker's own state folder. There, every agent runs in place.
        """
        self._config = config
        self._stack = stack
        self._folder = folder
        self._worker_dir = worker_dir
        self._state_dir = worker_dir or config.state_dir
        self._registry = default_registry()
        self._scanner = scanner or config_scanner(config)
        self._launcher = launcher or PlainLauncher(orphans.new_owner())
        self._tell = tell
        self._can_schedule = can_schedule
        self._asked_for: set[str] = set()
        self.started: dict[str, Host] = {}
        self.nats: Link | None = None

    async def get(self, name: str | None, model: str | None = None) -> Host:
        host = await self._get(self._config.agent(name, model))
        self._asked_for.add(host.name)
        return host

    async def link(self) -> "Link":
        with self._config.blame("cluster"):
            if (settings := self._config.settings.cluster) is None:
                raise ConfigError("add a `cluster` section with a `url`.")
            if not find_spec("nats"):
                raise missing_extra("cluster", "`cluster`")
            from cauce.cluster.link import Link

            if self.nats is None:
                link = Link(settings, self._config.environ, bool(self._worker_dir))
                self.nats = await self._stack.enter_async_context(link)
        return self.nats

    async def _get(self, agent: AgentConfig) -> Host:
        if agent.name in self.started:
            return self.started[agent.name]
        if (label := agent.entry.runs_on) and not self._worker_dir:
            link = await self.link()
            from cauce.cluster.remote import RemoteAgent

            if agent.settings.background:
                log.warning("%s: `background` is off for an agent on a worker", agent.name)
            models = [each.name for each in agent.models]
            self.started[agent.name] = RemoteAgent(
                link, agent.name, label, models, self._config.budget_of(agent)
            )
        else:
            delegates = [await self._get(self._config.agent(each)) for each in agent.delegates]
            with self._config.blame("agents", agent.index, "model_config"):
                self.started[agent.name] = await self._start(agent, delegates)
        return self.started[agent.name]

    def keep_spares(self) -> None:
        tasks = Tasks()
        self._stack.push_async_callback(tasks.close)
        for name in self._asked_for:
            if isinstance(host := self.started[name], Agent):
                tasks.spawn(host.keep_spares())

    async def check(self, agent: AgentConfig) -> str:
        """Tries all that `get` would start, and each model's key."""
        boundary, found = self._boundary(agent), []
        factory = self._tool_factory(boundary)
        with self._config.blame("agents", agent.index, "model_config"):
            _, sandbox = await self._workspace(agent, agent.settings, boundary)
            for each in (agent.model, *agent.fallback, *agent.alternatives):
                model = await self._model(each, boundary, factory)
                found.append(f"{model.name}: {await model.provider.check()}".removesuffix("."))
                await _check_price(model)
        if sandbox:
            found.append("its sandbox starts")
        return "; ".join(found)

    async def release_worktree(self, name: str, state: dict[str, str]) -> bool:
        """For a deleted conversation. Returns whether the worktree is gone. It starts no agent."""
        agent = self._config.agent(name)
        workspace, sandbox = await self._workspace(agent, agent.settings, self._boundary(agent))
        kept = await workspace.release(state)
        if sandbox:
            await sandbox.homes.remove(state)
        return not kept

    async def kept_worktrees(self, agent: AgentConfig) -> list[Kept]:
        """Those that its conversations have left. It starts no agent."""
        with self._config.blame("agents", agent.index, "model_config"):
            workspace, _ = await self._workspace(agent, agent.settings, self._boundary(agent))
        return await workspace.kept() if isinstance(workspace, Worktrees) else []

    async def _start(self, agent: AgentConfig, delegates: list[Host]) -> Agent:
        boundary = self._boundary(agent)
        factory = self._tool_factory(boundary)
        settings = self._in_folder(agent.settings)
        # First, since it refuses a folder from which a tool's code would be run outside a sandbox.
        workspace, sandbox = await self._workspace(agent, settings, boundary)
        model = await self._model(agent.model, boundary, factory)
        if line := await model.provider.start():
            self._tell(f"{agent.name}: {line}")
        spec = AgentSpec(
            agent.name,
            model,
            workspace,
            self._work_spec(agent.settings, boundary),
            project_of(self._config, agent.name, settings, self._state_dir),
            [await self._model(each, boundary, factory) for each in agent.fallback],
            [await self._model(each, boundary, factory) for each in agent.alternatives],
            [(each, self._config.agent(each.name).entry.description) for each in delegates],
            sandbox,
            background=settings.has_background and not self._worker_dir,
        )
        for each in spec.models.values():
            await _check_price(each)
        return Agent(spec, self._config.budget_of(agent))

    async def _model(self, model: ModelConfig, boundary: Boundary, factory: ToolFactory) -> Model:
        settings = self._in_folder(model.settings)
        boundary = replace(boundary, withheld=boundary.withheld - {settings.key_variable})
        provider = self._registry.build(
            model.resolved,
            settings,
            boundary=boundary,
            gather_secs=_GATHER_SECS,
            environ=self._config.environ,
            launcher=self._launcher,
        )
        self._stack.push_async_callback(provider.close)
        if settings.sandbox and provider.has_own_sessions and not provider.supports_sandbox:
            raise ConfigError(
                f"{model.name} runs tools by itself, and not in a sandbox.", ("sandbox",)
            )
        tools = await factory.tools_for(settings)
        return Model(model.name, settings, provider, tools.rules, tools.at)

    def _work_spec(self, settings: ModelSettings, boundary: Boundary) -> WorkSpec:
        environ = self._config.environ
        env = boundary.command_env(settings, environ)
        return WorkSpec(
            settings.check_settings, env, self._launcher, boundary, environ, self._scanner
        )

    def _in_folder(self, settings: ModelSettings) -> ModelSettings:
        if self._folder and not settings.working_dir:
            return msgspec.structs.replace(settings, working_dir=str(self._folder))
        return settings

    def _boundary(self, agent: AgentConfig) -> Boundary:
        return boundary_of(self._config, agent, self._worker_dir)

    def _tool_factory(self, boundary: Boundary) -> ToolFactory:
        return ToolFactory(
            boundary,
            self._config.folder,
            self._scanner,
            self._config.environ,
            self._launcher,
            self._stack,
            self._can_schedule,
        )

    async def _workspace(
        self, agent: AgentConfig, settings: ModelSettings, boundary: Boundary
    ) -> tuple[Workspace, SandboxSpec | None]:
        return await open_workspace(
            self._config, agent, settings, boundary, self._state_dir, self._launcher
        )


async def _check_price(model: Model) -> None:
    has_budget = model.settings.budget != BudgetSettings()
    if has_budget and (await model.provider.price(Usage(1, 1))).unpriced:
        raise ConfigError(
            f"the price of {model.name} is unknown, so no budget can be kept. Give it, in US "
            "dollars for a million tokens, as `price: {input: …, output: …}`.",
            ("budget",),
        )
