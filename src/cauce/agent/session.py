"""One conversation with an agent: finds its folder, runs a model there, and numbers the events."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from pathlib import Path

from msgspec.structs import replace

from cauce.agent.delegate import Delegate, DelegateTool
from cauce.agent.loop import ToolLoop
from cauce.agent.spec import AgentSpec, Model
from cauce.agent.toolbox import Toolbox
from cauce.core.errors import CauceError
from cauce.core.events import (
    ApprovalRequest,
    Checkpoint,
    Final,
    Notice,
    Retract,
    SessionEvent,
    TextDelta,
    Usage,
)
from cauce.core.messages import PreExecutedToolCall
from cauce.core.provider import SessionSpec
from cauce.core.session import WORKDIR, Answer, Session, Turn
from cauce.output.fences import code_span
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.workspace.attachments import save_files
from cauce.workspace.folder import Folder
from cauce.workspace.lease import Lease


class AgentSession:
    def __init__(self, spec: AgentSpec) -> None:
        self._spec = spec
        self._delegates = [
            Delegate(host.name, about, host.open_session()) for host, about in spec.delegates
        ]
        self._sessions: dict[Model, tuple[Session, Toolbox]] = {}
        self._deadline: Deadline | None = None
        self._lease: Lease | None = None
        self._preparing = asyncio.Lock()
        self._used = False
        self._seq = 0

    async def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        self._deadline = deadline = Deadline(None)
        self._seq, self._used, spent = 0, True, Usage()
        chosen = self._spec.chosen(turn.state)
        chain = [chosen, *(each for each in self._spec.fallback if each is not chosen)]
        try:
            workdir, state = await deadline.within(self._begin(turn))
            if _has_moved(turn.state, state):
                gone, here = code_span(turn.state[WORKDIR]), code_span(str(workdir))
                yield self._numbered(Notice(f"{gone} is gone, so this goes on in {here}."))
            if not state.items() <= turn.state.items():
                yield self._numbered(Checkpoint(state))
            if self._lease:
                self._lease.adopted()
                self._lease = None
            for model, following in zip(chain, [*chain[1:], None], strict=True):
                deadline.check()
                attempt = _Attempt()
                try:
                    async with aclosing(self._session(model, workdir).run(turn)) as events:
                        async for event in events:
                            if type(event) is Usage:
                                spent += event
                            elif type(event) is ApprovalRequest:
                                event = self._bound(event, workdir)
                            if attempt.note(event):
                                yield self._numbered(event)
                except CauceError as error:
                    if len(chain) == 1:
                        raise
                    attempt.final = Final("", "error", error=str(error), fault="down")
                final = attempt.final
                if not following or final.fault != "down" or attempt.acted:
                    break
                if attempt.chars or attempt.reasoning_chars:
                    yield self._numbered(Retract(attempt.chars, attempt.reasoning_chars))
                notice = f"{model.name} is not answering, so {following.name} takes this turn."
                yield self._numbered(Notice(notice))
        except TurnInterrupted as cut:
            final = Final(finish_reason=cut.reason)
        yield self._numbered(replace(final, usage=spent))

    async def prepare(self, state: Mapping[str, str]) -> None:
        async with self._preparing:
            if self._used and not state:
                return  # A spare that a conversation has taken meanwhile.
            workdir, _ = await self._find_workdir(state)
            await self._session(self._spec.chosen(state), workdir).prepare(state)

    async def answer(self, answer: Answer) -> None:
        for session, toolbox in self._sessions.values():
            toolbox.answer(answer)
            await session.answer(answer)
        for delegate in self._delegates:
            await delegate.session.answer(answer)

    async def interrupt(self) -> None:
        if self._deadline:
            self._deadline.stop()
        for _, toolbox in self._sessions.values():
            toolbox.stopped = True
        for delegate in self._delegates:
            await delegate.stop()
        for session, _ in list(self._sessions.values()):
            await session.interrupt()

    async def close(self) -> None:
        async with self._preparing:
            await self._let_go()
            for delegate in self._delegates:
                await delegate.session.close()

    def _numbered(self, event: SessionEvent) -> SessionEvent:
        self._seq += 1
        return replace(event, seq=self._seq)

    def _bound(self, request: ApprovalRequest, workdir: Path) -> ApprovalRequest:
        grants = [grant.bound_to(self._spec.name, str(workdir)) for grant in request.grants]
        return replace(request, grants=grants)

    async def _begin(self, turn: Turn) -> tuple[Path, dict[str, str]]:
        for delegate in self._delegates:
            delegate.begin(turn)
        async with self._preparing:
            workdir, state = await self._find_workdir(turn.state)
        if turn.files:
            await asyncio.to_thread(save_files, workdir, turn.files)
        return workdir, state | {WORKDIR: str(workdir)}

    def _session(self, model: Model, workdir: Path) -> Session:
        if model not in self._sessions:
            tools = model.tools(workdir)
            for delegate in self._delegates:
                if (verdict := model.rules.judge(delegate.spec.name)) != "deny":
                    tools.append(DelegateTool(delegate, verdict))
            toolbox = Toolbox([tool for tool in tools if not tool.native_too])
            if (session := model.provider.open_session(SessionSpec(workdir, toolbox))) is None:
                toolbox = Toolbox(tools)
                session = ToolLoop(model.provider, model.settings, toolbox)
            self._sessions[model] = session, toolbox
        session, toolbox = self._sessions[model]
        toolbox.stopped = False
        return session

    async def _find_workdir(self, state: Mapping[str, str]) -> tuple[Path, dict[str, str]]:
        self._spec.check_folder(state)
        if isinstance(workplace := self._spec.workplace, Folder):
            return workplace.path, {}
        if self._lease and (
            state.get("worktree_branch") or await workplace.is_behind(self._lease.state)
        ):
            await self._let_go()
        worktree = await workplace.acquire(self._lease.state if self._lease else state)
        if not self._lease and worktree.branch != state.get("worktree_branch"):
            self._lease = await Lease.take(workplace, worktree.state)
        return worktree.path, worktree.state

    async def _let_go(self) -> None:
        sessions, self._sessions = self._sessions, {}
        for session, _ in sessions.values():
            await session.close()
        lease, self._lease = self._lease, None
        if lease:
            await lease.give_up()


def _has_moved(before: Mapping[str, str], now: Mapping[str, str]) -> bool:
    began_in = before.get(WORKDIR)
    return bool(began_in and began_in != now[WORKDIR] and not Path(began_in).exists())


class _Attempt:
    """What one model has shown and done, in case another must take its place."""

    def __init__(self) -> None:
        self.chars = self.reasoning_chars = 0
        self.acted = False
        self.final = Final()

    def note(self, event: SessionEvent) -> bool:
        """Returns whether the event is passed on."""
        match event:
            case TextDelta():
                self.chars += len(event.text)
                self.reasoning_chars += len(event.reasoning)
            case Retract():
                self.chars -= event.chars
                self.reasoning_chars -= event.reasoning_chars
            case Notice():
                self.chars = self.reasoning_chars = 0
            case PreExecutedToolCall():
                self.acted = True
            case Final():
                self.final = event
                return False
        return True
