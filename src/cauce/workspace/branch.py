"""A conversation's branch: its folder on one side, and the user's repository on the other."""

from dataclasses import dataclass

from cauce.core.errors import CauceError
from cauce.core.work import Snapshot
from cauce.output.fences import code_span
from cauce.output.wording import listed
from cauce.workspace.changes import without_quoted_lines
from cauce.workspace.copies import Copies, Copy
from cauce.workspace.git import UNDER_WAY, Git
from cauce.workspace.remotes import Remotes
from cauce.workspace.removal import remove_folder
from cauce.workspace.seed import leaving_out_shared
from cauce.workspace.snapshots import Snapshots
from cauce.workspace.submodules import checked_out_submodules

_CONFLICT_MARKER = "^(<<<<<<<|>>>>>>>) "
_MOST_TIPS = 100


async def tips_beyond(clone: Git, commit: str) -> list[str]:
    """The commits that a clone's HEAD, branches and stashes are at, unless `commit` has them."""
    stashes = (await clone.text("stash", "list", "--format=%H")).split()
    named = ["HEAD", "refs/stash", *stashes[:_MOST_TIPS]]
    refs = ["--ignore-missing", "--branches", "--end-of-options", *named]
    tips = (await clone.text("rev-list", "--no-walk", *refs, "--")).split()
    new_commits = set((await clone.text("rev-list", *refs, f"^{commit}", "--")).split())
    return [tip for tip in tips if tip in new_commits][:_MOST_TIPS]


@dataclass(frozen=True)
class Branch:
    """What merging, pushing and discarding work on. It lasts for one such errand."""

    copy: Copy
    copies: Copies
    repository: Git
    remotes: Remotes
    snapshots: Snapshots
    base_ref: str
    is_shared: bool

    @property
    def name(self) -> str:
        return self.copy.branch

    async def commit(self, now: Snapshot, message: str) -> str:
        """The work as a commit in the repository. Nothing changes in the folder or on a branch."""
        git = self.snapshots.git
        if not now.head or any((git.git_dir / name).exists() for name in UNDER_WAY):
            raise CauceError("A rebase or the like is under way. Ask the agent to finish it.")
        own = await git.branch_tip(self.name)
        if own and own != now.head and not await git.is_ancestor(own, now.head):
            raise CauceError(f"The agent has left {code_span(self.name)}. Ask it to go back there.")
        if left_out := self.snapshots.unrecorded.left_out:
            raise CauceError(
                f"cauce cannot commit {listed(left_out)}: too large, unreadable, or a repository "
                "of its own. Ask the agent to commit, ignore or remove that."
            )
        merging = await git.commit("MERGE_HEAD")
        commit = await self.snapshots.commit(now, [merging or ""], message)
        if merging:
            await self.refuse_conflict_markers(now.head, commit)
        elif await self.repository.text("rev-parse", f"{now.head}^{{tree}}") == now.tree:
            return now.head
        return commit

    async def refuse_conflict_markers(self, old: str, new: str) -> None:
        options = ("--name-only", "-z", f"-G{_CONFLICT_MARKER}")
        if marked := await self.repository.names("diff", *options, old, new, "--"):
            raise CauceError(f"Conflict markers are left in {listed(marked)}.")

    async def fork_point(self, commit: str, began_at: str) -> str:
        """The last commit that it shares with the base, or else the one that it `began_at`."""
        fork = await self.repository.merge_base(self.base_ref, commit)
        if began_at and (not fork or await self.repository.is_ancestor(fork, began_at)):
            return began_at
        if not fork:
            raise CauceError("The work shares no history with the base.")
        return fork

    async def changed_paths(self, old: str, new: str) -> list[str]:
        options = ("--name-only", "-z", "--no-renames", "--no-relative")
        return await self.repository.names("diff", *options, old, new, "--")

    async def lines_changed(self, old: str, new: str, paths: list[str]) -> str:
        """As a patch that no attribute of a file can shorten."""
        pathspecs = [f":(top,literal){path}" for path in paths]
        options = ("--text", "--no-color", "--no-renames", "--no-relative")
        patch = await self.repository.output("diff", *options, old, new, "--", *pathspecs)
        return without_quoted_lines(patch).decode(errors="replace").rstrip("\n")

    async def bring_in(self, commit: str) -> None:
        """Copy a commit of the repository into the folder's clone, if that lacks it."""
        git = self.snapshots.git
        if not self._is_clone or await git.commit(commit):
            return
        revisions = [commit, *await leaving_out_shared(git, self.repository)]
        await self.repository.send_objects(git, revisions, checked=False)

    async def check_out(self, commit: str, now: Snapshot) -> None:
        """Put the branch at that commit, and make the files match."""
        await self.bring_in(commit)
        changes = await self.snapshots.changes(now.tree, commit)
        await self.snapshots.restore(commit, [change.path for change in changes])
        await self.point_at(commit)

    async def point_at(self, commit: str) -> None:
        """Put the branch at that commit, and change no file."""
        git = self.snapshots.git
        await self.bring_in(commit)
        await git.move_head(commit, self.name)
        await git.output("reset", "-q")

    async def work_beyond(self, commit: str) -> str:
        """What would be lost with the folder, if only that commit were kept. Empty if nothing."""
        git = self.snapshots.git
        now = await self.snapshots.take()
        await self.bring_in(commit)
        if changes := await self.snapshots.changes(commit, now.tree):
            return f"changes to {listed([change.path for change in changes])}"
        if others := [*self.snapshots.unrecorded.left_out, *await checked_out_submodules(git)]:
            return listed(others)
        own = await self.repository.branch_tip(self.name)
        if own and not await self.repository.is_ancestor(own, commit):
            return "commits of yours on its branch"
        if self._is_clone:
            has_more = bool(await tips_beyond(git, commit))
        else:  # Its branches and stashes are the repository's, and outlast the folder.
            has_more = not await git.is_ancestor("HEAD", commit)
        return "other commits or a stash" if has_more else ""

    async def remove(self) -> None:
        await self.copies.remove(self.copy, branch_too=True)
        await remove_folder(self.snapshots.store)

    @property
    def _is_clone(self) -> bool:
        return self.snapshots.git.common_dir != self.repository.common_dir
