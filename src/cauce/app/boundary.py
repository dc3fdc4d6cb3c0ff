"""What a config keeps from one of its agents."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from cauce.config.load import AgentConfig, Config
from cauce.core.rules import Boundary
from cauce.core.settings import ModelSettings
from cauce.store.database import database_files


def boundary_of(config: Config, agent: AgentConfig, worker_dir: Path | None) -> Boundary:
    """`worker_dir` is a worker's own state folder."""
    models = [model.settings for each in config.agents for model in each.models]
    env_file = config.env_file if config.path else None
    files = _config_files(config, models)
    modules = list(_modules(config))
    return Boundary(
        protected=tuple(path.resolve() for path in _secret_files(config, worker_dir)),
        withheld=_secrets_of_others(config, agent),
        config_files=tuple({Path(os.path.realpath(file)) for file in files}),
        named_files=tuple(file.absolute() for file in (*files, env_file) if file),
        env_file=env_file,
        installed_modules=tuple({name for folder, name in modules if not folder}),
        modules=tuple({Path(folder).resolve() / name for folder, name in modules if folder}),
        server_commands=tuple({(config.folder.resolve(), line) for line in _servers(models)}),
        state_dir=config.state_dir.resolve(),
    )


def _secret_files(config: Config, worker_dir: Path | None) -> list[Path]:
    files = [*database_files(config.state_dir), config.state_dir / "keys"]
    if config.path:
        files.append(config.env_file)
    if worker_dir:
        files.append(worker_dir / "identity")
    if cluster := config.settings.cluster:
        files += [Path(file) for file in (cluster.credentials_file, cluster.tls_key) if file]
    return files


def _secrets_of_others(config: Config, agent: AgentConfig) -> frozenset[str]:
    """The variables that hold the keys of the channels, the other agents and the transcriber."""
    names = set(config.channel_secrets)
    for other in config.agents:
        if other.index != agent.index:
            names.update(other.key_variables)
    if (voice := config.settings.voice_settings) and voice.api_key_env:
        names.add(voice.api_key_env)
    return frozenset(names)


def _config_files(config: Config, models: list[ModelSettings]) -> list[Path]:
    """The config, and the files that it has cauce trust or run."""
    files = [config.path] if config.path else []
    if cluster := config.settings.cluster:
        files += [Path(file) for file in (cluster.tls_ca, cluster.tls_cert) if file]
    for settings in models:
        files += _files_named(settings, config.folder)
    return files


def _files_named(settings: ModelSettings, folder: Path) -> Iterator[Path]:
    """The prompt, and the programs and scripts that cauce starts for this model."""
    words = [settings.system_prompt_file, getattr(settings, "binary", None)]
    words += getattr(settings, "command", [])
    for server in settings.mcp_servers.values():
        words += [server.command, *server.args]
        words += [argument.partition("=")[2] for argument in server.args]
    return (folder / word for word in words if word and "\0" not in word)


def _servers(models: list[ModelSettings]) -> Iterator[str]:
    for settings in models:
        for server in settings.mcp_servers.values():
            if server.command:
                yield shlex.join([server.command, *server.args])


def _modules(config: Config) -> Iterator[tuple[str, str]]:
    """Each one's top-level name, after its folder if it lies beside the config."""
    for reference in config.functions:
        folder, _, module = reference.rpartition(":")[0].rpartition("/")
        if module:
            yield folder, module.partition(".")[0]
