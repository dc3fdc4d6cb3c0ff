"""An agent that runs on workers, as its gateway sees it."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing

from cauce.cluster.dispatch import Dispatcher
from cauce.cluster.link import Link
from cauce.cluster.messages import Diff, Interrupt, ListCommands, Prepare, Release
from cauce.cluster.remote_turn import WORKER_SESSION, WORKER_TURN, RemoteTurn
from cauce.core.background import Background
from cauce.core.errors import CauceError
from cauce.core.events import SessionEvent
from cauce.core.overview import Workplace
from cauce.core.removal import IF_UNUSED, Removal
from cauce.core.session import (
    Adopted,
    Answer,
    Changes,
    HostSession,
    OwnCommand,
    Steer,
    TerminalSession,
    Turn,
)
from cauce.core.settings import BudgetSettings
from cauce.core.state import SANDBOX_HOME, STOP_OWED, WORKDIR, WORKER, State, WorktreeRecord
from cauce.core.work import Comparison

log = logging.getLogger(__name__)

_SLOW_CALL_SECS = 120.0


class RemoteAgent:
    """The `Host` of an agent with `runs_on`. The service owns it, and the link that it uses."""

    linger_secs = 30.0
    outlives_gateway = True

    def __init__(
        self, link: Link, name: str, label: str, model_names: list[str], budget: BudgetSettings
    ) -> None:
        self.link = link
        self.name = name
        self.model_names = model_names
        self.budget = budget
        self._dispatcher = Dispatcher(link, name, label)

    def streams(self, model: str) -> bool:
        return True

    def open_session(self, fresh: bool = False) -> HostSession:
        return RemoteSession(self._dispatcher)

    def elsewhere(self, state: State) -> str | None:
        return None  # Its worker can tell, and refuses the turn.

    async def workplace(self, state: State) -> Workplace:
        """The worker's config decides, so nothing is known before a turn has run there."""
        if not (folder := WORKDIR.read(state)):
            return Workplace()
        return Workplace(folder, WorktreeRecord.read(state).branch, bool(SANDBOX_HOME.read(state)))

    def repeat_stop(self, state: State) -> None:
        """Go on with a stop that an earlier process could not get through to the worker."""
        _, _, life = WORKER_TURN.read(state).partition(" ")
        order = Interrupt(
            STOP_OWED.read(state), agent=self.name, session=WORKER_SESSION.read(state)
        )
        self.link.tasks.spawn(self._dispatcher.insist(WORKER.read(state), life, order))

    async def changes(
        self, state: State, since: float, path: str = "", between: Comparison | None = None
    ) -> Changes:
        worker = WORKER.read(state)
        if not worker:
            return Changes()
        session = WORKER_SESSION.read(state)
        order = Diff(dict(state), since, path, between, agent=self.name, session=session)
        if ack := await self._dispatcher.tell(worker, order, _SLOW_CALL_SECS):
            return ack.changes or Changes()
        if self.link.up:
            raise CauceError(f"The worker {worker}, which holds the files, is away.")
        raise CauceError(f"NATS cannot be reached, and the files are on the worker {worker}.")

    async def own_commands(self, state: State) -> list[OwnCommand]:
        """None are known until the conversation has a worker."""
        worker = WORKER.read(state)
        order = ListCommands(dict(state), agent=self.name, session=WORKER_SESSION.read(state))
        ack = await self._dispatcher.tell(worker, order) if worker else None
        return ack.commands if ack else []

    async def terminal_sessions(self, most: int) -> list[TerminalSession]:
        return []  # A worker's terminals may be anybody's.

    async def adopt(self, session: TerminalSession) -> Adopted:
        raise CauceError("An agent on a worker cannot go on from a terminal's session.")

    async def release(self, state: State, removal: Removal = IF_UNUSED) -> list[str]:
        worker = WORKER.read(state)
        if not worker:
            return []
        order = Release(dict(state), removal, agent=self.name, session=WORKER_SESSION.read(state))
        if ack := await self._dispatcher.tell(worker, order, _SLOW_CALL_SECS):
            return ack.branches
        log.warning("the worker %s cannot be reached, so a conversation's files stay there", worker)
        branch = WorktreeRecord.read(state).branch
        return [branch] if branch else []


class RemoteSession:
    """The `Session` that a `RemoteAgent` opens. Whoever opened it owns it.

    It holds nothing between turns: the conversation's real session is on its worker.
    """

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.background = Background()
        """Always empty, as a worker starts no background task."""
        self._dispatcher = dispatcher
        self._turn: RemoteTurn | None = None
        self._stopped_early = False
        """A turn that is to be rejoined is running already, so it can be stopped before `run`."""

    async def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        self._turn = remote = RemoteTurn(self._dispatcher, turn)
        if self._stopped_early and turn.rejoin:
            remote.stop()
        self._stopped_early = False
        try:
            async with aclosing(remote.run()) as events:
                async for event in events:
                    yield event
        finally:
            self._turn = None

    async def prepare(self, state: State) -> None:
        if worker := WORKER.read(state):
            session = WORKER_SESSION.read(state)
            order = Prepare(dict(state), agent=self._dispatcher.agent, session=session)
            await self._dispatcher.tell(worker, order)

    async def answer(self, answer: Answer) -> None:
        if self._turn:
            self._turn.answer(answer)

    async def steer(self, steer: Steer) -> None:
        if self._turn:
            self._turn.steer(steer)

    async def withdraw(self, steer_id: str) -> None:
        if self._turn:
            self._turn.withdraw(steer_id)

    async def interrupt(self) -> None:
        if self._turn:
            self._turn.stop()
        else:
            self._stopped_early = True

    async def close(self) -> None:
        if self._turn:
            await self._turn.close()
