"""A conversation on Claude Code: one live process, resumed or rebuilt when it is gone."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from cauce.core.events import Checkpoint, Final, Notice, SessionEvent, TextDelta
from cauce.core.messages import PreExecutedToolCall
from cauce.core.modes import ModeSwitch
from cauce.core.session import Answer, Turn
from cauce.core.state import MAY_HAVE_ACTED, OPEN_WITH, State, TextKey
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.providers.claude_code import history
from cauce.providers.claude_code.history import Attempt, Resume
from cauce.providers.claude_code.launch import Launch
from cauce.providers.claude_code.lease import Lease
from cauce.providers.claude_code.live import LiveProcess

_SPENT = TextKey("claude_spent")
"""The CLI's cost figure, which adds up over a session, its resumptions and its forks."""


class ClaudeSession:
    """The `Session` of one conversation. Whoever opened it owns it, and closes it."""

    def __init__(
        self, lease: Lease, make_launch: Callable[[], Awaitable[Launch]], switch: ModeSwitch
    ) -> None:
        self._switch = switch
        self._lease = lease
        self._make_launch = make_launch
        self._launch: Launch | None = None
        self._starting: Deadline | None = None
        """Stops the latest turn's wait for a process. That wait has no time limit."""

    async def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        self._starting = starting = Deadline(None)
        try:
            launch = await starting.within(self._get_launch())
            for attempt in history.attempts(turn):
                if self._lease.would_wait(launch, attempt.resume):
                    yield Notice("⏳ Every Claude Code process is busy. This turn is in line.")
                process = await starting.within(self._lease.acquire(launch, attempt.resume))
                try:
                    if launch.acts_unasked:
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

    async def answer(self, answer: Answer) -> None:
        if process := self._lease.process:
            process.answer(answer)

    async def interrupt(self) -> None:
        if self._starting:
            self._starting.stop()
        if process := self._lease.process:
            process.interrupt()

    async def close(self) -> None:
        if self._starting:
            self._starting.stop()
        await self._lease.close()

    async def _get_launch(self) -> Launch:
        self._launch = self._launch or await self._make_launch()
        return self._launch.in_plan_mode() if self._switch.mode.planning else self._launch


async def _ask(
    process: LiveProcess, turn: Turn, attempt: Attempt
) -> AsyncGenerator[SessionEvent, None]:
    """The turn's events, with the checkpoints that let its session be resumed.

    Ends without a `Final` if the session to be resumed is gone.
    """
    spent = _spent_by(attempt.resume.session, turn.state) if attempt.resume else 0.0
    content = "/compact" if turn.compact else history.content_of(turn.message, attempt.missed)
    recorded = acted = False
    async with aclosing(process.ask(content, spent, turn.allowance_usd)) as events:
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


def _spent_by(session: str, state: State) -> float:
    key = _SPENT if session == history.SESSION.read(state) else _spent_by_earlier(session)
    return float(key.read(state) or 0)


def _spent_by_earlier(session: str) -> TextKey:
    """A session that was left keeps its figure, since `/undo` may fork it again."""
    return TextKey(f"claude_spent_{session}")


def _session_entries(process: LiveProcess, spent: float, state: State) -> dict[str, str]:
    # Outside its sandbox, the CLI would run whatever the agent has put in its HOME.
    opener = "" if process.launch.sandbox else f"claude --resume {process.session_id}"
    entries = history.SESSION.entry(process.session_id) | OPEN_WITH.entry(opener)
    if (earlier := history.SESSION.read(state)) not in ("", process.session_id):
        entries |= _spent_by_earlier(earlier).entry(_SPENT.read(state))
    return entries | _SPENT.entry(str(spent))


def _closing_entries(
    final: Final, turn: Turn, attempt: Attempt, acted: bool, process: LiveProcess
) -> dict[str, str]:
    """A process that has survived a stop keeps what it had said until then."""
    entries: dict[str, str] = {}
    if total := final.metadata.get("total_cost_usd"):
        entries |= _SPENT.entry(str(total))
    if final.fault == "down" and not acted:
        entries |= history.not_taken(turn, attempt)
    elif (process.alive or process.ran_ahead) and final.finish_reason != "error":
        entries |= history.finished(turn)
        is_whole = final.finish_reason == "stop" and not (turn.compact and attempt.missed)
        if is_whole and process.last_message:
            entries |= history.marked(turn, Resume(process.session_id, process.last_message))
    if process.ran_ahead:
        entries |= history.ran_ahead()
    return entries
