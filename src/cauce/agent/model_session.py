"""One model at work in one folder, with the tools that its rules grant."""

from collections.abc import AsyncGenerator
from pathlib import Path

from cauce.agent.delegate import Delegate, DelegateTool
from cauce.agent.loop import ToolLoop
from cauce.agent.spec import Model
from cauce.agent.toolbox import Toolbox
from cauce.core.events import SessionEvent
from cauce.core.processes import Sandbox
from cauce.core.provider import SessionSpec
from cauce.core.session import Answer, Session, Turn
from cauce.core.state import State


class ModelSession:
    """A `Session`: the provider's own, or else the tool loop. An `AgentSession` owns it.

    It is opened when it is first needed, which for a fallback may be never.
    """

    def __init__(
        self, model: Model, workdir: Path, sandbox: Sandbox | None, delegates: list[Delegate]
    ) -> None:
        self._model = model
        self._workdir = workdir
        self._sandbox = sandbox
        self._delegates = delegates
        self._toolbox = Toolbox([])
        self._session: Session | None = None

    def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        session = self._open()
        self._toolbox.resume()
        return session.run(turn)

    async def prepare(self, state: State) -> None:
        await self._open().prepare(state)

    async def answer(self, answer: Answer) -> None:
        self._toolbox.answer(answer)
        if self._session:
            await self._session.answer(answer)
        for delegate in self._delegates:
            await delegate.answer(answer)

    async def interrupt(self) -> None:
        self._toolbox.stop()
        for delegate in self._delegates:
            await delegate.stop()
        if self._session:
            await self._session.interrupt()

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _open(self) -> Session:
        if self._session is None:
            model = self._model
            tools = model.tools(self._workdir, self._sandbox)
            for delegate in self._delegates:
                if (verdict := model.rules.judge(delegate.spec.name)) != "deny":
                    tools.append(DelegateTool(delegate, verdict))
            self._toolbox = Toolbox([tool for tool in tools if not tool.native_too])
            spec = SessionSpec(self._workdir, self._toolbox, self._sandbox)
            self._session = model.provider.open_session(spec)
            if self._session is None:
                self._toolbox = Toolbox(tools)
                self._session = ToolLoop(
                    model.provider, model.settings, self._toolbox, self._sandbox
                )
        return self._session
