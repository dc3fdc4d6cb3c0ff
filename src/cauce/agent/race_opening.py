"""The steps of a race that come before an attempt has a folder, the making of that included."""

from msgspec.structs import replace

from cauce.agent.confinement import Confinement
from cauce.agent.spec import AgentSpec
from cauce.agent.work.by_products import is_cache
from cauce.core.errors import StartError
from cauce.core.events import Checkpoint, Found, SessionEvent
from cauce.core.race_steps import Begin, Begun, Enter, OpeningStep, Pack, Site, Start, Survey
from cauce.core.state import BASE_BROUGHT_IN, SNAPSHOTS, WORKDIR, State, WorktreeRecord
from cauce.core.work import TurnSnapshots
from cauce.output.policy import sound
from cauce.workspace.forks import start_in
from cauce.workspace.worktrees import Worktrees


async def open_race(
    step: OpeningStep, state: State, spec: AgentSpec, confinement: Confinement | None
) -> list[SessionEvent]:
    worktrees = spec.workspace
    worktrees.refuse_if_elsewhere(state)
    if not isinstance(worktrees, Worktrees) or worktrees.is_shared:
        return [Found(Site(is_sandboxed=confinement is not None))]
    match step:
        case Survey():
            return [Found(await worktrees.forks.site_of(state))]
        case Enter() if spec.sandbox:
            names = worktrees.forks.reserve() | spec.sandbox.homes.reserve()
            return [Checkpoint(names), Found(await worktrees.forks.site_among(step.commits))]
        case Enter():
            return [Found(await worktrees.forks.site_among(step.commits))]
        case Pack():
            return [Found(await _pack(step, state, worktrees))]
        case Begin() if confinement:
            return await _begin(step.start, state, worktrees, confinement)
    raise StartError("The agent's config has changed since the race began.")


async def _pack(step: Pack, state: State, worktrees: Worktrees) -> Start:
    if not WorktreeRecord.read(state).branch:
        return await worktrees.forks.start_at_base(step.site, step.known)
    checkout = await worktrees.acquire(state)
    base = WorktreeRecord.read(checkout.state).base or step.site.commits[0]
    start = await start_in(await worktrees.branch(checkout), base, state, step.known)
    return replace(start, ignored=[path for path in start.ignored if not is_cache(path)])


async def _begin(
    start: Start, state: State, worktrees: Worktrees, confinement: Confinement
) -> list[SessionEvent]:
    try:
        checkout = await worktrees.forks.make(state, start, confinement.enter(state))
    except OSError as error:
        raise StartError(f"cannot make a clone: {error}.") from None
    branch = WorktreeRecord.read(checkout.state).branch
    entries = checkout.state | WORKDIR.entry(str(checkout.path))
    entries |= BASE_BROUGHT_IN.entry(start.brought_in)
    entries |= SNAPSHOTS.entry([_on(branch, turn) for turn in start.earlier])
    snapshots = await worktrees.snapshots(checkout)
    now, unrecorded = await snapshots.take(), snapshots.unrecorded
    paths = [*unrecorded.left_out, *(path for path in unrecorded.ignored if not is_cache(path))]
    return [Checkpoint(entries), Found(Begun(now, list(map(sound, paths))))]


def _on(branch: str, turn: TurnSnapshots) -> TurnSnapshots:
    """As if it had been taken on that branch."""
    after = replace(turn.after, branch=branch) if turn.after else None
    return replace(turn, before=replace(turn.before, branch=branch), after=after)
