"""As a script it is `cauce` with no snapshots: it takes `bash` for a tool that changes no file."""

import runpy

from cauce.agent.work.calls import CHANGE_NO_FILE

CHANGE_NO_FILE.add("bash")
runpy.run_module("cauce", run_name="__main__")
