"""One model at work in one folder, with the tools that its rules grant."""

from collections.abc import AsyncGenerator
from dataclasses import replace

from cauce.agent.delegate import Delegate, DelegateTool
from cauce.agent.loop import ToolLoop
from cauce.agent.plan_tool import PresentPlan
from cauce.agent.spec import Model
from cauce.agent.toolbox import Toolbox
from cauce.core.events import Final, SessionEvent
from cauce.core.provider import SessionSpec
from cauce.core.session import Answer, Session, Turn
from cauce.core.state import State


class ModelSession:
    """A `Session`: the provider's own, or else the tool loop. An `AgentSession` owns it.

    It is opened when it is first needed, which for a fallback may be never.
    """

    def __init__(self, model: Model, spec: SessionSpec, delegates: list[Delegate]) -> None:
        """`spec` has no tools yet, since each model has its own."""
        self._model = model
        self._spec = spec
        self._delegates = delegates
        self._toolbox = Toolbox([], spec.switch)
        self._session: Session | None = None

    @property
    def has_subagents(self) -> bool:
        return self._spec.background.has_subagent_in(self._session)

    def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        provider = self._model.provider
        if turn.mode.is_strict and provider.has_own_sessions and not provider.supports_modes:
            return self._refuse(turn)
        session = self._open()
        self._toolbox.begin_turn()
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
        await self._toolbox.close()

    async def _refuse(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        error = (
            f"{self._model.name} runs tools by itself, and cannot be held to {turn.mode.name} "
            "mode. Nothing was done. An approver can send `/mode default`."
        )
        yield Final(finish_reason="error", error=error)

    def _open(self) -> Session:
        if self._session is None:
            model, spec = self._model, self._spec
            tools = model.tools(spec.workdir, spec.sandbox, spec.switch, spec.background)
            for delegate in self._delegates:
                if (verdict := model.rules.judge(delegate.spec.name)) != "deny":
                    tools.append(DelegateTool(delegate, verdict))
            plan = PresentPlan(spec.switch)
            if model.provider.wants_native_tools:
                self._toolbox = Toolbox(tools, spec.switch, plan)
                native = frozenset(tool.spec.name for tool in tools if tool.native_too)
                spec = replace(spec, native_tools=native)
            else:
                self._toolbox = Toolbox([t for t in tools if not t.native_too], spec.switch)
            self._session = model.provider.open_session(replace(spec, tools=self._toolbox))
            if self._session is None:
                self._toolbox = Toolbox(tools, spec.switch, plan)
                self._session = ToolLoop(model.provider, model.settings, self._toolbox, spec)
        return self._session
