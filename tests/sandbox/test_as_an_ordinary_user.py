import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.waiting import program

NOBODY = 65534
CHECKOUT = Path(__file__).parents[2]


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test runs as an ordinary user already")
def test_the_walls_stand_for_an_ordinary_user_with_no_new_privileges(bwrap):
    """As under the systemd unit. Python may lie in root's home, so the user gets its own view."""
    needed = sorted({CHECKOUT, Path(sys.prefix), Path(sys.base_prefix)})
    view = [bwrap, "--dev-bind", "/", "/", "--die-with-parent"]
    closed = {up for path in needed for up in path.parents if not up.stat().st_mode & 0o001}
    for folder in sorted(closed):
        view += ["--tmpfs", folder]
    for path in needed:
        for up in reversed(path.parents[:-1]):
            view += ["--dir", up]
        view += ["--ro-bind", path, path]
    user = [program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    with tempfile.TemporaryDirectory() as scratch:
        os.chown(scratch, NOBODY, NOBODY)
        done = subprocess.run(
            [*view, *user, "--no-new-privs", *tests, "tests/sandbox/test_walls.py"],
            cwd=CHECKOUT,
            env={"PATH": f"{Path(bwrap).parent}:{os.defpath}", "TMPDIR": scratch, "CI": "true"},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr
