"""An agent on this machine: its models, its tools and a place to work."""

from pathlib import Path

from cauce.agent.delegate import state_of
from cauce.agent.session import AgentSession
from cauce.agent.spec import AgentSpec
from cauce.core.overview import Workplace
from cauce.core.removal import IF_UNUSED, Removal
from cauce.core.session import Adopted, Changes, OwnCommand, TerminalSession
from cauce.core.settings import BudgetSettings
from cauce.core.state import WORKDIR, State
from cauce.core.work import Comparison
from cauce.process.spares import Spares
from cauce.workspace.changes import joined
from cauce.workspace.workspace import Untracked

LEAST_LINGER_SECS = 30.0
"""A conversation that is going on is not read from the store again for each message."""


class Agent:
    """A `Host` that runs its sessions in this process. The service owns it."""

    outlives_gateway = False

    def __init__(self, spec: AgentSpec, budget: BudgetSettings) -> None:
        self.name = spec.name
        self.model_names = list(spec.models)
        self.budget = budget
        self._spec = spec
        self._workspace = spec.workspace
        self._provider = spec.model.provider
        self._providers = {name: model.provider for name, model in spec.models.items()}
        self._delegates = [delegate for delegate, _ in spec.delegates]
        self._spares: Spares[AgentSession] | None = None

    @property
    def linger_secs(self) -> float:
        own = [provider.linger_secs for provider in self._providers.values()]
        theirs = [delegate.linger_secs for delegate in self._delegates]
        return max([LEAST_LINGER_SECS, *own, *theirs])

    @property
    def processes(self) -> dict[str, int]:
        """How many its main model has in each state."""
        return self._provider.processes

    def streams(self, model: str) -> bool:
        return self._providers[model].supports_streaming

    def open_session(self, fresh: bool = False) -> AgentSession:
        spare = self._spares.take() if fresh and self._spares else None
        return spare or AgentSession(self._spec)

    async def keep_spares(self) -> None:
        """Keep sessions ready for new conversations, if any are wanted, until cancelled."""
        count = self._provider.spares_wanted
        if self._workspace.is_slow_to_acquire and not self._provider.has_own_sessions:
            count = max(count, 1)  # A provider with processes of its own has a setting for this.
        if count:
            self._spares = Spares(count, lambda: AgentSession(self._spec))
            try:
                await self._spares.run()
            finally:
                self._spares = None

    def elsewhere(self, state: State) -> str | None:
        return self._workspace.elsewhere(state)

    async def workplace(self, state: State) -> Workplace:
        """Of a worktree, the folder is the repository that it is made from."""
        branch = await self._workspace.branch_name(state)
        return Workplace(str(self._spec.project), branch, self._spec.sandbox is not None)

    async def changes(
        self, state: State, since: float, path: str = "", between: Comparison | None = None
    ) -> Changes:
        self._workspace.refuse_if_elsewhere(state)
        found = []
        try:
            if between:
                found.append(await self._workspace.compare(state, between, path))
            else:
                found.append(await self._workspace.changes(state, since, path))
        except Untracked:
            if not self._delegates:
                raise
        for delegate in self._delegates:
            if theirs := state_of(delegate.name, state):
                found.append(await delegate.changes(theirs, since, path))
        return joined(list(dict.fromkeys(found)))

    async def own_commands(self, state: State) -> list[OwnCommand]:
        folder = Path(WORKDIR.read(state) or self._spec.project)
        model = self._spec.models_for(state)[0]
        return await model.provider.own_commands(folder if folder.is_dir() else self._spec.project)

    async def terminal_sessions(self, most: int) -> list[TerminalSession]:
        return await self._provider.terminal_sessions(self._spec.project, most)

    async def adopt(self, session: TerminalSession) -> Adopted:
        return await self._provider.adopt(session)

    async def release(self, state: State, removal: Removal = IF_UNUSED) -> list[str]:
        kept = await self._workspace.release(state, removal)
        if self._spec.sandbox and not kept:  # Work that is kept may need what is installed there.
            await self._spec.sandbox.homes.remove(state)
        for delegate in self._delegates:
            kept += await delegate.release(state_of(delegate.name, state))
        return kept
