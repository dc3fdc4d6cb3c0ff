"""The project that a new agent is for: its folder, and the name that follows from that."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from cauce.cli.init.questions import ask
from cauce.config.load import Config
from cauce.core.errors import ConfigError, StartError
from cauce.core.settings import WORKTREE
from cauce.process.launcher import PlainLauncher
from cauce.workspace.git import Git


@dataclass(frozen=True)
class Project:
    """Where an agent works."""

    working_dir: str
    """As the person gave it: a folder, or `{{worktree}}`."""
    folder: Path
    """The same, resolved. For worktrees, the top of the repository."""

    @property
    def in_worktrees(self) -> bool:
        return self.working_dir == WORKTREE

    def agent_name(self, taken: Iterable[str] = ()) -> str:
        """The folder's name as one word, with a number if an agent has that name already."""
        word = "-".join(re.findall(r"\w+", self.folder.name.lower())) or "assistant"
        used = {name.strip().casefold() for name in taken}
        name, numbers = word, count(2)
        while name.casefold() in used:
            name = f"{word}-{next(numbers)}"
        return name


async def repository_at(folder: Path) -> Git | None:
    try:
        return await Git.find(folder, os.environ, PlainLauncher())
    except StartError:
        return None


async def suggested_working_dir(base: Path) -> str:
    git = await repository_at(base)
    return WORKTREE if git and await git.commit("HEAD") else "."


async def ask_for_project(base: Path, given: str | None) -> Project:
    working_dir = given or ask(
        "The folder that it works in", "--working-dir", await suggested_working_dir(base)
    )
    project = await project_at(base, working_dir)
    if not project.folder.is_dir():
        raise ConfigError(f"{working_dir} is not a folder. Create it, or name another.")
    return project


async def project_at(base: Path, working_dir: str) -> Project:
    """A relative folder is taken from `base`, and so is the repository."""
    if working_dir != WORKTREE:
        return Project(working_dir, (base / os.path.expanduser(working_dir)).resolve())  # noqa: PTH111
    git = await repository_at(base)
    return Project(WORKTREE, git.work_tree if git and git.work_tree else base.resolve())


async def agent_for(project: Project, config: Config) -> str | None:
    """The name of the config's agent that works there, if it has one."""
    wanted = await _identity(project.folder)
    for agent in config.agents:
        settings = agent.settings
        if not settings.working_dir or agent.entry.runs_on:
            continue
        base = config.folder
        if settings.working_dir == WORKTREE and settings.worktree.repo:
            base = Path(settings.worktree.repo)
        if await _identity((await project_at(base, settings.working_dir)).folder) == wanted:
            return agent.name
    return None


async def _identity(folder: Path) -> Path:
    """It is the same for every checkout of one repository."""
    git = await repository_at(folder) if folder.is_dir() else None
    return git.common_dir if git and git.work_tree == folder else folder
