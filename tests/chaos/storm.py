"""One storm: people write while cauce is killed again and again, and then all is judged.

A life of cauce lasts for a number of turns, and not of seconds, so a busy machine makes a storm
slower but does not starve it. The storm stops waiting only when nothing happens any more.
"""

import asyncio
import itertools
import time
from contextlib import AsyncExitStack, suppress

from tests.chaos import aftermath, bases, machine, verdict
from tests.chaos import tally as names
from tests.chaos.people import People
from tests.chaos.plan import Kind
from tests.chaos.stage import Stage
from tests.support.waiting import until

LONGEST_LIFE_SECS = 60
"""Then it is killed as soon as one turn has ended, since only slow agents may be left."""
SETTLED_SECS = 1.5


async def storm(plan, top, sabotage=None):
    """Returns the tally, and prints what is wrong."""
    stage = Stage(plan, top)
    async with AsyncExitStack() as stack:
        await stage.set_up(stack, sabotage)
        bystanders = set(machine.processes())
        await _Storm(stage).run()
        await verdict.count_orphans(stage, bystanders)
    verdict.judge(stage)
    return stage.tally


class _Storm:
    def __init__(self, stage):
        self._stage = stage
        self._plan, self._tally, self._gateway = stage.plan, stage.tally, stage.gateway
        self._rng = stage.weather.rng
        self._rooms = stage.rooms
        self._people = People()

    async def run(self):
        stage = self._stage
        await self._start()
        turns = len(self._plan.tasks)
        self._talking = asyncio.gather(
            stage.triggers.deliver(lambda: self._people.turns_ended() / turns),
            *map(self._people.visit_all, stage.platforms),
        )
        far_kills = asyncio.create_task(self._kill_worker_and_nats())
        for life in itertools.count():
            await self._live(life)
            if self._is_over():
                break
            await self._kill()
            await self._gateway.start()
        stage.weather.is_calm = True
        await far_kills
        self._talking.cancel()
        with suppress(asyncio.CancelledError):
            await self._talking
        await self._end()

    async def _start(self):
        stage = self._stage
        stage.configure_gateway(with_schedule=True)
        services = filter(None, [self._gateway, stage.worker])
        await asyncio.gather(*(service.start() for service in services))
        # With no position, a start would take the first messages for old history.
        matrix_lanes = sum(lane.platform == "matrix" for lane in self._plan.lanes)
        await until(lambda: stage.store.matrix_positions() == matrix_lanes, 300)

    async def _live(self, life):
        """Every fourth life meets a full disk that is freed. Every eighth dies on one."""
        if not self._plan.has_faults:
            await self._wait_for(self._people.wants_a_kill.is_set)
            self._people.wants_a_kill.clear()
            return
        if life % 4 == 1 and await self._fill_disk():
            self._stage.disk.free()
        ended, began = self._people.turns_ended(), time.monotonic()
        due = ended + self._rng.randint(*self._plan.turns_in_a_life)

        def has_lived():
            is_old = time.monotonic() - began > LONGEST_LIFE_SECS
            return self._people.turns_ended() >= (ended + 1 if is_old else due)

        await self._wait_for(has_lived)
        if life % 8 == 2:
            await self._fill_disk()

    async def _fill_disk(self):
        """Returns some time after cauce has noticed. False if the storm is over instead."""
        if self._is_over():
            return False
        await asyncio.to_thread(self._stage.store.give_back_spare_room)
        self._stage.disk.fill()
        await self._wait_for(self._gateway.holds_writes)
        self._tally[names.FULL_DISKS] += self._gateway.holds_writes()
        await asyncio.sleep(self._rng.uniform(0.2, 2))
        if self._is_over():
            self._stage.disk.free()
        return not self._is_over()

    async def _kill(self):
        stage = self._stage
        await self._gateway.kill()
        self._tally[names.KILLS] += 1
        was_holding = self._gateway.holds_writes()
        stage.disk.free()
        await asyncio.sleep(1 if was_holding else 0.1)  # For the requests that it had begun.
        if was_holding:
            self._tally[names.KILLS_WHILE_FULL] += 1
            await asyncio.gather(*(platform.catch_up() for platform in stage.platforms))
        store = stage.store
        kill = aftermath.Kill(
            self._gateway.born_at,
            was_holding,
            store.messages(),
            store.outboxes(),
            store.rooms_with_a_known_upload(),
        )
        for platform in stage.platforms:
            aftermath.examine(platform, kill, self._tally)
        self._tally[names.KILLS_IN_A_MERGE] += self._is_merging(kill.inbox)
        await self._inspect_bases()
        with (stage.top / "kills.log").open("a") as log:
            print(time.strftime("%X"), self._people.turns_ended(), "turns had ended", file=log)

    def _is_merging(self, inbox):
        for room in self._rooms:
            task = next((task for task in room.sent if inbox.get((room.id, task.id))), None)
            if task and task.kind is Kind.MERGE:
                return True
        return False

    async def _inspect_bases(self):
        """A git that moves a base is not killed with cauce, so it is given time to end."""
        await until(lambda: not any("--ff-only" in each for each in machine.processes().values()))
        for repository in self._stage.repositories:
            if faults := await asyncio.to_thread(bases.faults_of, repository):
                self._tally[names.HALF_MERGED] += 1
                print(f"{names.HALF_MERGED}: {repository.name}: {faults}")

    async def _kill_worker_and_nats(self):
        """The worker twice, then nats-server, and so on, as the worker's turns go by."""
        stage, people = self._stage, self._people
        if not (stage.worker and self._plan.has_faults):
            return
        fewest, most = self._plan.turns_in_a_life
        for kill in itertools.count():
            due = people.turns_ended(only_on_a_worker=True) + self._rng.randint(fewest, most) // 4
            await self._wait_for(lambda due=due: people.turns_ended(only_on_a_worker=True) >= due)
            await asyncio.sleep(self._rng.uniform(0, 1))
            if self._is_over():
                return
            if kill % 3 == 1:
                await stage.nats.stop()
                self._tally[names.NATS_KILLS] += 1
                await stage.nats.start()
            else:
                await stage.worker.kill()
                self._tally[names.WORKER_KILLS] += 1
                await stage.worker.start()

    async def _end(self):
        """One more restart, with no schedule, which would show anything that comes twice."""
        stage = self._stage
        stage.configure_gateway(with_schedule=False)
        await self._kill()
        await self._gateway.start()
        with suppress(TimeoutError):  # The judge counts what never came.
            await until(lambda: not stage.store.has_work(), self._plan.patience_secs)
        await asyncio.sleep(SETTLED_SECS)
        for platform in stage.platforms:
            await platform.look_at_every_room()
        await asyncio.gather(*(each.stop() for each in (self._gateway, stage.worker) if each))
        await self._inspect_bases()

    async def _wait_for(self, condition):
        while not (condition() or self._is_over()):
            await asyncio.sleep(0.1)

    def _is_over(self):
        """All is answered; or cauce has long been up, and no room has changed."""
        last_change = max(self._gateway.ready_at, *(room.changed_at for room in self._rooms))
        return self._talking.done() or time.monotonic() - last_change > self._plan.patience_secs
