"""Runs one storm in a process and on a machine of its own: see `machine.py`."""

import asyncio
import os
import pickle
import subprocess
import sys
from pathlib import Path

from tests.chaos import machine
from tests.chaos.stage import ROOT
from tests.chaos.storm import storm


def run_storm(plan, folder, sabotage=None, output=None):
    """Returns the tally. cauce's logs stay in `folder`, which must be new."""
    folder.mkdir(parents=True)
    command = [*machine.ISOLATED, sys.executable, "-m", __spec__.name, folder]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONUNBUFFERED": "1"}
    order = pickle.dumps((plan, sabotage))
    subprocess.run(command, input=order, stdout=output, cwd=ROOT, env=env, check=True)
    return pickle.loads((folder / "tally").read_bytes())


def _main():
    plan, sabotage = pickle.load(sys.stdin.buffer)
    folder = Path(sys.argv[1])
    machine.switch_loopback_on()
    tally = asyncio.run(storm(plan, folder, sabotage))
    (folder / "tally").write_bytes(pickle.dumps(tally))


if __name__ == "__main__":
    _main()
