"""Firings and schedules on a gateway in this process, and a clock that the test moves."""

import asyncio
import itertools
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from cauce.core.incoming import Firing
from cauce.gateway.triggers.submissions import Trigger
from tests.support.memory_channel import HERE
from tests.support.waiting import until

_keys = itertools.count(1)


def moment(text, zone="UTC"):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp()


async def fire(gateway, prompt="Look at the build", key=None, at=HERE, agent="main", **more):
    firing = Firing(heading="🪝 **Webhook ci**", **{"fired_at": time.time()} | more)
    trigger = Trigger("webhook ci", prompt, at, agent)
    return await gateway.firings.fire(trigger, key or str(next(_keys)), firing)


async def outcomes(gateway):
    """Of all firings, once each has been answered."""

    async def ended():
        rows = await gateway.db.query("SELECT outcome FROM firings ORDER BY number")
        return (None,) not in rows and [[outcome for (outcome,) in rows]]

    return (await until(ended))[0]


class Clock:
    """It stands still until the test sets it."""

    def __init__(self):
        self.time = moment("2027-01-04 07:00")
        self.waits = []
        """The seconds that the scheduler has asked for."""
        self._wake = None

    def now(self):
        return self.time

    async def wait(self, event, seconds):
        self.waits.append(seconds)
        self._wake = event
        try:
            await event.wait()
        finally:  # A scheduler that is stopped must not pass for its successor.
            self._wake = None

    async def set(self, time):
        """Returns once the scheduler has seen it."""
        await self.idle()
        self.time = time
        self._wake.set()
        await self.idle()

    async def advance(self, seconds):
        await self.set(self.time + seconds)

    async def idle(self):
        async with asyncio.timeout(30):
            while self._wake is None or self._wake.is_set():
                await asyncio.sleep(0.002)


@pytest.fixture
def clock(monkeypatch):
    made = Clock()
    monkeypatch.setattr("cauce.gateway.triggers.scheduler.WallClock", lambda: made)
    return made
