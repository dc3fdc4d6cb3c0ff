"""A model's turn, with the folder recorded around it, the check after it, and its receipt.

Only a tool that may write waits for the first snapshot. Text never does.
"""

import time
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing
from functools import partial
from typing import Any

from msgspec.structs import replace

from cauce.agent.work import receipt
from cauce.agent.work.calls import CHANGE_NO_FILE
from cauce.agent.work.check import PUT_OFF, STOPPED, Outcome, run_check
from cauce.agent.work.context import LastCheck, Work
from cauce.agent.work.first_snapshot import FirstSnapshot
from cauce.core.errors import CauceError
from cauce.core.events import Checkpoint, Final, Notice, SessionEvent, TextDelta, Usage
from cauce.core.messages import Message, PreExecutedToolCall
from cauce.core.progress import Progress, ensure_final
from cauce.core.session import PastTurn, Session, Turn
from cauce.core.shortening import without_cut_line
from cauce.core.state import SNAPSHOTS, WRITES_UNANNOUNCED
from cauce.core.work import Snapshot, TurnSnapshots
from cauce.output import wording
from cauce.output.fences import code_block, literal
from cauce.process.deadline import TurnInterrupted
from cauce.workspace.snapshots import FileChange, TooLarge, Unrecorded

RECORDED_TURNS = 30
_OUTPUT_FOR_MODEL_CHARS = 10_000


