"""From the `model` key to a provider. A provider's module is imported only when it is needed."""

import logging
import os
import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

from cauce.config.conform import conform, keys_of, nearest, plain_key
from cauce.core.environment import Environment
from cauce.core.errors import ConfigError, UnknownModel
from cauce.core.processes import Launcher
from cauce.core.provider import Provider, ProviderSpec
from cauce.core.rules import Boundary
from cauce.core.settings import ModelSettings

log = logging.getLogger(__name__)

Factory = Callable[[ProviderSpec[Any]], Provider]

_BUILT_IN = {
    "claude-code": "cauce.providers.claude_code.provider:ClaudeCode",
    "codex": "cauce.providers.codex.provider:Codex",
    "gemini-cli": "cauce.providers.acp.gemini:GeminiCli",
    "opencode": "cauce.providers.acp.opencode:OpenCode",
    "acp": "cauce.providers.acp.any_agent:AnyAcpAgent",
    "anthropic": "cauce.providers.anthropic:Anthropic",
    "openai": "cauce.providers.openai_chat:OpenAIChat",
    "openai-responses": "cauce.providers.openai_responses:OpenAIResponses",
    "ollama": "cauce.providers.ollama:Ollama",
    "local": "cauce.providers.local.provider:Local",
}
ALIASES = {
    "sonnet": "anthropic/claude-sonnet-5-6",
    "haiku": "anthropic/claude-haiku-5-5",
    "opus": "anthropic/claude-opus-5-6",
}


class Registry:
    """The providers that can be built, by name. Whoever builds models with it owns it."""

    def __init__(self) -> None:
        self._factories: dict[str, Factory | str] = {}
        self._entry_points: str | None = None
        """A group that is yet to be read. Reading takes time, so it waits until it matters."""
        self.aliases: dict[str, str] = {}
        """Short names, in lower case, for whole values of `model`."""

    def register(self, name: str, factory: Factory | str) -> None:
        """Serve the models `name` and `name/<id>`.

        `factory` is usually a `Provider` class, or its `"module:Class"`. It is called with a
        `ProviderSpec`, and its `settings_type`, if any, says which keys it takes.
        """
        self._factories[name.lower()] = factory

    def build(
        self,
        model: str,
        config: Mapping[str, Any] | ModelSettings | None = None,
        *,
        boundary: Boundary | None = None,
        gather_secs: float = 0.0,
        environ: Environment = os.environ,
        launcher: Launcher | None = None,
    ) -> Provider:
        """A provider for `model`, given what `model_config` would hold. Starts nothing."""
        factory, model_id = self._find(model)
        if not isinstance(config, ModelSettings):
            config, foreign = self.read_settings(model, config or {}, Path.cwd())
            for key in foreign:
                log.warning("`%s` belongs to another provider; %s ignores it", key, model)
        boundary = boundary or Boundary()
        return factory(ProviderSpec(model_id, config, boundary, gather_secs, environ, launcher))

    def read_settings(
        self, model: str, config: Mapping[str, Any], base: Path
    ) -> tuple[ModelSettings, list[str]]:
        """The settings of `model`, and the keys left out because other providers own them."""
        settings_type = _settings_type(self._find(model)[0])
        own = keys_of(settings_type)
        foreign = {plain_key(key) for key in config} - own
        if foreign:
            known = own.union(*map(keys_of, self.settings_types().values()))
            for key in sorted(foreign - known):
                if f"{key}_env" not in own:
                    raise ConfigError(f"unknown key. {nearest(key, known)}", (key,))
            foreign &= known
        kept = {key: value for key, value in config.items() if plain_key(key) not in foreign}
        return conform(kept, settings_type, base), sorted(foreign)

    def settings_types(self) -> dict[str, type[ModelSettings]]:
        return {name: _settings_type(self._load(name)) for name in self._names()}

    def resolve(self, model: str) -> str:
        return self.aliases.get(model.strip().lower(), model.strip())

    def _find(self, model: str) -> tuple[Factory, str]:
        name, _, model_id = self.resolve(model).partition("/")
        if name.lower() not in self._factories and name.lower() not in self._names():
            known = ", ".join(sorted([*self._factories, *self.aliases]))
            raise UnknownModel(
                f"unknown model `{self.resolve(model)}`. The known ones are: {known}."
            )
        return self._load(name.lower()), model_id

    def _names(self) -> list[str]:
        if self._entry_points:
            from importlib.metadata import entry_points

            for each in entry_points(group=self._entry_points):
                self._factories.setdefault(each.name.lower(), each.value)
            self._entry_points = None
        return list(self._factories)

    def _load(self, name: str) -> Factory:
        if not isinstance(factory := self._factories[name], str):
            return factory
        try:
            return cast(Factory, pkgutil.resolve_name(factory))
        except (ImportError, AttributeError) as error:
            raise ConfigError(f"the provider `{name}` cannot be loaded: {error}") from None


def _settings_type(factory: Factory) -> type[ModelSettings]:
    return getattr(factory, "settings_type", ModelSettings)


def default_registry() -> Registry:
    """A new registry of the built-in providers, and those of the `cauce.providers` entry point."""
    registry = Registry()
    registry.aliases |= ALIASES
    registry._entry_points = "cauce.providers"
    for name, factory in _BUILT_IN.items():
        registry.register(name, factory)
    return registry
