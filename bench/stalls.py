"""How long one answer can hold the event loop, and how its cost grows with its length.

`python -m bench.stalls CHARS [ANSWER] [PLATFORM] [MODE]` prints a line for each case. The three
names are regular expressions.
"""

import asyncio
import gc
import itertools
import re
import sys
from time import process_time
from typing import NamedTuple

from bench.ticker import Ticker
from tests.support.long_answers import ANSWERS, MODES, PLATFORMS, PlatformRoom, deliver


class Cost(NamedTuple):
    """What one answer cost."""

    hold_ms: float
    cpu_secs: float


async def cost_of(answer, chars, platform, mode):
    events, room = list(ANSWERS[answer](chars)), PlatformRoom(platform, mode)
    gc.collect()
    gc.freeze()  # The collector is not to walk the script, which a real process would not hold.
    began, ticker = process_time(), Ticker()
    await deliver(events, room)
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