class WatchedTurn:
    """Runs the model once, and again for each retry. An `AgentSession` owns it for one turn."""

    def __init__(self, work: Work, model: Session) -> None:
        self._work = work
        self._model = model
        self._reporter = work.reporter
        self._state = dict(work.turn.state)
        self._began = time.monotonic()
        self._spent = Usage()
        self._final: Final | None = None
        self._record: list[Message] = []
        self._may_write = False
        self._before: Snapshot | None = None
        self._unrecorded_before = Unrecorded()
        self._retries = 0
        self._next: Turn | None = work.turn
        """What the model is to be given, if it is to run again."""

    async def run(self) -> AsyncGenerator[SessionEvent, None]:
        folder = self._work.folder
        left, folder.left_changing = folder.left_changing, None
        if left:  # What background tasks have changed since the last turn counts as this one's.
            self._may_write = True
            async with aclosing(self._reporter.events_of(self._begin_from(left))) as told:
                async for own in told:
                    yield own
        async with aclosing(FirstSnapshot(folder)) as first:
            while turn := self._next:
                self._next = None
                async with aclosing(self._ask_model(turn, first)) as events:
                    async for event in events:
                        yield event
        if self._final:
            final = replace(self._final, usage=self._spent)
            yield replace(final, messages=self._record) if self._retries else final

    async def _ask_model(
        self, turn: Turn, first: FirstSnapshot
    ) -> AsyncGenerator[SessionEvent, None]:
        """Its events but the `Final`, with cauce's own among them."""
        events = self._model.run(turn)
        if self._retries:  # A failure to start must not cost the turn its receipt.
            events = ensure_final(events, Progress())
        async with aclosing(events):
            async for event in events:
                own_part = None if type(event) is TextDelta else self._note(event, first)
                if type(event) is not Final:
                    yield event
                if own_part:
                    async with aclosing(self._reporter.events_of(own_part())) as told:
                        async for own in told:
                            yield own
                if type(event) is Final:
                    return

    def _note(
        self, event: SessionEvent, first: FirstSnapshot
    ) -> Callable[[], Coroutine[Any, Any, None]] | None:
        """Returns what cauce must do before the model's events are read on, if anything."""
        match event:
            case Usage():
                self._spent += event
            case Checkpoint():
                self._state |= event.state
                if not self._may_write and WRITES_UNANNOUNCED.read(event.state):
                    self._may_write = True
                    return partial(self._begin, first)
            case PreExecutedToolCall() if not self._may_write and event.name not in CHANGE_NO_FILE:
                self._may_write = True
                return partial(self._begin, first)
            case Final():
                self._final = event
                self._record += event.record
                if self._before:
                    return partial(self._end, self._before, event)
                if self._work.folder.is_unchecked and not self._work.background.subagents:
                    return partial(self._check_late, first, event)
        return None

    async def _begin(self, first: FirstSnapshot) -> None:
        folder = self._work.folder
        if folder.is_past_limits:
            return
        try:
            before = await self._reporter.unless_stopped(first.taken())
        except TurnInterrupted:
            return
        except CauceError as error:
            folder.is_past_limits = isinstance(error, TooLarge) and not folder.record.branch
            await self._say_unrecorded(error)
            return
        await self._begin_from(before)

    async def _begin_from(self, before: Snapshot) -> None:
        self._before = before
        self._unrecorded_before = (await self._work.folder.snapshots()).unrecorded
        await self._store(TurnSnapshots(self._work.turn.id, before))

    async def _check_late(self, first: FirstSnapshot, final: Final) -> None:
        """This turn has written nothing, but an earlier one has put its check off."""
        await self._begin(first)
        if self._before:
            await self._end(self._before, final)

    async def _end(self, before: Snapshot, final: Final) -> None:
        try:
            async with self._reporter.winding_up():
                await self._check_and_report(before, final)
        except CauceError as error:
            await self._say_unrecorded(error)
        except TimeoutError:
            await self._reporter.tell(Notice("⚠ There is no receipt, as the turn was stopped."))
        if self._reporter.is_stopped:
            self._next = None
            self._final = replace(final, finish_reason="cancelled", error=None)

    async def _check_and_report(self, before: Snapshot, final: Final) -> None:
        folder, background = self._work.folder, self._work.background
        tasks_go_on = bool(background.running and folder.own_branch)
        snapshots = await folder.snapshots()
        after = await snapshots.take()
        folder.left_changing = after if tasks_go_on else None
        unrecorded = snapshots.unrecorded.since(self._unrecorded_before)
        recorded = TurnSnapshots(self._work.turn.id, before, after, unrecorded.left_out)
        await self._store(recorded)
        changes = await snapshots.changes(before.tree, after.tree, find_renames=True)
        if not (changes or unrecorded.left_out or self._retries or folder.is_unchecked):
            return
        folder.is_unchecked = bool(self._work.spec.check and background.subagents)
        if folder.is_unchecked and not (changes or unrecorded.left_out):
            return
        try:
            outcome = PUT_OFF if folder.is_unchecked else await run_check(self._work, after)
        except TurnInterrupted:
            outcome = STOPPED
        if outcome.changed_to and folder.own_branch:  # As by a formatter.
            after = outcome.changed_to
            folder.left_changing = after if tasks_go_on else None
            await self._store(replace(recorded, after=after))
        folder.last_check = LastCheck(after.tree, outcome.verdict, outcome.timed_out)
        may_be_mended = outcome.verdict == "failed" and final.finish_reason == "stop"
        if may_be_mended and await self._prepare_retry(outcome):
            return
        text = await self._receipt_text(changes, unrecorded, outcome)
        await self._reporter.tell(self._work.receipt(text, after, outcome.output))

    async def _prepare_retry(self, failure: Outcome) -> bool:
        """Make the failure the model's next message. False if it gets no retry."""
        turn, check = self._work.turn, self._work.spec.check
        if not check or self._retries >= check.retries:
            return False
        allowance = turn.allowance_usd
        if allowance is not None:
            allowance -= self._spent.cost_usd
            if allowance <= 0:
                await self._reporter.tell(Notice("The budget is spent, so there is no retry."))
                return False
        count = f"{self._retries + 1} of {check.retries}"
        await self._reporter.tell(
            Notice(f"↻ The check failed, and goes back to the agent ({count}).")
        )
        if self._reporter.is_stopped:
            return False
        message = _asking_to_mend(failure)
        history = [*turn.history, PastTurn(turn.id, [turn.message, *self._record])]
        self._next = replace(
            turn,
            message=message,
            history=history,
            state=dict(self._state),
            allowance_usd=allowance,
            typed="",
            attends=False,
        )
        self._record.append(message)
        self._retries += 1
        return True

    async def _receipt_text(
        self, changes: list[FileChange], unrecorded: Unrecorded, outcome: Outcome
    ) -> str:
        spec, folder = self._work.spec, self._work.folder
        took = wording.duration(time.monotonic() - self._began)
        facts = f"**Changed {receipt.heading(changes)}** · {took}"
        if self._spent != Usage():  # Some servers count no tokens, which does not make them free.
            facts += f" · {wording.cost(self._spent)}"
        parts = [facts, receipt.file_list(changes), *receipt.about_tests(changes)]
        if spec.check:
            top = (await folder.snapshots()).top
            parts += receipt.about_check(
                changes, spec.check.command, folder.path, top, spec.environ
            )
        parts += receipt.about_unrecorded(unrecorded)
        if self._work.background.running:
            parts.append("⏳ Background work goes on, and may change more. `/tasks` lists it.")
        return "\n\n".join(filter(None, [*parts, outcome.text]))

    async def _store(self, latest: TurnSnapshots) -> None:
        earlier = [each for each in SNAPSHOTS.read(self._state) if each.turn != latest.turn]
        await self._work.store(SNAPSHOTS.entry([*earlier, latest][-RECORDED_TURNS:]))

    async def _say_unrecorded(self, error: CauceError) -> None:
        said = f"⚠ There is no receipt, as the folder cannot be recorded: {literal(str(error))}"
        await self._reporter.tell(Notice(said))


def _asking_to_mend(failure: Outcome) -> Message:
    output = failure.output
    if len(output) > _OUTPUT_FOR_MODEL_CHARS:
        output = without_cut_line(output[-_OUTPUT_FOR_MODEL_CHARS:])
    return Message(
        "user",
        f"[From cauce, which ran the project's check on your work]\n{failure.text}\n"
        f"Its output ended:\n\n{code_block(output)}\n\n"
        "Mend the cause. Do not weaken the tests or the check.",
    )
