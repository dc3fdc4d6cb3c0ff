"""How long one answer can hold the event loop, and how its cost grows with its length.

`python -m bench.stalls CHARS [ANSWER] [PLATFORM] [MODE]` prints a line for each case. The three
names are regular expressions.
"""

import asyncio
import gc
import itertools
import re
import sys
from time import perf_counter, process_time
from typing import NamedTuple

from cauce.core.events import Final
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.delivery.reply import Reply
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import Scanner
from tests.support.long_answers import ANSWERS, MODES, PLATFORMS, PlatformRoom
from tests.support.memory_channel import HERE

TICK_SECS = 0.001
EVENTS_PER_READ = 200


class Cost(NamedTuple):
    """What one answer cost."""

    hold_ms: float
    cpu_secs: float


class Ticker:
    """A timer that notes the longest wait between two of its ticks.

    A wait counts only as far as the process was running, so a busy machine adds nothing to it.
    """

    def __init__(self):
        self.longest = 0.0
        self._wall, self._cpu = perf_counter(), process_time()
        self._tick()

    def stop(self):
        self._timer.cancel()
        self._note()

    def _note(self):
        wall, cpu = perf_counter(), process_time()
        self.longest = max(self.longest, min(wall - self._wall, cpu - self._cpu))
        self._wall, self._cpu = wall, cpu

    def _tick(self):
        self._note()
        self._timer = asyncio.get_running_loop().call_later(TICK_SECS, self._tick)


async def cost_of(answer, chars, platform, mode):
    """The model is instant: its events come as fast as the loop takes them."""
    events = list(ANSWERS[answer](chars))[::-1]
    limited = RateLimitedChannel(PlatformRoom(platform, mode))
    gc.collect()
    gc.freeze()  # The collector is not to walk the script, which a real process would not hold.
    began, ticker = process_time(), Ticker()
    reply = Reply(limited, OutputPolicy(Scanner()), HERE)
    async with reply.live():
        while events:
            reply.add(events.pop())
            if len(events) % EVENTS_PER_READ == 0:
                await asyncio.sleep(0)
        reply.add(Final())
        await reply.seal()
    ticker.stop()
    cost = Cost(ticker.longest * 1000, process_time() - began)
    gc.unfreeze()
    return cost


async def warm_up():
    """Modules that are imported, and patterns that are compiled, at their first use."""
    for answer, platform in zip(ANSWERS, itertools.cycle(PLATFORMS)):
        await cost_of(answer, 7000, platform, "off")
    await cost_of("code block", 100, "terminal", "off")


async def main(chars, *patterns):
    await warm_up()
    for case in itertools.product(ANSWERS, PLATFORMS, MODES):
        if all(map(re.search, patterns, case)):
            answer, platform, mode = case
            cost = await cost_of(answer, int(chars), platform, mode)
            print(f"{cost.hold_ms:7.1f} ms {cost.cpu_secs:7.2f} s  {', '.join(case)}", flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
