"""Finding and checking the config. Nothing is started, and no secret is read, until it is used."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Protocol

import msgspec
import platformdirs

from cauce.config.conform import conform, nearest, plain_key
from cauce.config.files import read_env
from cauce.config.schema import AGENT_KEYS, AgentEntry, FileSettings
from cauce.config.targets import Target, channel_named
from cauce.config.triggers import TargetSettings, TriggerSettings
from cauce.config.yaml_file import YamlFile
from cauce.core.environment import Environment
from cauce.core.errors import ConfigError, KeyPath, UnknownModel, spell_path
from cauce.core.settings import BudgetSettings, ChannelSettings, ModelSettings, OtherModel, Settings
from cauce.permissions.tool_rules import RULE_KEYS, ToolRules, with_inherited_rules

log = logging.getLogger(__name__)

ChannelReader = Callable[[Mapping[str, Any], Path], ChannelSettings]


class ModelReader(Protocol):
    """What the config needs of the registry of providers."""

    aliases: dict[str, str]

    def resolve(self, model: str) -> str: ...

    def read_settings(
        self, model: str, config: Mapping[str, Any], base: Path
    ) -> tuple[ModelSettings, list[str]]: ...


@dataclass(frozen=True)
class ModelConfig:
    """One of an agent's models."""

    name: str
    resolved: str
    """With any alias looked up."""
    settings: ModelSettings


@dataclass(frozen=True)
class AgentConfig:
    """An entry of `agents`, with the settings of each of its models."""

    entry: AgentEntry
    index: int
    model: ModelConfig
    fallback: list[ModelConfig]
    alternatives: list[ModelConfig]

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def settings(self) -> ModelSettings:
        return self.model.settings

    @property
    def models(self) -> list[ModelConfig]:
        return [self.model, *self.alternatives, *self.fallback]

    @property
    def delegates(self) -> list[str]:
        """Those of any of its models."""
        names = [name for model in self.models for name in model.settings.delegates]
        return list({name.strip().casefold(): name for name in names}.values())

    @property
    def key_variables(self) -> set[str]:
        return {name for each in self.models if (name := each.settings.key_variable)}


def _not_shared(own: ModelSettings, other: ModelSettings) -> list[str]:
    """The agent's keys that a model under `models` or `fallback` does not inherit."""
    keys = ["price"]
    if other.vendor != own.vendor:
        keys += ["base_url", "api_key_env"]
    if hasattr(own, "binary") and type(other) is not type(own):
        keys.append("binary")
    return keys


