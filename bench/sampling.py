"""What every measure shares. Contenders take turns, so that a noisy moment falls on both."""

import asyncio
import os
from pathlib import Path
from statistics import median
from time import process_time
from typing import NamedTuple

QUIET_SECS = 1.5
"""Between samples, so that what one contender still does, such as a refill, is over."""


class Row(NamedTuple):
    name: str
    unit: str
    ours: list[float]
    against: str = ""
    theirs: list[float] = ()
    most: float | None = None
    """The target: for the ratio of the medians, or for our figure if it stands alone."""

    @property
    def score(self):
        return median(self.ours) / (median(self.theirs) if self.theirs else 1)


async def interleaved(count, *samplers, rest=0.2):
    """The first round warms each up, and is dropped."""
    rounds = []
    for _ in range(count + 1):
        rounds.append([])
        for sample in samplers:
            await asyncio.sleep(rest)
            rounds[-1].append(await sample())
    return [list(column) for column in zip(*rounds[1:], strict=True)]


async def first_text(running, room=0):
    return (await running.turn(room)).first_text_ms


async def cpu_of(running, work):
    before = running.cpu
    await work
    await asyncio.sleep(0.5)
    return running.cpu - before


def cpu_of_the_machine():
    """Seconds, less this process's. No process's own figure holds a sandbox's end."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - process_time()
