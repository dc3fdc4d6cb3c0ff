"""Files that appear beside the work: caches, and whatever else the check leaves behind."""

import re
from typing import NamedTuple

from cauce.agent.work.context import WorkFolder
from cauce.core.work import Snapshot
from cauce.output import wording
from cauce.output.fences import code_span

_CACHE = re.compile(
    r"(?:^|/)(?:__pycache__|\.\w*cache|\.hypothesis|\.tox|\.?venv|[^/]*\.egg-info|node_modules"
    r"|\.gradle|\.next|target|build|dist|coverage|htmlcov)/"
    r"|(?:\.pyc|\.coverage|\.o|\.class|\.log|\.tsbuildinfo)$"
)


class Aftermath(NamedTuple):
    """What became of the folder while the check ran."""

    warnings: list[str]
    changed_to: Snapshot | None = None
    """Set if files of the work were changed, so that it is no longer what was checked."""


def is_cache(path: str) -> bool:
    """Whether it has the name of something that a tool makes again."""
    return bool(_CACHE.search(path))


async def tidy_up(folder: WorkFolder, before: Snapshot, tasks_ran: bool) -> Aftermath:
    """Remove the files that the check made, unless a task or a person may have made them."""
    snapshots = await folder.snapshots()
    now = await snapshots.take()
    changes = await snapshots.changes(before.tree, now.tree)
    is_alone = folder.own_branch and not tasks_ran
    new = [each.path for each in changes if each.status == "A"] if is_alone else []
    warnings = []
    if unknown := [path for path in new if not is_cache(path)]:
        ref = code_span(await snapshots.keep(now, "tidied"))
        names = wording.listed(unknown)
        warnings.append(f"⚠ New while the check ran, so removed: {names}. It is kept at {ref}.")
    await snapshots.restore(before.tree, new)
    if not (changed := [each.path for each in changes if each.status != "A"]):
        return Aftermath(warnings)
    warnings.append(f"⚠ Changed while the check ran: {wording.listed(changed)}")
    return Aftermath(warnings, await snapshots.take())
