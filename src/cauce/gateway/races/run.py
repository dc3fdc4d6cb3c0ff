"""A race while it runs: from the survey of its agents to the last check.

Once all have the same start, each attempt goes its own way, and waits for no other: its clone, its
turn, its measures, and then each other attempt's tests as they come in. Whatever is found out is
stored at once, so that a restart can report it.
"""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from msgspec.structs import replace

from cauce.core.errors import CauceError
from cauce.core.events import Notice
from cauce.core.race import ORIGINAL, Attempt, Race
from cauce.core.race_steps import (
    Begin,
    Begun,
    Check,
    Checked,
    CheckResult,
    Enter,
    Measured,
    Pack,
    Site,
    Start,
    Survey,
    TestChange,
)
from cauce.core.state import WORKER
from cauce.delivery.outbox import is_open_prompt
from cauce.delivery.reply import Reply
from cauce.gateway.approvals import Approvals
from cauce.gateway.conversation import Conversation
from cauce.gateway.intake import Intake
from cauce.gateway.invocation import RoomView
from cauce.gateway.races import entry, wording
from cauce.gateway.races.attempt import AttemptConversation, agent_of
from cauce.gateway.races.audience import PromptSlot
from cauce.gateway.races.board import Board
from cauce.gateway.races.budget import RaceBudget, SharingRecord
from cauce.gateway.races.lane import Lane
from cauce.gateway.races.winding_up import STEP_SECS, WORKER_SECS, measure
from cauce.gateway.turn import ActiveTurn, explain
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.store.races import Races
from cauce.tasks import Tasks

RACE_SECS = 3600.0
"""By the clock, waits for a person included."""

_NO_WORKER = "No worker was free for it."
_NO_SLOT = Notice("⏳ Too many turns are running. It starts when another ends.")


async def time_limit() -> None:
    await asyncio.sleep(RACE_SECS)


