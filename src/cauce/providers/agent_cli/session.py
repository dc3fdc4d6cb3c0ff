"""A conversation on Codex or an ACP agent: one live process, resumed or rebuilt when it is gone."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from cauce.core.errors import StartError
from cauce.core.events import Checkpoint, Final, Notice, SessionEvent
from cauce.core.modes import PLAN_FIRST
from cauce.core.session import PastTurn, Turn
from cauce.core.state import MAY_HAVE_ACTED, OPEN_WITH, WRITES_UNANNOUNCED, State
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.providers.agent_cli.client import Prompt
from cauce.providers.agent_cli.launch import Launch
from cauce.providers.agent_cli.lease import Lease
from cauce.providers.agent_cli.leased_session import LeasedSession
from cauce.providers.agent_cli.memory import (
    Memory,
    images_to_resend,
    latest_turns_that_fit,
    retold,
)
from cauce.providers.agent_cli.process import CliProcess


class CannotBeHeld(StartError):
    """The room's mode asks for more than cauce can enforce on this agent."""


class CliSession(LeasedSession[CliProcess, Launch, str]):
    """The `Session` of one conversation. Whoever opened it owns it, and closes it."""

    def __init__(
        self,
        lease: Lease[CliProcess, Launch, str],
        make_launch: Callable[[], Awaitable[Launch]],
        memory: Memory,
    ) -> None:
        super().__init__(lease)
        self._make_launch = make_launch
        self._memory = memory

    async def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        self._starting = starting = Deadline(None)
        try:
            launch = await starting.within(self._make_launch())
            if turn.compact:
                error = f"{launch.cli.title} summarises its context by itself, when that is full."
                yield Final(finish_reason="error", error=error)
                return
            resume, missed = self._memory.resumption(turn)
            if self._lease.would_wait(launch, resume):
                yield Notice(f"⏳ Every {launch.cli.title} process is busy. This turn is in line.")
            process = await starting.within(self._lease.acquire(launch, resume))
            try:
                await starting.within(process.wait_until_ready())
                if process.session_id != resume:
                    missed = turn.history
                told = latest_turns_that_fit(missed)
                if left_out := len(missed) - len(told):
                    yield Notice(f"⚠ The {left_out} oldest turns are too long to tell again.")
                yield Checkpoint(self._opening_entries(turn, launch, process, told))
                starting.check()
                async with aclosing(self._ask(process, turn, told)) as events:
                    async for event in events:
                        yield event
            finally:
                self._lease.release(process)
        except CannotBeHeld as error:  # No fallback takes the turn, as it would after a raise.
            yield Final(finish_reason="error", error=str(error))
        except TurnInterrupted as interruption:
            yield Final(finish_reason=interruption.reason)

    async def prepare(self, state: State) -> None:
        await self._lease.warm_up(await self._make_launch(), self._memory.session_in(state))

    def _opening_entries(
        self, turn: Turn, launch: Launch, process: CliProcess, told: list[PastTurn]
    ) -> dict[str, str]:
        entries = self._memory.taken(turn, process.session_id or "", told) | OPEN_WITH.entry("")
        if launch.acts_unannounced:
            entries |= MAY_HAVE_ACTED.entry(turn.id) | WRITES_UNANNOUNCED.entry(turn.id)
        return entries

    async def _ask(
        self, process: CliProcess, turn: Turn, told: list[PastTurn]
    ) -> AsyncGenerator[SessionEvent, None]:
        mode = f"[From cauce, for this turn] {PLAN_FIRST}" if process.is_planning else ""
        text = "\n\n".join(filter(None, [mode, retold(told), turn.message.text]))
        images, notice = images_to_resend(told, self._memory.was_dropped(turn.state))
        if notice:
            yield Notice(notice)
        prompt = Prompt(text, [*images, *turn.message.images])
        async with aclosing(process.ask(prompt, turn.allowance_usd)) as events:
            async for event in events:
                if type(event) is Final:
                    yield Checkpoint(self._memory.ended(turn, event, process.holds_too_much))
                yield event
