"""From an agent's settings to the place where it works, and the sandbox around that."""

from pathlib import Path
from urllib.parse import quote

from cauce.agent.confinement import SandboxSpec
from cauce.config.load import AgentConfig, Config
from cauce.core.errors import ConfigError
from cauce.core.processes import Launcher
from cauce.core.rules import Boundary
from cauce.core.settings import WORKTREE, ModelSettings
from cauce.sandbox.gate import HostPolicy
from cauce.sandbox.launcher import SandboxLauncher
from cauce.sandbox.setup import build_walls
from cauce.workspace.folder import Folder, SandboxedFolder
from cauce.workspace.homes import Homes
from cauce.workspace.spec import WorkspaceSpec
from cauce.workspace.workspace import Workspace
from cauce.workspace.worktrees import Worktrees


async def open_workspace(
    config: Config,
    agent: AgentConfig,
    settings: ModelSettings,
    boundary: Boundary,
    state_dir: Path,
    launcher: Launcher,
) -> tuple[Workspace, SandboxSpec | None]:
    """Raises if the agent's first conversation could not work there."""
    folder = _plain_folder(agent.name, settings, state_dir)
    confined = await _sandbox(config, agent, boundary, state_dir, folder)
    sandbox = SandboxLauncher(confined.walls) if confined else None
    env = boundary.command_env(settings, config.environ)
    spec = WorkspaceSpec(state_dir, boundary, launcher, env, _user_env(config, agent, boundary))
    if folder is None:
        worktrees = Worktrees(
            settings.worktree, spec, agent=agent.name, config_dir=config.folder, sandbox=sandbox
        )
        await worktrees.check()
        await worktrees.reclaim()
        return worktrees, confined
    plain = SandboxedFolder(folder, spec, sandbox) if sandbox else Folder(folder, spec)
    if settings.working_dir:
        await plain.pinned()
    return plain, confined


def project_of(config: Config, agent: str, settings: ModelSettings, state_dir: Path) -> Path:
    """The agent's folder, or the repository that its worktrees are made from."""
    return _plain_folder(agent, settings, state_dir) or _repository(config, settings)


def _repository(config: Config, settings: ModelSettings) -> Path:
    return (config.folder / (settings.worktree.repo or "")).resolve()


def _model_keys(agent: AgentConfig) -> set[str]:
    return {name for model in agent.models for name in model.settings.credential_variables}


def _user_env(config: Config, agent: AgentConfig, boundary: Boundary) -> dict[str, str]:
    """A credential helper may read any variable, so only cauce's own secrets are left out."""
    withheld = boundary.withheld | _model_keys(agent)
    return {name: value for name, value in config.environ.items() if name not in withheld}


def _plain_folder(agent: str, settings: ModelSettings, state_dir: Path) -> Path | None:
    """None if each conversation gets a worktree."""
    if settings.working_dir == WORKTREE:
        return None
    if settings.working_dir is None:
        # An empty folder of its own, not wherever the service happened to be started.
        scratch = state_dir / "scratch" / f"agent-{quote(agent, safe='')}"
        scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        return scratch.resolve()
    if not (folder := Path(settings.working_dir)).is_dir():
        raise ConfigError(
            f"{folder} is not a folder. Create it, or name another.", ("working_dir",)
        )
    return folder.resolve()


async def _sandbox(
    config: Config, agent: AgentConfig, boundary: Boundary, state_dir: Path, folder: Path | None
) -> SandboxSpec | None:
    if (settings := agent.settings.sandbox_settings) is None:
        return None
    project = folder or _repository(config, agent.settings)
    keys = _model_keys(agent)
    own_path = agent.settings.env.get("PATH", "")
    walls = await build_walls(settings, boundary, config.environ, folder, project, keys, own_path)
    homes = Homes(state_dir / "homes", walls.home_links)
    await homes.reclaim()
    return SandboxSpec(walls, HostPolicy(settings.hosts, agent.name, str(project)), homes)
