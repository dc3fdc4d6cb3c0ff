"""What a config keeps from one of its agents."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from cauce.config.load import AgentConfig, Config
from cauce.core.rules import Boundary
from cauce.core.settings import ModelSettings
from cauce.store.database import database_files


def boundary_of(config: Config, agent: AgentConfig, home: Path | None) -> Boundary:
    """`home` is a worker's own state folder."""
    protected = [*database_files(config.state_dir), config.state_dir / "keys"]
    if config.path:
        protected.append(config.env_file)
    if home:
        protected.append(home / "identity")
    cluster = config.settings.cluster
    if cluster:
        protected += map(Path, filter(None, [cluster.credentials_file, cluster.tls_key]))
    keys = [other.key_variables for other in config.agents if other.index != agent.index]
    if (voice := config.settings.voice_settings) and voice.api_key_env:
        keys.append({voice.api_key_env})
    models = [model.settings for each in config.agents for model in each.models]
    named = [config.path, *([cluster.tls_ca, cluster.tls_cert] if cluster else [])]
    named += [file for settings in models for file in _files_named(settings, config.folder)]
    env_file = config.env_file if config.path else None
    modules = list(_modules(config))
    return Boundary(
        protected=tuple(path.resolve() for path in protected),
        withheld=frozenset(config.channel_secrets).union(*keys),
        config_files=tuple({Path(os.path.realpath(file)) for file in named if file}),
        named_files=tuple(Path(file).absolute() for file in (*named, env_file) if file),
        env_file=env_file,
        installed_modules=tuple({name for folder, name in modules if not folder}),
        modules=tuple({Path(folder).resolve() / name for folder, name in modules if folder}),
        server_commands=tuple({(config.folder.resolve(), line) for line in _servers(models)}),
        state_dir=config.state_dir.resolve(),
    )


def _files_named(settings: ModelSettings, folder: Path) -> Iterator[Path]:
    """The prompt, and the programs and scripts that cauce starts for this model."""
    words = [settings.system_prompt_file, getattr(settings, "binary", None)]
    words += getattr(settings, "command", [])
    for server in settings.mcp_servers.values():
        words += [server.command, *server.args]
        words += [argument.partition("=")[2] for argument in server.args]
    return (folder / word for word in words if word and "\0" not in word)


def _servers(models: list[ModelSettings]) -> Iterator[str]:
    for server in (server for settings in models for server in settings.mcp_servers.values()):
        if server.command:
            yield shlex.join([server.command, *server.args])


def _modules(config: Config) -> Iterator[tuple[str, str]]:
    """Each one's top-level name, after its folder if it lies beside the config."""
    for reference in config.functions:
        folder, _, module = reference.rpartition(":")[0].rpartition("/")
        if module:
            yield folder, module.partition(".")[0]
