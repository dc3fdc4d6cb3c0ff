"""As a script it is `cauce` with no snapshots: it takes `bash` for a tool that changes no file."""

import runpy

from cauce.agent.work import first_snapshot
from cauce.agent.work.calls import CHANGE_NO_FILE

CHANGE_NO_FILE.add("bash")
first_snapshot.AHEAD_AFTER_SECS = 3600
runpy.run_module("cauce", run_name="__main__")
