"""The people of a storm. Each sends a room's tasks, reads what comes, and answers the prompts."""

import asyncio
import time

from tests.chaos.plan import Kind
from tests.chaos.reading import is_open_prompt, read


class People:
    """`wants_a_kill` is set when a room shows the start of a fatal task's answer."""

    def __init__(self):
        self.wants_a_kill = asyncio.Event()
        self._ended = {}
        self._killed_for = set()

    def turns_ended(self, only_on_a_worker=False):
        return sum(
            count
            for room, count in self._ended.items()
            if room.lane.agent.is_on_a_worker or not only_on_a_worker
        )

    async def visit_all(self, platform):
        seats = asyncio.Semaphore(platform.lane.rooms_at_once)

        async def visit(room):
            async with seats, platform.watching(room):
                await self._visit(platform, room)

        await asyncio.gather(*map(visit, platform.rooms.values()))

    async def _visit(self, platform, room):
        pressed = set()
        while True:
            room.changed.clear()
            reading = read(room)
            self._ended[room] = len(room.sent) - len(reading.waiting)
            unsent = next((task for task in room.tasks if task not in room.sent), None)
            if not (unsent or reading.waiting):
                return
            if reading.waiting:
                oldest = reading.waiting[0]
                await self._react(platform, room, oldest, reading.turns[oldest].messages, pressed)
            if unsent and _is_due(unsent, reading.waiting):
                room.sent.append(unsent)
                unsent.id = await platform.say(room, unsent.text)
            elif unsent and unsent.kind is Kind.STEER and len(reading.waiting) == 1:
                await _first_of(room.changed, reading.waiting[0].has_reached_the_model)
            else:
                await room.changed.wait()

    async def _react(self, platform, room, task, messages, pressed):
        for message in messages:
            if task.is_fatal and task not in self._killed_for and "w1" in message.text:
                self._killed_for.add(task)
                self.wants_a_kill.set()
            is_its_prompt = is_open_prompt(message) and f"./risky {task.number} " in message.text
            if is_its_prompt and message.id not in pressed:
                pressed.add(message.id)
                if task.kind is Kind.YES:
                    task.allowed_at = task.allowed_at or time.time()
                    await platform.press(room, message.id, "yes")
                elif task.kind is Kind.NO:
                    await platform.press(room, message.id, "no")


def _is_due(task, waiting):
    if not waiting:
        return True
    if len(waiting) > 1:
        return False
    if task.kind is Kind.STEER:
        return waiting[0].has_reached_the_model.is_set()
    return task.is_hasty


async def _first_of(*events):
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
