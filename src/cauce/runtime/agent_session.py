"""One conversation with an agent: finds its folder, runs a model there, and numbers the events."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from cauce.core.errors import CauceError
from cauce.core.events import Checkpoint, Final, Notice, Retract, SessionEvent, TextDelta, Usage
from cauce.core.messages import PreExecutedToolCall
from cauce.core.provider import Provider, SessionSpec
from cauce.core.session import MODEL, WORKDIR, Answer, Host, Session, Turn
from cauce.core.settings import ModelSettings
from cauce.core.tool_rules import ToolRules, delegate_name
from cauce.core.tools import Tool
from cauce.runtime.cutoff import CutOff, Cutoff
from cauce.runtime.delegate import Delegate
from cauce.runtime.lease import Lease
from cauce.runtime.loop import ToolLoop
from cauce.runtime.toolbox import Toolbox
from cauce.runtime.workfiles import save_files
from cauce.runtime.worktree import Worktrees


@dataclass(frozen=True)
class Model:
    name: str
    settings: ModelSettings
    provider: Provider


@dataclass(frozen=True)
class Outfit:
    """What an agent's sessions are made from."""

    model: Model
    workplace: Path | Worktrees
    tools: Callable[[Path], list[Tool]] = lambda workdir: []
    fallback: list[Model] = field(default_factory=list)
    alternatives: list[Model] = field(default_factory=list)
    delegates: list[tuple[Host, str]] = field(default_factory=list)
    """Each with its description."""

    @property
    def models(self) -> dict[str, Model]:
        return {each.name: each for each in (self.model, *self.alternatives, *self.fallback)}

    def chosen(self, state: Mapping[str, str]) -> Model:
        return self.models.get(state.get(MODEL, ""), self.model)


class AgentSession:
    def __init__(self, outfit: Outfit) -> None:
        self._outfit = outfit
        rules = ToolRules(outfit.model.settings) if outfit.delegates else None
        self._delegates = [
            Delegate(host.name, about, host.open_session(), rules.judge(delegate_name(host.name)))
            for host, about in outfit.delegates
            if rules
        ]
        self._sessions: dict[str, tuple[Session, Toolbox]] = {}
        self._cutoff: Cutoff | None = None
        self._lease: Lease | None = None
        self._preparing = asyncio.Lock()
        self._used = False
        self._seq = 0

    async def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        self._cutoff = cutoff = Cutoff(None)
        self._seq, self._used, spent = 0, True, Usage()
        chosen = self._outfit.chosen(turn.state)
        chain = [chosen, *(each for each in self._outfit.fallback if each is not chosen)]
        try:
            workdir, state = await cutoff.within(self._begin(turn))
            if not state.items() <= turn.state.items():
                yield self._numbered(Checkpoint(state))
            if self._lease:
                self._lease.adopted()
                self._lease = None
            for model, following in zip(chain, [*chain[1:], None], strict=True):
                cutoff.check()
                attempt = _Attempt()
                try:
                    async with aclosing(self._session(model, workdir).run(turn)) as events:
                        async for event in events:
                            if type(event) is Usage:
                                spent += event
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
        except CutOff as cut:
            final = Final(finish_reason=cut.reason)
        yield self._numbered(replace(final, usage=spent))

    async def prepare(self, state: Mapping[str, str]) -> None:
        async with self._preparing:
            if self._used and not state:
                return  # A spare that a conversation has taken meanwhile.
            workdir, _ = await self._find_workdir(state)
            await self._session(self._outfit.chosen(state), workdir).prepare(state)

    async def answer(self, answer: Answer) -> None:
        for session, toolbox in self._sessions.values():
            toolbox.answer(answer)
            await session.answer(answer)
        for delegate in self._delegates:
            await delegate.session.answer(answer)

    async def interrupt(self) -> None:
        if self._cutoff:
            self._cutoff.stop()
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

    async def _begin(self, turn: Turn) -> tuple[Path, dict[str, str]]:
        for delegate in self._delegates:
            delegate.begin(turn)
        async with self._preparing:
            workdir, state = await self._find_workdir(turn.state)
        if turn.files:
            await asyncio.to_thread(save_files, workdir, turn.files)
        return workdir, state | {WORKDIR: str(workdir)}

    def _session(self, model: Model, workdir: Path) -> Session:
        if model.name not in self._sessions:
            tools = [*self._outfit.tools(workdir), *self._delegates]
            toolbox = Toolbox([tool for tool in tools if not tool.native_too])
            if (session := model.provider.open_session(SessionSpec(workdir, toolbox))) is None:
                toolbox = Toolbox(tools)
                session = ToolLoop(model.provider, model.settings, toolbox)
            self._sessions[model.name] = session, toolbox
        session, toolbox = self._sessions[model.name]
        toolbox.stopped = False
        return session

    async def _find_workdir(self, state: Mapping[str, str]) -> tuple[Path, dict[str, str]]:
        if isinstance(workplace := self._outfit.workplace, Path):
            return workplace, {}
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
