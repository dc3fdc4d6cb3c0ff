"""An agent as one config describes it, and how to tell whether another config describes it too."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import fields
from pathlib import Path

from cauce.agent.agent import Agent
from cauce.app.boundary import boundary_of
from cauce.app.uses import Uses
from cauce.config.files import system_prompt
from cauce.config.imports import load_function
from cauce.config.load import AgentConfig, Config
from cauce.core.errors import ConfigError
from cauce.core.rules import Boundary
from cauce.core.session import Host
from cauce.core.settings import WORKTREE, ModelSettings
from cauce.tasks import Tasks

Recipe = dict[str, object]
"""All that goes into a build, under the words by which a report names each part."""


class Build:
    """A started agent with its providers, MCP servers and spares. The `Roster` owns it.

    A reload replaces a build and never alters one, so a turn ends under the config it began with.
    """

    def __init__(
        self,
        agent: AgentConfig,
        host: Host,
        recipe: Recipe,
        stack: AsyncExitStack,
        delegates: list["Build"],
    ) -> None:
        self.host = host
        self.recipe = recipe
        self.shared_copy = ""
        """The kind of the one worktree in which all of its conversations work, if they do."""
        if agent.settings.working_dir == WORKTREE and agent.settings.worktree.shared:
            self.shared_copy = "clone" if agent.settings.sandbox else "linked"
        self.uses = Uses()
        """Its open sessions, and the builds that delegate to it."""
        self._stack = stack
        self._spares = Tasks()
        self._keeping: asyncio.Task[None] | None = None
        for delegate in delegates:
            delegate.uses.begin()
            stack.callback(delegate.uses.end)

    def clashes_with(self, other: "Build") -> bool:
        """Whether they need the shared worktree in different kinds, so only one may work there."""
        return {self.shared_copy, other.shared_copy} == {"clone", "linked"}

    def keep_spares(self, wanted: bool) -> None:
        if wanted and not self._keeping and isinstance(self.host, Agent):
            self._keeping = self._spares.spawn(self.host.keep_spares())
        elif self._keeping and not wanted:
            self._keeping.cancel()
            self._keeping = None

    async def close_once_unused(self) -> None:
        await self._spares.close()
        await self.uses.none_left()
        await self._stack.aclose()


def remote_recipe(config: Config, agent: AgentConfig) -> Recipe:
    """For an agent on a worker, whose own config has the rest."""
    names = [model.name for model in agent.models]
    return {"settings": (agent.name, agent.entry.runs_on, names, config.budget_of(agent))}


def local_recipe(
    config: Config, agent: AgentConfig, worker_dir: Path | None, delegates: list[Build]
) -> Recipe:
    models = [model.settings for model in agent.models]
    with config.blame("agents", agent.index, "model_config"):
        functions = [_functions(settings) for settings in models]  # They may set variables.
        prompts = [system_prompt(settings) for settings in models]
    boundary = boundary_of(config, agent, worker_dir)
    descriptions = [config.agent(name).entry.description for name in agent.delegates]
    return {
        "settings": (agent.name, agent.model, agent.alternatives, agent.fallback),
        "prompt": prompts,
        "tools": functions,
        "delegates": (delegates, descriptions),
        "variables": _variables(config, agent, boundary),
        "guarded files": _guarded(boundary),
    }


def differences(old: Recipe, new: Recipe) -> list[str]:
    return [part for part in new if old.get(part) != new[part]]


def _functions(settings: ModelSettings) -> list[object]:
    functions: list[object] = []
    for index, reference in enumerate(settings.tools):
        try:
            functions.append(load_function(reference))
        except ConfigError as error:
            raise error.under("tools", index) from None
    return functions


def _variables(config: Config, agent: AgentConfig, boundary: Boundary) -> dict[str, str]:
    """All that the agent can read. A plugin or a credential helper of git may use any of them."""
    own = set(agent.key_variables)
    for model in agent.models:
        own.update(model.settings.pass_env)
        for server in model.settings.mcp_servers.values():
            own.update(filter(None, [server.token_env, *server.pass_env]))
    withheld = boundary.withheld - own
    return {name: value for name, value in config.environ.items() if name not in withheld}


def _guarded(boundary: Boundary) -> list[object]:
    """The boundary but for its variables, which `_variables` covers. Order does not count."""
    values = [getattr(boundary, each.name) for each in fields(boundary) if each.name != "withheld"]
    return [set(value) if isinstance(value, tuple) else value for value in values]
