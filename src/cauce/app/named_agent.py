"""The agent of one name, whichever build stands for it now."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from cauce.app.builds import Build
from cauce.core.background import Background
from cauce.core.errors import CauceError
from cauce.core.events import Checkpoint, Final, Notice, SessionEvent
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
from cauce.core.state import WORKDIR, State
from cauce.core.work import Comparison
from cauce.tasks import Tasks
from cauce.waiting import ends_within, wait_out

TASKS_GRACE_SECS = 900.0
"""How long background tasks may keep a conversation on a config that has been replaced."""
_HELD_BACK = (
    "⚠ This still runs under the earlier config, until the background tasks have ended. "
    "`/tasks` lists and stops them."
)


class NamedAgent:
    """The `Host` that rooms and workers hold, so that they need not know of reloads.

    The `Roster` owns it, for as long as the service runs.
    """

    def __init__(self, build: Build) -> None:
        self.build = build
        self.is_removed = False
        """The config has it no more. `build` is then its last, and may be closed."""
        self.sessions: set[NamedSession] = set()

    @property
    def name(self) -> str:
        return self.build.host.name

    @property
    def model_names(self) -> list[str]:
        return self.build.host.model_names

    @property
    def budget(self) -> BudgetSettings:
        return self.build.host.budget

    @property
    def linger_secs(self) -> float:
        return self.build.host.linger_secs

    @property
    def outlives_gateway(self) -> bool:
        return self.build.host.outlives_gateway

    def become(self, build: Build | None) -> None:
        """None removes it. Idle sessions move at once, so that the old build can be closed."""
        self.is_removed = build is None
        if build:
            self.build = build
        for session in self.sessions:
            session.move_if_idle()

    def streams(self, model: str) -> bool:
        return self.build.host.streams(model)

    def open_session(self, fresh: bool = False) -> HostSession:
        return NamedSession(self, fresh)

    def elsewhere(self, state: State) -> str | None:
        return self.build.host.elsewhere(state)

    async def workplace(self, state: State) -> Workplace:
        return await self.build.host.workplace(state)

    async def changes(
        self, state: State, since: float, path: str = "", between: Comparison | None = None
    ) -> Changes:
        """A newer build may convert a worktree for its sandbox, which no running turn must meet."""
        folder = WORKDIR.read(state)
        at_work = (each.build for each in self.sessions if folder and each.workdir == folder)
        return await next(at_work, self.build).host.changes(state, since, path, between)

    async def own_commands(self, state: State) -> list[OwnCommand]:
        return await self.build.host.own_commands(state)

    async def terminal_sessions(self, most: int) -> list[TerminalSession]:
        return await self.build.host.terminal_sessions(most)

    async def adopt(self, session: TerminalSession) -> Adopted:
        return await self.build.host.adopt(session)

    async def release(self, state: State, removal: Removal = IF_UNUSED) -> list[str]:
        return await self.build.host.release(state, removal)


class NamedSession:
    """The `Session` that a `NamedAgent` opens. Between turns, it moves to the latest build.

    A turn carries its history and its state, so the session that it moves to needs nothing more.
    Background tasks cannot move, so it waits for those, though not for long.
    """

    def __init__(self, agent: NamedAgent, fresh: bool) -> None:
        self.build = agent.build
        self.workdir = ""
        """Of its latest turn."""
        self._agent = agent
        self._inner = self.build.host.open_session(fresh)
        self._is_open = True
        """False once `_inner` is closed or closing."""
        self._tasks = Tasks()
        self._grace: asyncio.Task[None] | None = None
        """Set while background tasks keep it from moving."""
        self._is_overdue = False
        self._closing: asyncio.Task[None] | None = None
        self._is_running = False
        self._is_stopped = False
        self.build.uses.begin()
        agent.sessions.add(self)

    @property
    def background(self) -> Background:
        return self._inner.background

    def move_if_idle(self) -> None:
        if not self._is_running:
            self._move_to_latest_build()

    async def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        self._is_stopped = False
        self._move_to_latest_build()
        await self._wait_until_old_closed()
        if refusal := self._refusal():
            raise CauceError(refusal)
        if self._is_stopped and not turn.rejoin:
            yield Final(finish_reason="cancelled", seq=1)
            return
        self._is_running, self.workdir = True, WORKDIR.read(turn.state)
        must_warn = self._grace is not None and not (turn.attends or turn.errand)
        try:
            async with aclosing(self._inner.run(turn)) as events:
                async for event in events:
                    if must_warn:  # Not sooner, as a stop reaches only a turn that has begun.
                        must_warn = False
                        yield Notice(_HELD_BACK)
                    if type(event) is Checkpoint:
                        self.workdir = WORKDIR.read(event.state) or self.workdir
                    yield event
        finally:
            self._is_running = False
            self._move_to_latest_build()

    async def prepare(self, state: State) -> None:
        await self._wait_until_old_closed()
        if self._is_open and not self._refusal():
            await self._inner.prepare(state)

    async def answer(self, answer: Answer) -> None:
        await self._inner.answer(answer)

    async def steer(self, steer: Steer) -> None:
        await self._inner.steer(steer)

    async def withdraw(self, steer_id: str) -> None:
        await self._inner.withdraw(steer_id)

    async def interrupt(self) -> None:
        self._is_stopped = True
        await self._inner.interrupt()

    async def close(self) -> None:
        self._agent.sessions.discard(self)
        self._close_inner()
        if self._closing:
            await wait_out(self._closing)

    def _refusal(self) -> str:
        """Why it may not work now. Empty if it may."""
        agent = self._agent
        if agent.is_removed:
            return f"{agent.name} is no longer in the config, so nothing was done."
        if self.build.shared_copy and any(
            each.build.clashes_with(self.build) for each in agent.sessions
        ):
            return (
                "`sandbox` has changed, and a turn from before that still works in the shared "
                "worktree. Nothing was done. Send this again once it has ended."
            )
        return ""

    def _move_to_latest_build(self) -> None:
        agent, old = self._agent, self.background
        if self not in agent.sessions or (self.build is agent.build and not agent.is_removed):
            return
        if agent.is_removed:
            self._stop_tasks("was ended, as its agent has left the config")
            self._close_inner()
        elif old.running and not self._is_overdue:
            self._grace = self._grace or self._tasks.spawn(self._let_tasks_end())
        else:
            self._stop_tasks()
            self._close_inner()
            self.build, self._inner = agent.build, agent.build.host.open_session()
            self.background.take_over(old)
            self._is_open = True
            self.build.uses.begin()

    async def _let_tasks_end(self) -> None:
        await ends_within(lambda: self._is_running or self.background.running, TASKS_GRACE_SECS)
        self._is_overdue = True
        self._stop_tasks()
        self.move_if_idle()

    def _stop_tasks(self, outcome: str = "was ended, as the config has changed") -> None:
        for task in self.background.running:
            self.background.stop(task, outcome)

    def _close_inner(self) -> None:
        if self._grace:
            self._grace.cancel()
        self._grace, self._is_overdue = None, False
        if self._is_open:
            self._is_open = False
            self._closing = self._tasks.spawn(_close(self._inner, self.build, self._closing))

    async def _wait_until_old_closed(self) -> None:
        """The old session's processes must have ended before new ones work in its folder."""
        while self._closing and not self._closing.done():
            await asyncio.wait([self._closing])


async def _close(session: HostSession, build: Build, earlier: asyncio.Task[None] | None) -> None:
    try:
        if earlier:
            await asyncio.wait([earlier])
        await session.close()
    finally:
        build.uses.end()
