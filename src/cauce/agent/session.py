"""One conversation with an agent: finds its folder, runs a model there, and numbers the events."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from cauce.agent.confinement import Confinement
from cauce.agent.delegate import Delegate
from cauce.agent.fallback import FallbackSession
from cauce.agent.model_session import ModelSession
from cauce.agent.race_opening import open_race
from cauce.agent.spec import AgentSpec, Model
from cauce.agent.work.context import Work, WorkFolder
from cauce.agent.work.errands import run_errand
from cauce.agent.work.race_steps import run_race_step
from cauce.agent.work.reporter import AFTER_A_STOP_SECS, Reporter
from cauce.agent.work.watched_turn import WatchedTurn
from cauce.core.background import STOPPED_WITH_TURN, Background
from cauce.core.errors import CauceError
from cauce.core.events import ApprovalRequest, Checkpoint, Final, Notice, SessionEvent, Steered
from cauce.core.modes import ModeSwitch
from cauce.core.processes import Sandbox
from cauce.core.provider import SessionSpec
from cauce.core.race_steps import OpeningStep, Pack
from cauce.core.session import Answer, Session, Steer, Turn
from cauce.core.state import (
    BASE_BROUGHT_IN,
    PUSHED,
    SANDBOX_HOME,
    SNAPSHOTS,
    WORKDIR,
    State,
    WorktreeRecord,
)
from cauce.core.steering import Steering
from cauce.output.fences import code_span, literal
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.workspace.attachments import save_files
from cauce.workspace.workspace import Checkout


class AgentSession:
    """The `Session` that an `Agent` opens. Whoever opened it owns it, and closes it."""

    def __init__(self, spec: AgentSpec) -> None:
        self.background = Background()
        self._spec = spec
        self._workspace = spec.workspace
        self._delegates = [
            Delegate(host.name, about, host.open_session()) for host, about in spec.delegates
        ]
        self._confinement = Confinement(spec.sandbox, self.background) if spec.sandbox else None
        self._sandbox: Sandbox | None = None
        """That of the latest checkout."""
        self._models: dict[Model, ModelSession] = {}
        self._steering = Steering()
        self._switch = ModeSwitch()
        self._folder: WorkFolder | None = None
        self._running: Session | None = None
        self._reporter: Reporter | None = None
        """Set while a turn has its folder."""
        self._deadline: Deadline | None = None
        """Of the latest turn, while its model does not have it. None before the first."""
        self._warming: Deadline | None = None
        """Ends the wait of `prepare` for its model, when a turn or `close` comes first."""
        self._provisional: Checkout | None = None
        """A folder that was made ahead. It is removed unless a turn adopts it."""
        self._preparing = asyncio.Lock()
        self._wanted = 0
        """How many wait for `prepare` to make way."""

    async def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        self._deadline = Deadline(None)
        self._steering.begin_turn()
        self._switch.mode = turn.mode
        self.background.is_on = self._spec.background and turn.background
        if isinstance(turn.race_step, OpeningStep):
            events = self._open_race(turn.race_step, turn.state, self._deadline)
        else:
            events = self._run(turn, self._deadline)
        if self._confinement:
            self._confinement.begin_turn(turn)
            events = self._confinement.link.joined_with(events)
        seq = 0
        async with aclosing(events):
            async for event in events:
                seq += 1
                yield replace(event, seq=seq)

    async def prepare(self, state: State) -> None:
        async with self._preparing:
            if self._deadline and (self._reporter or not state):
                return  # A turn has begun meanwhile, or a conversation has taken this spare.
            if self._deadline is None:  # Only a room prepares, and it hears of tasks.
                self.background.is_on = self._spec.background
            checkout = await self._check_out(state)
            if self._wanted:
                return
            session = self._session_of(self._spec.models_for(state), checkout.path)
            self._warming = Deadline(None)
            with suppress(TurnInterrupted):
                await self._warming.within(session.prepare(state))

    async def answer(self, answer: Answer) -> None:
        if self._confinement:
            self._confinement.link.answer(answer)
        if self._reporter:
            self._reporter.answer(answer)
        if self._running:
            await self._running.answer(answer)

    async def steer(self, steer: Steer) -> None:
        self._steering.offer(steer)

    async def withdraw(self, steer_id: str) -> None:
        self._steering.withdraw(steer_id)

    async def interrupt(self) -> None:
        if self._reporter:
            self.background.stop_all(STOPPED_WITH_TURN)
        if self._deadline:
            self._deadline.stop()
        if self._reporter:
            self._reporter.stop()
        if self._running:
            await self._running.interrupt()

    async def close(self) -> None:
        async with self._ahead_of_prepare():
            await self._release()
            for delegate in self._delegates:
                await delegate.close()

    async def _run(self, turn: Turn, starting: Deadline) -> AsyncGenerator[SessionEvent, None]:
        async with AsyncExitStack() as stack:
            try:
                checkout = await starting.within(self._begin(turn))
                for opening in self._opening_events(turn.state, checkout):
                    if isinstance(opening, Checkpoint):
                        turn = replace(turn, state=turn.state | opening.state)
                    yield opening
                self._adopt(checkout)
                folder = self._enter_folder(checkout)
                if folder.is_locked_for(turn):
                    yield Notice("⏳ Waiting for another conversation in this shared folder.")
                await starting.within(stack.enter_async_context(folder.lock_for(turn)))
                starting.check()
            except TurnInterrupted as interruption:
                yield Final(finish_reason=interruption.reason)
                return
            stack.callback(self._end_work)
            events = await stack.enter_async_context(aclosing(self._begin_work(turn, folder)))
            async for event in events:
                if type(event) is ApprovalRequest:
                    event = self._with_bound_grants(event, checkout.path)
                elif type(event) is Steered and (failure := await self._save_files(event, folder)):
                    yield Notice(f"⚠ A file of your message was left out: {literal(failure)}")
                elif type(event) is Final and (notice := await self._after_turn(folder, event)):
                    yield Notice(notice)
                yield event

    async def _open_race(
        self, step: OpeningStep, state: State, deadline: Deadline
    ) -> AsyncGenerator[SessionEvent, None]:
        async def carry_out() -> list[SessionEvent]:
            async with self._ahead_of_prepare():
                if isinstance(step, Pack):  # Nothing may change the folder while it is copied.
                    await self._end_processes()
                return await open_race(step, state, self._spec, self._confinement)

        try:
            events = [*await deadline.within(carry_out()), Final()]
        except TurnInterrupted as interruption:
            events = [Final(finish_reason=interruption.reason)]
        for event in events:
            yield event

    def _begin_work(self, turn: Turn, folder: WorkFolder) -> AsyncGenerator[SessionEvent, None]:
        models = self._spec.models_for(turn.state)
        self._reporter = Reporter()
        work = Work(
            spec=self._spec.work,
            turn=turn,
            folder=folder,
            sandbox=self._sandbox,
            rules=models[0].rules,
            provider=models[0].provider,
            switch=self._switch,
            reporter=self._reporter,
            background=self.background,
            end_processes=partial(self._end_for_errand, turn),
        )
        if turn.race_step:
            return run_race_step(work, turn.race_step)
        if turn.errand:
            return run_errand(work, turn.errand)
        if turn.attends:  # They may be those of a model that the conversation has since left.
            with_subagents = (each for each in self._models.values() if each.has_subagents)
            self._running = next(with_subagents, None)
            if self._running is None:
                return _nothing_to_do()
        else:
            self._running = self._session_of(models, folder.path)
        return WatchedTurn(work, self._running).run()

    def _end_work(self) -> None:
        self._running = self._reporter = None

    async def _save_files(self, steered: Steered, folder: WorkFolder) -> str:
        """Save the files of a message that has joined the turn. Returns any error's text."""
        try:
            if files := self._steering.files_of(steered):
                await asyncio.to_thread(save_files, folder.path, files)
        except CauceError as error:
            return str(error)
        return ""

    async def _after_turn(self, folder: WorkFolder, final: Final) -> str:
        """A stop cuts it short, and a turn that was stopped already gives it little time."""
        if folder.is_left:
            self._leave_folder()
            return ""
        was_stopped = final.finish_reason == "cancelled"
        self._deadline = Deadline(AFTER_A_STOP_SECS if was_stopped else None)
        try:
            with self._deadline as deadline:
                return await deadline.within(self._workspace.after_turn(folder.checkout))
        except TurnInterrupted:
            return "⚠ The clone's commits were not fetched, as the turn was stopped."

    async def _begin(self, turn: Turn) -> Checkout:
        for delegate in self._delegates:
            delegate.begin(turn)
        async with self._ahead_of_prepare():
            checkout = await self._check_out(turn.state)
        if turn.files:
            await asyncio.to_thread(save_files, checkout.path, turn.files)
        return checkout

    @asynccontextmanager
    async def _ahead_of_prepare(self) -> AsyncIterator[None]:
        """Waits for a folder that is being made, but not for a model, which may hang."""
        self._wanted += 1
        try:
            if self._warming:
                self._warming.stop()
            async with self._preparing:
                yield
        finally:
            self._wanted -= 1

    async def _check_out(self, state: State) -> Checkout:
        self._workspace.refuse_if_elsewhere(state)
        if self._provisional and not await self._workspace.still_suits(self._provisional, state):
            await self._release()
        if self._confinement and not self._confinement.suits(state):
            await self._release()
        sandbox = self._confinement.enter(state) if self._confinement else None
        checkout = await self._workspace.acquire(
            self._provisional.state if self._provisional else state, sandbox
        )
        if checkout.provisional:
            self._provisional = checkout
        self._sandbox = sandbox.sharing(checkout.path) if sandbox else None
        return checkout

    def _adopt(self, checkout: Checkout) -> None:
        self._workspace.adopt(checkout)
        self._provisional = None
        if self._confinement:
            self._confinement.adopt()

    async def _release(self) -> None:
        """End the models' processes, and remove a folder that no conversation has adopted."""
        await self._end_processes()
        self._leave_folder()
        provisional, self._provisional = self._provisional, None
        if provisional:
            await self._workspace.release(provisional.state)
        if self._confinement:
            await self._confinement.release()

    async def _end_for_errand(self, turn: Turn) -> None:
        if turn.errand:
            self.background.stop_all(f"was ended by /{turn.errand.kind}")
        if self._folder:
            self._folder.left_changing, self._folder.is_unchecked = None, False
        await self._end_processes()

    async def _end_processes(self) -> None:
        sessions, self._models = self._models, {}
        for session in sessions.values():
            await session.close()

    def _enter_folder(self, checkout: Checkout) -> WorkFolder:
        if self._folder is None or self._folder.checkout != checkout:
            self._leave_folder()
            self._folder = WorkFolder(self._workspace, checkout)
        return self._folder

    def _leave_folder(self) -> None:
        folder, self._folder = self._folder, None
        if folder:
            folder.close()

    def _session_of(self, models: list[Model], workdir: Path) -> Session:
        """That of the first model, with the others to fall back on."""
        first, *others = models
        if first not in self._models:
            spec = SessionSpec(
                workdir, None, self._sandbox, self._steering, self._switch, self.background
            )
            self._models[first] = ModelSession(first, spec, self._delegates)
        if not others:
            return self._models[first]
        second = self._session_of(others, workdir)
        return FallbackSession(self._models[first], second, first.name, others[0].name)

    def _with_bound_grants(self, request: ApprovalRequest, workdir: Path) -> ApprovalRequest:
        grants = [grant.bound_to(self._spec.name, str(workdir)) for grant in request.grants]
        if request.lasting or not grants or any(grant.kind == "line" for grant in grants):
            return replace(request, grants=grants)  # A destructive line is never allowed for good.
        return replace(request, grants=grants, lasting=True, project=str(self._spec.project))

    def _opening_events(self, before: State, checkout: Checkout) -> list[SessionEvent]:
        """What the conversation must be told, and must store, about its folder."""
        events: list[SessionEvent] = []
        began_in, here = WORKDIR.read(before), str(checkout.path)
        if began_in and began_in != here and not Path(began_in).exists():
            moved = f"{code_span(began_in)} is gone, so this goes on in {code_span(here)}."
            events.append(Notice(moved))
        left = WorktreeRecord.read(before).branch
        if left and left != WorktreeRecord.read(checkout.state).branch:
            where = f"on the branch {code_span(left)}, in {code_span(began_in)}"
            events.append(Notice(f"⚠ This goes on in another folder. Its earlier work is {where}."))
        if checkout.notice:
            events.append(Notice(checkout.notice))
        state = checkout.state | WORKDIR.entry(here)
        is_made_anew = WorktreeRecord.read(before).base != WorktreeRecord.read(state).base
        if (began_in != here or is_made_anew) and SNAPSHOTS.read(before):
            state |= SNAPSHOTS.entry([]) | BASE_BROUGHT_IN.entry("") | PUSHED.entry("")
        if self._confinement:
            state |= self._confinement.entries
        elif SANDBOX_HOME.read(before):
            events.append(Notice("⚠ This agent has no sandbox any more."))
            state |= SANDBOX_HOME.entry("")
        if not state.items() <= before.items():
            events.append(Checkpoint(state))
        return events


async def _nothing_to_do() -> AsyncGenerator[SessionEvent, None]:
    yield Final()
