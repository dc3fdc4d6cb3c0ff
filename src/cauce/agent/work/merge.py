"""`/merge`. The base moves last, in one step, and only to a commit that has passed the check.

If the base moves while the check runs, all is done again with the new one.
"""

from cauce.agent.work import receipt
from cauce.agent.work.check import Outcome, run_check
from cauce.agent.work.closing import branch_of, close
from cauce.agent.work.context import Work
from cauce.agent.work.review import Review
from cauce.core.errors import CauceError
from cauce.core.events import Receipt
from cauce.core.state import BASE_BROUGHT_IN, UNTOLD
from cauce.core.work import Snapshot
from cauce.output import wording
from cauce.output.fences import code_span
from cauce.workspace import landing
from cauce.workspace.branch import Branch
from cauce.workspace.remotes import short_name

MAX_ROUNDS = 10


async def merge(work: Work) -> Receipt:
    branch = await branch_of(work)
    if not branch.base_ref.startswith("refs/heads/"):
        raise CauceError(
            f"This work began at {code_span(short_name(branch.base_ref))}, which is no local "
            "branch, so it cannot be merged here. `/pr` pushes it and opens a pull request."
        )
    merging = _Merge(work, branch)
    now = await work.snapshot_if_current(branch.snapshots)
    for _ in range(MAX_ROUNDS):
        if result := await merging.attempt(now):
            return result
        now = await branch.snapshots.take()
    raise CauceError(f"Not merged: the base moved during each of {MAX_ROUNDS} checks. Try again.")


class _Merge:
    """The state of one `/merge`, from round to round."""

    def __init__(self, work: Work, branch: Branch) -> None:
        self._work = work
        self._branch = branch
        self._git = branch.repository
        self._base = short_name(branch.base_ref)
        self._review = Review(work, branch, "Merge")
        self._has_checked = False

    async def attempt(self, now: Snapshot) -> Receipt | None:
        """One round: join, check, and move the base. None if the base has moved meanwhile."""
        work, branch, name = self._work, self._branch, code_span(self._base)
        base = await self._git.commit(branch.base_ref)
        if base is None:
            raise CauceError(f"Not merged: the branch {name} is gone.")
        own = await branch.commit(now, work.title)
        if own == work.folder.record.base:
            return Receipt("There is nothing to merge: this conversation has changed nothing.")
        if not await self._git.merge_base(base, own):
            raise CauceError(
                f"Not merged: the work shares no history with {name}, as when a repository is "
                "made anew. `/diff` shows the work, and `/discard` starts afresh."
            )
        if await landing.holds(self._git, base, own):
            return await self._close(own, f"✅ {name} has all of this work already.")
        try:
            result = await landing.join(self._git, base, own, f"Merge {branch.name}: {work.title}")
        except landing.Conflict as conflict:
            return await self._offer(conflict, base, now)
        if BASE_BROUGHT_IN.read(work.turn.state):  # The agent may have resolved a conflict.
            await branch.refuse_conflict_markers(base, result)
        await self._review.allow(base, result)
        if await branch.snapshots.take() != now:
            raise CauceError("Not merged: the folder changed meanwhile. Look at `/diff` first.")
        work.reporter.check_stop()
        await branch.check_out(result, now)
        await work.store(BASE_BROUGHT_IN.entry(base))
        now = await work.folder.snapshot()
        outcome = await run_check(work, now, is_allowed=self._has_checked)
        self._has_checked = True
        if outcome.verdict in ("failed", "not run"):
            return await self._refuse(outcome, outcome.changed_to or now, has_moved=result != own)
        if outcome.changed_to:
            text = "**Not merged**: what passed is not what would land. Merge again to take it all."
            return work.receipt(f"{text}\n\n{outcome.text}", outcome.changed_to)
        changes = await branch.snapshots.changes(base, result, find_renames=True)
        work.reporter.check_stop()
        try:
            if not await landing.advance(self._git, branch.base_ref, base, result):
                return None
        except landing.Refused as refusal:
            text = f"⚠ **Not merged**: git would not move {name}, and has changed nothing."
            return work.receipt(text, now, str(refusal))
        facts = f"as {code_span(result[:10])}: {receipt.heading(changes)}"
        parts = [f"🔀 **Merged into {name}** {facts}.", receipt.file_list(changes), outcome.text]
        return await self._close(result, "\n\n".join(parts))

    async def _close(self, commit: str, text: str) -> Receipt:
        note = f"Your work so far has been merged into {self._base}."
        return await close(self._work, self._branch, commit, text, note)

    async def _refuse(self, outcome: Outcome, now: Snapshot, has_moved: bool) -> Receipt:
        text = f"**Not merged.** {code_span(self._base)} is as it was."
        note = "The user tried to merge your work, and the check did not pass. It is committed."
        if has_moved:
            text += (
                " Its new commits are now in the agent's folder too, and were part of the check."
            )
            note += f" The new commits of {self._base} have been merged into your branch."
        await self._work.store(UNTOLD.entry(note))
        return self._work.receipt(f"{text}\n\n{outcome.text}", now, outcome.output)

    async def _offer(self, conflict: landing.Conflict, base: str, now: Snapshot) -> Receipt:
        await self._branch.bring_in(base)
        names = wording.listed(conflict.paths)
        note = (
            f"The user tried to merge your work, and it conflicts with {self._base} in {names}. "
            f"If you are asked to resolve that: commit your work, run `git merge {base}`, settle "
            "each conflict so that both sides keep their meaning, and commit."
        )
        await self._work.store(BASE_BROUGHT_IN.entry(base) | UNTOLD.entry(note))
        text = (
            f"⚠ **Not merged**: the work has a conflict with {code_span(self._base)} in {names}. "
            "Nothing was changed. The agent can resolve it, and you then merge again."
        )
        return self._work.receipt(text, now, commands=("merge resolve", "diff"))
