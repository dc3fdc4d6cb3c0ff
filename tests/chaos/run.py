"""`make chaos`: one storm on cauce as it is, and a small one for each way of breaking it.

`make chaos ARGS="--turns 10000 --seed 2"`. The seed fixes the messages and the odds of each fault;
where a fault lands also depends on timing. docs/reliability.md has the method. To read the code,
begin with `plan.py`, `storm.py` and `judge.py`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.isolated import run_storm
from tests.chaos.plan import mixed
from tests.chaos.sabotage import SABOTAGES
from tests.chaos.tally import FAULTS, FEATURES, failures_in, report


def run_as_shipped(turns, seed, top):
    """Returns what is wrong."""
    began = time.monotonic()
    tally = run_storm(mixed(turns, seed), top / "storm")
    print(f"Seed {seed}, {time.monotonic() - began:.0f} s\n{report(tally)}", flush=True)
    idle = [name for name in (*FAULTS, *FEATURES) if not tally[name]]
    return [
        *(f"{name}: {tally[name]}" for name in failures_in(tally)),
        *(f"Never exercised, so run more turns: {name}" for name in idle),
    ]


def run_sabotaged(top):
    """Returns what is wrong. Each small storm is also run on sound code, which must pass it."""
    problems = []
    print(f"{'Sabotage':46}{'Count':42}{'Sound':>6}{'Broken':>8}")
    for number, (name, sabotage) in enumerate(SABOTAGES.items()):
        sound = run_storm(sabotage.plan(), top / f"sound{number}")
        broken = run_storm(sabotage.plan(), top / f"broken{number}", name, subprocess.DEVNULL)
        count = sabotage.count
        print(f"  {name:44}{count:42}{sound[count]:6}{broken[count]:8}", flush=True)
        problems += [f"Without “{name}”: {failure}" for failure in failures_in(sound)]
        if not broken[count]:
            problems.append(f"Went unnoticed: {name}")
    return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=["storm", "sabotages"])
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave cauce's logs")
    options = parser.parse_args()
    problems = []
    with tempfile.TemporaryDirectory() as temporary:
        top = (options.keep or Path(temporary)).resolve()
        if options.only != "sabotages":
            problems += run_as_shipped(options.turns, options.seed, top)
        if options.only != "storm":
            problems += run_sabotaged(top)
    sys.exit("\n".join(problems) or 0)


if __name__ == "__main__":
    main()
