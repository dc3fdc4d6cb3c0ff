"""An agent on this machine: its models, its tools and a place to work."""

from collections.abc import Mapping
from dataclasses import dataclass

from cauce.agent.delegate import state_of
from cauce.agent.session import AgentSession
from cauce.agent.spec import AgentSpec
from cauce.core.errors import CauceError
from cauce.core.rules import Boundary
from cauce.core.session import Changes, Session
from cauce.core.settings import BudgetSettings
from cauce.process.spares import Spares
from cauce.workspace.changes import changes_in, joined
from cauce.workspace.folder import Folder
from cauce.workspace.worktrees import Worktrees

LEAST_LINGER_SECS = 30.0
"""A conversation that is going on is not read from the store again for each message."""


@dataclass
class Agent:
    """A `Host`."""

    spec: AgentSpec
    boundary: Boundary
    budget: BudgetSettings
    outlives_gateway = False
    _spares: Spares | None = None

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def model_names(self) -> list[str]:
        return list(self.spec.models)

    @property
    def linger_secs(self) -> float:
        own = [model.provider.linger_secs for model in self.spec.models.values()]
        return max(
            [LEAST_LINGER_SECS, *own]
            + [delegate.linger_secs for delegate, _ in self.spec.delegates]
        )

    def streams(self, model: str) -> bool:
        return self.spec.models[model].provider.supports_streaming

    def open_session(self, fresh: bool = False) -> Session:
        spare = self._spares.take() if fresh and self._spares else None
        return spare or AgentSession(self.spec)

    async def keep_spares(self) -> None:
        """Until cancelled, if the model has something to start ahead."""
        if count := self.spec.model.provider.spares_wanted:
            self._spares = Spares(count, lambda: AgentSession(self.spec))
            try:
                await self._spares.run()
            finally:
                self._spares = None

    def elsewhere(self, state: Mapping[str, str]) -> str | None:
        return self.spec.elsewhere(state)

    async def changes(self, state: Mapping[str, str], since: float) -> Changes:
        self.spec.check_folder(state)
        workplace, beginning = self.spec.workplace, f"HEAD@{{{int(since)}}}"
        found = []
        if isinstance(workplace, Folder):
            try:
                found.append(await changes_in(await workplace.git(), beginning, self.boundary))
            except CauceError as error:
                if not self.spec.delegates:
                    raise CauceError(f"git cannot tell: {error}") from None
        elif state.get("worktree_branch"):
            worktree = await workplace.acquire(state)
            base = state.get("worktree_base") or beginning
            found.append(await changes_in(worktree.git, base, self.boundary))
        for delegate, _ in self.spec.delegates:
            if theirs := state_of(delegate.name, state):
                found.append(await delegate.changes(theirs, since))
        return joined(list(dict.fromkeys(found)))

    async def release(self, state: Mapping[str, str]) -> list[str]:
        kept: list[str] = []
        workplace = self.spec.workplace
        if isinstance(workplace, Worktrees) and not await workplace.release(state):
            kept += filter(None, [state.get("worktree_branch")])
        for delegate, _ in self.spec.delegates:
            kept += await delegate.release(state_of(delegate.name, state))
        return kept
