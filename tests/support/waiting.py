"""Waiting for what another process does."""

import asyncio
import inspect
import os
import shutil
import socket
from pathlib import Path

import pytest


async def until(condition, seconds=60):
    """Returns the first true value of `condition()`."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.02)


def running(pid):
    try:
        os.kill(pid, 0)
        stat = Path(f"/proc/{pid}/stat")
        return not stat.exists() or stat.read_text().rpartition(") ")[2][0] != "Z"
    except (ProcessLookupError, FileNotFoundError):
        return False


async def pid_in(file):
    return int(await until(lambda: file.exists() and file.read_text().strip()))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name, *folders):
    """A system program. Its absence skips the test, except in CI."""
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if not found:
        reason = f"{name} is not installed; .ci/run shows how to get it"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return found
