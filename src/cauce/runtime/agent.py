"""An agent on this machine: its models, its tools and a place to work."""

from collections.abc import Mapping
from dataclasses import dataclass

from cauce.core.errors import CauceError
from cauce.core.rules import Boundary
from cauce.core.session import Changes, Session
from cauce.core.settings import BudgetSettings
from cauce.runtime.agent_session import AgentSession
from cauce.runtime.changes import changes_in, joined
from cauce.runtime.delegate import state_of
from cauce.runtime.folder import Folder
from cauce.runtime.outfit import Outfit
from cauce.runtime.spares import Spares
from cauce.runtime.worktree import Worktrees

LEAST_LINGER_SECS = 30.0
"""A conversation that is going on is not read from the store again for each message."""


@dataclass
class Agent:
    """A `Host`."""

    outfit: Outfit
    boundary: Boundary
    budget: BudgetSettings
    outlives_gateway = False
    _spares: Spares | None = None

    @property
    def name(self) -> str:
        return self.outfit.name

    @property
    def model_names(self) -> list[str]:
        return list(self.outfit.models)

    @property
    def linger_secs(self) -> float:
        own = [model.provider.linger_secs for model in self.outfit.models.values()]
        return max(
            [LEAST_LINGER_SECS, *own]
            + [delegate.linger_secs for delegate, _ in self.outfit.delegates]
        )

    def streams(self, model: str) -> bool:
        return self.outfit.models[model].provider.supports_streaming

    def open_session(self, fresh: bool = False) -> Session:
        spare = self._spares.take() if fresh and self._spares else None
        return spare or AgentSession(self.outfit)

    async def keep_spares(self) -> None:
        """Until cancelled, if the model has something to start ahead."""
        if count := self.outfit.model.provider.spares_wanted:
            self._spares = Spares(count, lambda: AgentSession(self.outfit))
            try:
                await self._spares.run()
            finally:
                self._spares = None

    def elsewhere(self, state: Mapping[str, str]) -> str | None:
        return self.outfit.elsewhere(state)

    async def changes(self, state: Mapping[str, str], since: float) -> Changes:
        self.outfit.check_folder(state)
        workplace, beginning = self.outfit.workplace, f"HEAD@{{{int(since)}}}"
        found = []
        if isinstance(workplace, Folder):
            try:
                found.append(await changes_in(await workplace.git(), beginning, self.boundary))
            except CauceError as error:
                if not self.outfit.delegates:
                    raise CauceError(f"git cannot tell: {error}") from None
        elif state.get("worktree_branch"):
            worktree = await workplace.acquire(state)
            base = state.get("worktree_base") or beginning
            found.append(await changes_in(worktree.git, base, self.boundary))
        for delegate, _ in self.outfit.delegates:
            if theirs := state_of(delegate.name, state):
                found.append(await delegate.changes(theirs, since))
        return joined(list(dict.fromkeys(found)))

    async def release(self, state: Mapping[str, str]) -> list[str]:
        kept: list[str] = []
        workplace = self.outfit.workplace
        if isinstance(workplace, Worktrees) and not await workplace.release(state):
            kept += filter(None, [state.get("worktree_branch")])
        for delegate, _ in self.outfit.delegates:
            kept += await delegate.release(state_of(delegate.name, state))
        return kept
