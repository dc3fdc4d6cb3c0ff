"""Notes how long the event loop is held.

As a script it is `cauce` with a ticker in its loop. Each line on standard input is answered with
the longest hold since the last, in milliseconds.
"""

import asyncio
import runpy
import sys
from time import perf_counter, process_time

TICK_SECS = 0.001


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


def report_holds():
    def answer():
        if not sys.stdin.readline():
            asyncio.get_running_loop().remove_reader(sys.stdin)
        print(ticker.longest * 1000, flush=True)
        ticker.longest = 0.0

    ticker = Ticker()
    asyncio.get_running_loop().add_reader(sys.stdin, answer)


class TickingLoops(asyncio.DefaultEventLoopPolicy):
    def new_event_loop(self):
        loop = super().new_event_loop()
        loop.call_soon(report_holds)
        return loop


if __name__ == "__main__":
    asyncio.set_event_loop_policy(TickingLoops())
    runpy.run_module("cauce", run_name="__main__")
