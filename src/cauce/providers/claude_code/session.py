"""A conversation on Claude Code: one live process, resumed or rebuilt when it is gone."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from cauce.core.errors import StartError
from cauce.core.events import Checkpoint, Final, Notice, SessionEvent, TextDelta
from cauce.core.messages import PreExecutedToolCall
from cauce.core.provider import SessionSpec
from cauce.core.session import Turn
from cauce.core.state import MAY_HAVE_ACTED, OPEN_WITH, State, TextKey
from cauce.output.fences import literal
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.providers.agent_cli.leased_session import LeasedSession
from cauce.providers.claude_code import cost, history, transcripts
from cauce.providers.claude_code.history import Attempt, Resume
from cauce.providers.claude_code.launch import Launch
from cauce.providers.claude_code.live import ClaudeLease, LiveProcess
from cauce.providers.claude_code.prompts import prompt_for

_LEFT_OUT = TextKey("claude_left_out")
"""What the room was last told is missing of the person's set-up."""
_FROM_THE_DESK = "This goes on from what was done in Claude Code at the desk."


class ClaudeSession(LeasedSession[LiveProcess, Launch, Resume]):
    """The `Session` of one conversation. Whoever opened it owns it, and closes it."""

    def __init__(
        self, lease: ClaudeLease, make_launch: Callable[[], Awaitable[Launch]], spec: SessionSpec
    ) -> None:
        super().__init__(lease)
        self._switch = spec.switch
        self._background = spec.background
        self._make_launch = make_launch
        self._launch: Launch | None = None
        self._files = transcripts.SessionFiles()

    def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        return self._attend(turn) if turn.attends else self._answer(turn)

    async def _attend(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        """Serve the background subagents. They live in this process, so no other is started."""
        if (process := self._lease.acquire_as_it_is()) is None:
            yield Final()
            return
        try:
            attempt = history.attempts(turn)[0]
            async with aclosing(_ask(process, turn, attempt)) as events:
                async for event in events:
                    yield event
        finally:
            self._lease.release(process)

    async def _answer(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        self._starting = starting = Deadline(None)
        try:
            launch = await starting.within(self._get_launch())
            kept = self._lease.process
            if kept and self._switch.mode.planning and not kept.is_planning:
                await starting.within(self._lease.close())  # Its last plan was approved.
            for attempt in history.attempts(turn):
                if news := await starting.within(
                    self._catch_up(launch, attempt.resume, turn.state)
                ):
                    turn = msgspec.structs.replace(turn, state=turn.state | news)
                    yield Checkpoint(news)
                    yield Notice(_FROM_THE_DESK)
                if self._lease.would_wait(launch, attempt.resume):
                    yield Notice("⏳ Every Claude Code process is busy. This turn is in line.")
                process = await starting.within(self._lease.acquire(launch, attempt.resume))
                try:
                    for event in _left_out(process, turn.state):
                        yield event
                    if launch.acts_unannounced:
                        yield Checkpoint(MAY_HAVE_ACTED.entry(turn.id))
                    starting.check()
                    async with aclosing(_ask(process, turn, attempt)) as events:
                        async for event in events:
                            yield event
                            if type(event) is Final:
                                return
                finally:
                    self._lease.release(process)
        except TurnInterrupted as interruption:
            yield Final(finish_reason=interruption.reason)

    async def prepare(self, state: State) -> None:
        await self._lease.warm_up(await self._get_launch(), history.session_to_resume(state))

    async def _get_launch(self) -> Launch:
        self._launch = self._launch or await self._make_launch()
        launch, process = self._launch, self._lease.process
        if process and process.holds_work and process.is_planning == self._switch.mode.planning:
            return process.launch  # A changed set-up waits, since a new process would end the work.
        if self._background.is_on and launch.can_have_tasks:
            launch = launch.with_tasks(self._background, self)
        if launch.setup:
            launch = replace(launch, setup_stamp=await asyncio.to_thread(launch.setup.stamp))
        return launch.in_plan_mode() if self._switch.mode.planning else launch

    async def _catch_up(
        self, launch: Launch, resume: Resume | None, state: State
    ) -> dict[str, str]:
        """Bring in what was done in a terminal. Returns the entries to store, if it adds a turn."""
        if resume and resume.file and launch.sandbox:
            with suppress(StartError):  # The next attempt then retells what the store has of it.
                copy = partial(transcripts.copy_session, Path(resume.file), launch.cli_folder)
                await asyncio.to_thread(copy)
        if not resume or resume.is_fork or launch.sandbox:
            return {}
        where = launch.cli_folder, resume.session, history.LAST_MESSAGE.read(state)
        if self._files.still_ends_at(*where):
            return {}
        if not (added := await asyncio.to_thread(self._files.last_added, *where)):
            return {}
        await self._lease.close()  # A live process does not read its session again.
        if history.IN_DOUBT.read(state):
            return {}  # A turn that was cut off leaves messages that cauce has not seen either.
        # If this turn is taken back or run again, the one from the terminal stays.
        mark = history.marked(state, history.SEEN.read(state), Resume(resume.session, added))
        return mark | cost.total_entry(None)


def _left_out(process: LiveProcess, state: State) -> list[SessionEvent]:
    told = "\n".join(f"⚠ {literal(notice)}" for notice in process.setup.notices)
    if not told or told == _LEFT_OUT.read(state):
        return []
    return [Notice(told), Checkpoint(_LEFT_OUT.entry(told))]


async def _ask(
    process: LiveProcess, turn: Turn, attempt: Attempt
) -> AsyncGenerator[SessionEvent, None]:
    """The turn's events, with the checkpoints that let its session be resumed.

    Ends without a `Final` if the session to be resumed is gone.
    """
    spent = cost.session_total(attempt.resume, turn.state)
    prompt, notice = prompt_for(turn, attempt.missed, process.setup.commands)
    if notice:
        yield Notice(notice)
    recorded = acted = False
    async with aclosing(process.ask(prompt, spent, turn.allowance_usd)) as events:
        async for event in events:
            if type(event) is TextDelta:  # The first words do not wait for a write to the store.
                yield event
                continue
            if process.began and not recorded:
                recorded = True
                entries = _session_entries(process, spent, turn.state)
                yield Checkpoint(entries | history.taken(turn, attempt))
            acted |= isinstance(event, PreExecutedToolCall)
            if isinstance(event, Final):
                if process.began:
                    if entries := _closing_entries(event, turn, attempt, acted, process):
                        yield Checkpoint(entries)
                elif attempt.resume and event.finish_reason == "error":
                    await process.close()
                    return
            yield event


def _session_entries(process: LiveProcess, spent: float | None, state: State) -> dict[str, str]:
    # Outside its sandbox, the CLI would run whatever the agent has put in its HOME.
    opener = "" if process.launch.sandbox else f"claude --resume {process.session_id}"
    entries = history.SESSION.entry(process.session_id) | OPEN_WITH.entry(opener)
    if history.SESSION.read(state) not in ("", process.session_id):
        entries |= cost.entry_on_leaving(state)
    return entries | cost.total_entry(spent)


def _closing_entries(
    final: Final, turn: Turn, attempt: Attempt, acted: bool, process: LiveProcess
) -> dict[str, str]:
    """What to store when the turn ends. After a stop, a live process holds all that it said."""
    entries: dict[str, str] = {}
    if total := final.metadata.get("total_cost_usd"):
        entries |= cost.total_entry(total)
    if process.last_message:
        entries |= history.LAST_MESSAGE.entry(process.last_message)
    # After a usage limit the session is kept, as it holds the message that is to be gone on with.
    if final.fault == "down" and not (acted or final.limit_ends):
        entries |= history.not_taken(turn, attempt)
    elif (process.alive or process.ran_ahead) and final.finish_reason != "error":
        entries |= history.finished(turn)
        is_whole = final.finish_reason == "stop" and not (turn.compact and attempt.missed)
        if is_whole and process.last_message:
            end = Resume(process.session_id, process.last_message)
            entries |= history.marked(turn.state, turn.id, end)
    if process.ran_ahead:
        entries |= history.ran_ahead()
    return entries
