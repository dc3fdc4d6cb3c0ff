"""The unit in `deploy/`, as the installed systemd reads it."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import program

UNIT = (Path(__file__).parents[2] / "deploy/cauce.service").read_text()


def test_systemd_ignores_no_line(tmp_path):
    unit = tmp_path / "cauce.service"
    unit.write_text(UNIT.replace("%h/cauce/.venv/bin/cauce", sys.executable))
    verify = [program("systemd-analyze"), "verify", "--man=no", str(unit)]
    done = subprocess.run(verify, capture_output=True, text=True)
    assert done.returncode == 0 and "cauce.service" not in done.stderr, done.stderr


def test_restarts_stay_under_discords_logins_for_a_day():
    [pause] = re.findall(r"^RestartSec=(\d+)$", UNIT, re.MULTILINE)
    assert 24 * 3600 / int(pause) < 1000


def test_a_reload_signals_cauce_alone():
    assert re.findall(r"^ExecReload=(.*)$", UNIT, re.MULTILINE) == ["kill -HUP $MAINPID"]
