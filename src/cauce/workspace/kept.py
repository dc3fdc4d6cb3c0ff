"""A worktree that is still there, and whether it can go."""

from dataclasses import dataclass

from cauce.workspace import landing
from cauce.workspace.base import Base
from cauce.workspace.branch import Branch
from cauce.workspace.lease import claimed


@dataclass(frozen=True)
class Kept:
    """A view of one worktree, for the end of its conversation and for `cauce worktrees`."""

    branch: Branch
    base: Base

    async def is_merged(self) -> bool:
        """It has had commits, the base or its upstream has them all, and it holds nothing else."""
        branch, repository = self.branch, self.branch.repository
        git = branch.snapshots.git
        head = await git.commit("HEAD")
        visited = (await git.text("rev-list", "--walk-reflogs", "HEAD", "--")).split()
        if not head or len(set(visited)) < 2 or not await repository.commit(head):
            return False
        bases = (
            await repository.commit(branch.base_ref),
            await self.base.upstream_of(branch.base_ref),
        )
        for base in filter(None, bases):
            if await landing.holds(repository, base, head):
                return not await branch.what_else(head)
        return False

    def is_in_use(self) -> bool:
        with claimed(self.branch.copy.path, alone=True) as is_ours:
            return not is_ours

    async def prune(self) -> bool:
        """Remove it if it is merged, and no session has it. Returns whether it is gone."""
        with claimed(self.branch.copy.path, alone=True) as is_ours:
            if self.branch.is_shared or not is_ours or not await self.is_merged():
                return False
            await self.branch.remove()
        return True
