"""What a long-running command does before its slow imports."""

import gc
import signal
import sys
from pathlib import Path


def ignore_early_hangup() -> None:
    """The config is yet to be read, so a SIGHUP that asks for a reload needs no answer."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


def start_service(config: Path | None) -> None:
    gc.disable()  # Until the service has started: imports make much, and no garbage.
    ignore_early_hangup()
    try:
        from cauce.cli import process, serve
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    process.run(serve.serve(config))