class Config:
    """A config file, read and checked, with the environment in which it is to run."""

    def __init__(
        self,
        source: YamlFile | dict[str, Any],
        models: ModelReader,
        channels: ChannelReader | None,
        environ: Environment,
    ) -> None:
        """Without a reader for them, the channels are ignored, as on a worker."""
        self._file = source if isinstance(source, YamlFile) else None
        self._models = models
        self._moved: set[KeyPath] = set()
        """The keys that were written beside a `model_config`, by the paths they now have in it."""
        self.path = self._file.path if self._file else None
        self.folder = self.path.absolute().parent if self.path else Path.cwd()
        data = source.data if isinstance(source, YamlFile) else source
        with self.blame():
            self.settings = conform(
                self._move_into_model_config(data or {}), FileSettings, self.folder
            )
        self.state_dir = Path(self.settings.state_dir or platformdirs.user_state_path("cauce"))
        for alias, model in self.settings.aliases.items():
            if model.startswith("claude-") and not model.startswith("claude-code"):
                model = f"anthropic/{model}"
            models.aliases[alias.strip().lower()] = model.strip()
        self.agents = [self._read_agent(index) for index in range(len(self.settings.agents))]
        self.channels: list[ChannelSettings] = []
        self.triggers: list[tuple[TriggerSettings, Target]] = []
        if channels:
            self._read_channels_and_triggers(channels)
        self.all_channels = self.channels
        """Also those that `serve_only` leaves out."""
        for agent in self.agents:
            with self.blame("agents", agent.index, "model_config"):
                self._check(agent)
        from_file = read_env(self.env_file) if self.path and self.env_file.is_file() else {}
        self.environ: Environment = {**from_file, **environ}
        self.overridden = {k: v for k, v in from_file.items() if self.environ[k] != v}
        """What the `.env` gives in vain, as the process has another value."""

    @property
    def env_file(self) -> Path:
        return self.folder / ".env"

    @property
    def channel_secrets(self) -> set[str]:
        """The variables that hold the channels' tokens, and the webhooks' secrets."""
        webhooks = [trigger.webhook for trigger in self.settings.triggers if trigger.webhook]
        return {name for each in [*self.all_channels, *webhooks] for name in secret_names(each)}

    @property
    def functions(self) -> list[str]:
        """The hook and the tools, each as `module:function`."""
        hook = self.settings.output.on_message_sending
        models = [model for agent in self.agents for model in agent.models]
        tools = [reference for model in models for reference in model.settings.tools]
        return [hook, *tools] if hook else tools

    def serve_only(self, channel: ChannelSettings) -> None:
        """The others' tokens are still masked, and kept from the agents."""
        self.channels = [channel]

    def agent(self, name: str | None = None, model: str | None = None) -> AgentConfig:
        """The agent of that name, or else the first; with `model` in place of its own."""
        for agent in self.agents:
            if name is None or agent.name.casefold() == name.strip().casefold():
                return self._with_model(agent, model) if model else agent
        raise ConfigError(
            f"there is no agent `{name}`. {nearest(str(name), (a.name for a in self.agents))}"
        )

    def target(self, to: TargetSettings) -> Target:
        channel = channel_named(to.channel, self.channels)
        address = channel.address(to.room.strip(), to.thread.strip())
        try:
            return Target(channel, address, self.agent(to.agent or channel.agent).name)
        except ConfigError as error:
            raise error.under("agent") from None

    def budget_of(self, agent: AgentConfig) -> BudgetSettings:
        """What a delegate spends is the caller's, so a caller with no limit takes the lowest."""
        theirs = [self.budget_of(self.agent(name)) for name in agent.delegates]
        limits = msgspec.structs.asdict(agent.settings.budget)
        for key, own in limits.items():
            lowest = min(filter(None, (getattr(each, key) for each in theirs)), default=None)
            limits[key] = own or lowest
        return BudgetSettings(**limits)

    @contextmanager
    def blame(self, *prefix: str | int) -> Iterator[None]:
        """Give file, line and key to a `ConfigError` about what stands under `prefix`."""
        try:
            yield
        except UnknownModel:
            raise
        except ConfigError as error:
            raise ConfigError(self.at((*prefix, *error.path), error.problem)) from None

    def at(self, path: KeyPath, problem: str) -> str:
        """The problem, after its file, line and key."""
        agent, in_model_config = path[:2], path[3:]  # As in `agents, 0, model_config, budget`.
        if path[:4] in self._moved:
            path = (*agent, *in_model_config)
        place = self._file.where(path) if self._file else spell_path(path[3:])
        return f"{place}: {problem}" if place else problem

    def _move_into_model_config(self, data: Any) -> Any:
        """Move into each `model_config` the keys that were written beside it."""
        top = data.items() if isinstance(data, dict) else ()
        agents: Any = next((value for key, value in top if plain_key(key) == "agents"), [])
        for index, agent in enumerate(agents if isinstance(agents, list) else [agents]):
            keys = {plain_key(key): key for key in agent} if isinstance(agent, dict) else {}
            for key in keys.keys() & set(AGENT_KEYS):
                home = keys.get("model_config", "model_config")
                agent[home] = inner = agent.get(home) or {}
                if not isinstance(inner, dict) or key in map(plain_key, inner):
                    raise ConfigError("this key is also in `model_config`.", ("agents", index, key))
                inner[key] = agent.pop(keys[key])
                self._moved.add(("agents", index, "model_config", key))
        return data

    def _with_model(self, agent: AgentConfig, name: str) -> AgentConfig:
        """A model that the agent lists keeps its own settings, and so its own rules."""
        for model in agent.models:
            if name.strip().casefold() in (model.name.casefold(), model.resolved.casefold()):
                fallback = [each for each in agent.fallback if each is not model]
                return replace(agent, model=model, fallback=fallback)
        return self._read_agent(agent.index, name)

    def _read_agent(self, index: int, other_model: str | None = None) -> AgentConfig:
        entry = self.settings.agents[index]
        name = (other_model or entry.model).strip()
        path = ("agents", index, "model_config")
        try:
            with self.blame(*path):
                settings, foreign = self._models.read_settings(
                    name, entry.model_config, self.folder
                )
        except UnknownModel as error:
            if other_model:
                raise
            raise ConfigError(self.at(("agents", index, "model"), error.problem)) from None
        for key in foreign:
            log.warning(self.at((*path, key), f"belongs to another provider; {name} ignores it."))
        with self.blame(*path):
            fallback = self._read_others(entry, settings, "fallback")
            alternatives = self._read_others(entry, settings, "models")
        model = ModelConfig(name, self._models.resolve(name), settings)
        return AgentConfig(entry, index, model, fallback, alternatives)

    def _read_others(self, entry: AgentEntry, own: ModelSettings, key: str) -> list[ModelConfig]:
        others = []
        for index, other in enumerate(getattr(own, key)):
            other = OtherModel(model=other) if isinstance(other, str) else other
            name = other.model.strip()
            shared = {plain_key(k): value for k, value in entry.model_config.items()}
            try:
                defaults, _ = self._models.read_settings(name, {}, self.folder)
                for kept_back in _not_shared(own, defaults):
                    shared.pop(kept_back, None)
                given = {plain_key(k): value for k, value in other.model_config.items()}
                settings = self._read_other(name, shared, given, own)
            except ConfigError as error:
                raise error.under(key, index) from None
            others.append(ModelConfig(name, self._models.resolve(name), settings))
        return others

    def _read_other(
        self, name: str, shared: dict[str, Any], given: dict[str, Any], own: ModelSettings
    ) -> ModelSettings:
        """The keys that a model is `given`, over those `shared` from the agent's `own` settings."""
        shared = {key: value for key, value in shared.items() if key not in RULE_KEYS}
        settings, _ = self._models.read_settings(name, shared | given, self.folder)
        inherited = {key: getattr(own, key) for key in RULE_KEYS if key not in given}
        settings = with_inherited_rules(settings, inherited)
        ToolRules(settings)  # Raises for a rule that names no tool.
        if settings.sandbox_settings != own.sandbox_settings:
            raise ConfigError(
                "an agent has one sandbox for all of its models. Move `sandbox` to the agent."
            )
        if settings.working_dir != own.working_dir and given.keys() & set(RULE_KEYS):
            raise ConfigError(
                "its rules would hold in the agent's folder, where a conversation stays. "
                "Remove `working_dir`, or make this model an agent of its own."
            )
        return msgspec.structs.replace(settings, working_dir=own.working_dir)

    def _read_channels_and_triggers(self, read_channel: ChannelReader) -> None:
        for index, entry in enumerate(self.settings.channels):
            with self.blame("channels", index):
                self.channels.append(self._with_agents(read_channel(entry, self.folder)))
        for index, trigger in enumerate(self.settings.triggers):
            with self.blame("triggers", index, "to"):
                self.triggers.append((trigger, self.target(trigger.to)))

    def _with_agents(self, channel: ChannelSettings) -> ChannelSettings:
        """With each name as its agent spells it. `agents` then always holds `agent`."""
        if not (channel.agent or channel.agents) and len(self.agents) > 1:
            raise ConfigError("the key `agent` is missing. Say which agent answers here.")

        def spelt(name: str | None, *path: str | int) -> str:
            try:
                return self.agent(name).name
            except ConfigError as error:
                raise error.under(*path) from None

        names = [spelt(name, "agents", index) for index, name in enumerate(channel.agents)]
        first = spelt(channel.agent or next(iter(names), None), "agent")
        if first not in names:
            names.insert(0, first)
        return msgspec.structs.replace(channel, agent=first, agents=list(dict.fromkeys(names)))

    def _check(self, agent: AgentConfig) -> None:
        ToolRules(agent.settings)
        models = [model.settings for model in agent.models]
        servers = [server for settings in models for server in settings.mcp_servers.values()]
        passed = [name for each in models for name in each.pass_env]
        passed += [name for server in servers for name in server.pass_env]
        if name := next((each for each in passed if each in self.channel_secrets), None):
            raise ConfigError(
                f"{name} is a channel's token or a webhook's secret; no agent gets it. Remove it.",
                ("pass_env",),
            )
        try:
            TopologicalSorter(self._delegation(agent)).prepare()
        except CycleError as error:
            cycle = " → ".join(reversed(error.args[1]))
            raise ConfigError(f"{cycle} is a cycle. Remove one step.", ("delegates",)) from None
        except ConfigError as error:
            raise error.under("delegates") from None

    def _delegation(self, agent: AgentConfig) -> dict[str, list[str]]:
        """Who delegates to whom, among the agents that this one can reach."""
        graph: dict[str, list[str]] = {}
        waiting = [agent]
        while waiting:
            if (each := waiting.pop()).name not in graph:
                delegates = list(map(self.agent, each.delegates))
                graph[each.name] = [delegate.name for delegate in delegates]
                waiting += delegates
        return graph


def secret_names(settings: Settings) -> list[str]:
    """The variables named by the `*_env` keys that hold one secret each."""
    values = msgspec.structs.asdict(settings)
    return [name for key, name in values.items() if key.endswith("_env") and isinstance(name, str)]


def find_config(given: Path | None) -> Path | None:
    if given is not None:
        return given.expanduser()
    for folder in (Path(), platformdirs.user_config_path("cauce")):
        for name in ("cauce.yaml", "cauce.yml"):
            if (folder / name).exists():
                return folder / name
    return None