class RaceRun:
    """Runs the attempts of one race. The responder of its `/race` owns it."""

    def __init__(
        self, room: RoomView, turn: ActiveTurn, source: Conversation, race: Race, reply: Reply
    ) -> None:
        """`turn` is that of the `/race` itself. When it is stopped, all attempts are."""
        self.race = race
        self._room = room
        self._context = context = room.context
        self._turn = turn
        self._source = source
        self._races = Races(context.db)
        self._budget = RaceBudget([agent_of(context, each) for each in race.attempts])
        self._prompt_slot = PromptSlot()
        self._own_lane = Lane(room, source, "The race", self._prompt_slot, self._note_change)
        limits = wording.limits(RACE_SECS, self._budget.limit_usd)
        self._board = Board(race, reply, reply.policy, limits)
        self._lanes = self._board.lanes
        self._tests: dict[int, Measured | None] = {}
        """Of each attempt that has come so far. None if it has no tests for the others."""
        self._more_tests = asyncio.Condition()
        self._slot_waits: list[Deadline] = []
        self._is_out_of_time = False

    @property
    def approvals(self) -> Approvals | None:
        return self._prompt_slot.holder

    async def run(self, intake: Intake) -> None:
        """Raises `CauceError` if no attempt could be given the task. Leaves no session open."""
        self._turn.begin()
        async with AsyncExitStack() as stack:
            for attempt in self.race.attempts:
                own = await AttemptConversation.open(self._context, self._source, attempt)
                stack.push_async_callback(own.close)
                self._lanes[attempt.number] = Lane(
                    self._room,
                    own,
                    wording.name_of(attempt),
                    self._prompt_slot,
                    self._note_change,
                    partial(self._store_prompt, attempt),
                )
            beside = Tasks()
            stack.push_async_callback(beside.close)
            beside.spawn(self._board.keep_showing())
            beside.spawn(self._stop_when_due())
            start = await self._find_start()
            async with asyncio.TaskGroup() as tasks:
                for attempt in self.race.attempts:
                    tasks.create_task(self._run_attempt(attempt, start, intake))

    async def _stop_when_due(self) -> None:
        with suppress(TurnInterrupted):
            await self._turn.unless_stopped(time_limit())
            self._is_out_of_time = True
        await asyncio.gather(*(lane.stop() for lane in [self._own_lane, *self._lanes.values()]))
        for wait in self._slot_waits:
            wait.stop()

    async def _find_start(self) -> Start:
        """Raises `Refused` before anything is made."""
        source = await self._own_lane.ask_despite_stop(Survey(), Site, STEP_SECS)
        entry.check_source(self._source.agent.name, source)
        worker_lanes = itertools.count()
        entering = []
        async with asyncio.TaskGroup() as tasks:
            for attempt in self.race.attempts:
                is_remote = self._lanes[attempt.number].is_remote
                step = Enter(source.commits, self.race.id, next(worker_lanes) if is_remote else 0)
                entering.append(tasks.create_task(self._enter(attempt, step)))
        sites = []
        for attempt, task in zip(self.race.attempts, entering, strict=True):
            if site := task.result():
                worker = WORKER.read(self._lanes[attempt.number].conversation.state)
                is_on_same_machine = worker == WORKER.read(self._source.state)
                entry.check_entrant(attempt.agent, site, source, is_on_same_machine)
                sites.append(site)
        start = await self._own_lane.ask(Pack(source, entry.known_to_all(source, sites)), Start)
        self.race.start = start.commit
        if source.notice:
            self.race.notices.append(source.notice)
        if start.ignored:
            self.race.notices.append(wording.not_copied(start.ignored))
        await self._save_and_show()
        return start

    async def _enter(self, attempt: Attempt, step: Enter) -> Site | None:
        lane = self._lanes[attempt.number]
        seconds = WORKER_SECS if lane.is_remote else STEP_SECS
        try:
            return await lane.ask_despite_stop(step, Site, seconds)
        except CauceError as error:
            is_unplaced = lane.is_remote and not WORKER.read(lane.conversation.state)
            attempt.ending = "error"
            attempt.error = _NO_WORKER if is_unplaced else str(error)
            return None

    async def _run_attempt(self, attempt: Attempt, start: Start, intake: Intake) -> None:
        """Whatever goes wrong stays with this attempt."""
        lane, tests = self._lanes[attempt.number], None
        try:
            if attempt.ending is None:
                begun = await lane.ask(Begin(start), Begun)
                attempt.before, attempt.unrecorded = begun.snapshot.tree, begun.unrecorded
                await self._take_turn(attempt, lane, intake)
                measured = await measure(lane, attempt, start.commit)
                await self._save_and_show()
                if attempt.has_finished and attempt.tests is not TestChange.NONE:
                    tests = measured
        except TurnInterrupted:
            attempt.ending = attempt.ending or "cancelled"
        except Exception as error:
            attempt.ending = attempt.ending or "error"
            attempt.error = attempt.error or explain(error)
        if attempt.ending == "cancelled" and self._is_out_of_time:
            attempt.ending = "timeout"
        await self._save_and_show()
        async with self._more_tests:
            self._tests[attempt.number] = tests
            self._more_tests.notify_all()
        if attempt.has_finished and attempt.has_changes and attempt.check != "none":
            await self._check_against_all(attempt)

    async def _take_turn(self, attempt: Attempt, lane: Lane, intake: Intake) -> None:
        conversation = lane.conversation
        was_planning = conversation.mode.planning
        async with self._turn_slot(lane):
            record = await SharingRecord.begin(
                conversation, intake.message, intake.words, intake.files
            )
            record.draw_on(self._budget)
            attempt.turn, began = record.turn.id, time.monotonic()
            await self._save_and_show()
            final = await lane.run(record)
        attempt.ending, attempt.error = final.finish_reason, final.error or ""
        attempt.spent, attempt.seconds = record.progress.spent, time.monotonic() - began
        attempt.plan_approved = was_planning and not conversation.mode.planning
        self._context.monitor.turn_ended(attempt.agent, final.finish_reason, final.usage)
        await self._races.save(self.race)

    @asynccontextmanager
    async def _turn_slot(self, lane: Lane) -> AsyncIterator[None]:
        if lane.is_stopped:
            raise TurnInterrupted("cancelled")
        slots = self._context.turn_slots
        if slots.locked():
            lane.doing = _NO_SLOT
            self._board.note_result()
        self._slot_waits.append(wait := Deadline(None))
        await wait.within(slots.acquire())
        try:
            lane.doing = None
            yield
        finally:
            slots.release()

    async def _check_against_all(self, attempt: Attempt) -> None:
        assert attempt.measures
        if attempt.measures.check is None:
            result = await self._check(attempt, attempt.measures.tree)
            attempt.measures = replace(attempt.measures, check=result)
        if attempt.tests is not TestChange.NONE:
            attempt.against[ORIGINAL] = await self._check(attempt, attempt.before)
        await self._save_and_show()
        done = {attempt.number}
        while len(done) < len(self.race.attempts):
            async with self._more_tests:
                await self._more_tests.wait_for(lambda: self._tests.keys() - done)
            number = min(self._tests.keys() - done)
            done.add(number)
            if tests := self._tests[number]:
                attempt.against[number] = "not run"  # As a restart is to find it.
                if tests.objects and not tests.measures.check_timed_out:
                    tree = tests.measures.tree
                    attempt.against[number] = await self._check(attempt, tree, tests.objects)
                await self._save_and_show()

    async def _check(self, attempt: Attempt, tests: str, objects: bytes = b"") -> CheckResult:
        """The attempt's code, with the tests of that tree."""
        lane = self._lanes[attempt.number]
        if lane.is_stopped or attempt.is_disturbed or attempt.measures is None:
            return "not run"
        if attempt.measures.check_timed_out:  # It is out, and each run could take as long again.
            return "not run"
        attempt.is_disturbed = True
        await self._races.save(self.race)
        try:
            checked = await lane.ask(Check(attempt.measures.snapshot, tests, objects), Checked)
        except TurnInterrupted:
            return "not run"
        except CauceError as error:
            attempt.error = f"Other tests could not be run: {error}"
            return "not run"
        attempt.is_disturbed = False
        return checked.result

    async def _store_prompt(self, attempt: Attempt, place: int, message: bytes | None) -> None:
        if message and is_open_prompt(message):
            attempt.open_prompts[place] = message
        else:
            attempt.open_prompts.pop(place, None)
        await self._races.save(self.race)

    async def _save_and_show(self) -> None:
        await self._races.save(self.race)
        self._board.note_result()

    def _note_change(self) -> None:
        if any(lane.is_asking for lane in [self._own_lane, *self._lanes.values()]):
            self._turn.prompt_opened()
        else:
            self._turn.prompt_closed()
        self._board.note_step()
