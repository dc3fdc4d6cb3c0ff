"""What is looked at before work leaves its folder, for the base or for a remote."""

import asyncio
import uuid

from cauce.agent.work.context import Work
from cauce.core.errors import CauceError
from cauce.core.events import ApprovalRequest
from cauce.output import wording
from cauce.permissions.trusted import CONFIG, why_trusted
from cauce.workspace.branch import Branch


class Review:
    """Asks a person about changes to trusted files, once for the same lines. An errand owns it."""

    def __init__(self, work: Work, branch: Branch, verb: str) -> None:
        """`verb` is what would be done with the work."""
        self._work = work
        self._branch = branch
        self._verb = verb
        self._allowed = ""

    async def allow(self, old: str, new: str) -> None:
        """Raises unless the change between the two commits may go on its way."""
        paths = await self._branch.changed_paths(old, new)
        if filtered := await self._branch.repository.needing_a_filter(paths):
            raise CauceError(
                f"git stores {wording.listed(filtered)} through a filter, which cauce does not "
                f"run on an agent's work. {self._verb} this at your desk."
            )
        reasons = await self._work.reporter.unless_stopped(asyncio.to_thread(self._trusted, paths))
        if not reasons:
            return
        lines = await self._branch.lines_changed(old, new, list(reasons))
        if lines == self._allowed:
            return
        title = f"{self._verb} these changes too?"
        reason = " ".join(dict.fromkeys(reasons.values()))
        request = ApprovalRequest(
            uuid.uuid4().hex, self._verb.lower(), title, lines, "diff", reason=reason
        )
        if not await self._work.reporter.ask(request):
            names = wording.listed(list(reasons))
            raise CauceError(f"Nothing was done, as the changes to {names} were not allowed.")
        self._allowed = lines

    def _trusted(self, paths: list[str]) -> dict[str, str]:
        """Those that something would run or trust in the user's checkout, each with the reason."""
        spec, repository = self._work.spec, self._branch.repository
        top = repository.work_tree or self._branch.copy.path
        reasons = {}
        for path in paths:
            if spec.boundary.protects(top / path):
                reasons[path] = CONFIG
            elif reason := why_trusted(top / path, top, spec.boundary, spec.environ):
                reasons[path] = reason
        return reasons
