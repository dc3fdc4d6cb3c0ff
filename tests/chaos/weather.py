"""The dice for the faults of the network and of the model."""

import random
import time

from tests.chaos.tally import UPLOADS_REFUSED

OUTAGE_SECS = 2
OUTAGE_EVERY_SECS = 60
ODDS = {"429s": 0.01, "503s": 0.03, "lost responses": 0.03}
"""For each call. With `429s`, cauce slows every draft down, so more would leave few to judge."""


class Weather:
    """Decides what fails, and counts it. Nothing does once it `is_calm`."""

    def __init__(self, plan, tally):
        self.rng = random.Random(plan.seed)
        self.is_calm = not plan.has_faults
        self._tally = tally
        self._began = time.monotonic()

    def strikes(self, fault, odds):
        if self.is_calm or self.rng.random() >= odds:
            return False
        self._tally[fault] += 1
        return True

    def fault_of_a_call(self, platform):
        """One of `ODDS`, or None. Each minute ends with an outage, in which every call fails."""
        second = (time.monotonic() - self._began) % OUTAGE_EVERY_SECS
        odds = {"503s": 1} if second > OUTAGE_EVERY_SECS - OUTAGE_SECS else ODDS
        for fault, chance in odds.items():
            if self.strikes(f"{platform}: {fault}", chance):
                return fault
        return None

    def status_of_a_bad_upload(self):
        """A passing failure, after which cauce tries again, or a refusal for good."""
        self._tally[UPLOADS_REFUSED] += 1
        return self.rng.choice([503, 413])
