"""`cauce worktrees`: the folders that conversations have left work in."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from pathlib import Path

from cauce.app.agents import Agents
from cauce.cli.setup import required_config
from cauce.config.load import Config
from cauce.core.errors import CauceError
from cauce.core.settings import WORKTREE
from cauce.output.wording import inert
from cauce.workspace.kept import Kept


async def show(path: Path | None) -> None:
    count = 0
    async for kept in _all_kept(required_config(path, channels=False)):
        count += 1
        folder = kept.branch.copy.path
        when = time.strftime("%Y-%m-%d", time.localtime(folder.stat().st_mtime))
        print(inert(f"{kept.branch.name}  {when}  {await _standing(kept):<10}  {folder}"))
    if not count:
        print("No worktree is kept.")


async def prune(path: Path | None) -> None:
    removed = stay = 0
    async for kept in _all_kept(required_config(path, channels=False)):
        try:
            is_gone = await kept.prune()
        except (CauceError, OSError) as error:
            print(inert(f"Kept {kept.branch.name}: {error}"))
            is_gone = False
        if is_gone:
            print(f"Removed {kept.branch.name}.")
            removed += 1
        else:
            stay += 1
    print(f"{removed} removed, {stay} kept.")


async def _standing(kept: Kept) -> str:
    if kept.branch.is_shared:
        return "shared"
    if kept.is_in_use():
        return "in use"
    try:
        return "merged" if await kept.is_merged() else "not merged"
    except (CauceError, OSError):
        return "unreadable"


async def _all_kept(config: Config) -> AsyncIterator[Kept]:
    """Those of the service, and those of each worker that has its state on this machine."""
    async with AsyncExitStack() as stack:
        for worker_dir in (None, *sorted(config.state_dir.glob("worker-*"))):
            agents = Agents(config, stack, worker_dir=worker_dir)
            for agent in config.agents:
                is_here = worker_dir is not None or not agent.entry.runs_on
                if is_here and agent.settings.working_dir == WORKTREE:
                    for kept in await agents.kept_worktrees(agent):
                        yield kept
