"""A worktree that is still there, and whether it can go."""

from dataclasses import dataclass

from cauce.workspace import landing
from cauce.workspace.base import OWN_BRANCHES, Base
from cauce.workspace.branch import Branch
from cauce.workspace.git import Git
from cauce.workspace.locks import claimed


@dataclass(frozen=True)
class Kept:
    """A view of one worktree, for the end of its conversation and for `cauce worktrees`."""

    branch: Branch
    base: Base

    async def is_merged(self) -> bool:
        """Whether it has had commits, the base or its upstream has them, and it holds no more."""
        branch, repository = self.branch, self.branch.repository
        git = branch.snapshots.git
        if not branch.base_ref.startswith("refs/") or branch.base_ref.startswith(OWN_BRANCHES):
            return False  # Nothing lasting would hold the work.
        head = await git.commit("HEAD")
        if not (head and await repository.commit(head) and await _is_all_of_the_work(git, head)):
            return False
        bases = (
            await repository.commit(branch.base_ref),
            await self.base.upstream_of(branch.base_ref),
        )
        for base in filter(None, bases):
            if await landing.holds(repository, base, head):
                return not await branch.work_beyond(head)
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

    async def remove_if_unchanged(self, start: str) -> bool:
        """Likewise, if git sees no change since that commit. Ignored files go with it."""
        with claimed(self.branch.copy.path, alone=True) as is_ours:
            if self.branch.is_shared or not is_ours or await self.branch.work_beyond(start):
                return False
            await self.branch.remove()
        return True


async def _is_all_of_the_work(git: Git, head: str) -> bool:
    """Whether `head` differs from the start, and no checkout has left a commit behind."""
    moves = (await git.text("log", "--walk-reflogs", "--format=%H %gs", "HEAD", "--")).splitlines()
    if not moves:
        return False
    visited, start = {move.split()[0] for move in moves}, moves[-1].split()[0]
    if (await git.run("diff-tree", "--quiet", start, head)).ok:
        return False
    if not any(" checkout: " in move for move in moves[:-1]):
        return True
    return not await git.text("rev-list", "-1", *visited, f"^{head}", "--")
