"""The `cauce` command as a process, in an environment built from nothing."""

import asyncio
import json
import os
import subprocess
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from tests.support.waiting import until

CAUCE = (sys.executable, "-m", "cauce")
if installed := os.environ.get("CAUCE_UNDER_TEST"):
    CAUCE = (installed,)


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def events(self):
        return [json.loads(line) for line in self.out.splitlines()]


def bare_env(folder, **more):
    (home := folder / "home").mkdir(exist_ok=True)
    return {"PATH": os.defpath, "HOME": str(home), **more}


def write_config(folder, **config):
    (folder / "cauce.yaml").write_text(json.dumps({"state_dir": "state", **config}, indent=1))


def make_repository(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for args in (["init", "-q"], [*identity, "commit", "-q", "--allow-empty", "-m", "Begin"]):
        subprocess.run(["git", *args], cwd=folder, check=True)


async def cauce(folder, *args, stdin=b"", env=None):
    process = await asyncio.create_subprocess_exec(
        *CAUCE,
        *args,
        cwd=folder,
        env=bare_env(folder, **env or {}),
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
    )
    try:
        out, err = await process.communicate(stdin)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    assert b"Traceback" not in err, err.decode()
    return Ran(process.returncode, out.decode(), err.decode())


@asynccontextmanager
async def service(folder, *args, env=None, ready="ready", command=CAUCE):
    """Yields the process once its log says `ready`. It ends by SIGTERM, unless already dead."""
    log = folder / "service.log"
    with log.open("w") as file:
        process = await asyncio.create_subprocess_exec(
            *command,
            *args or ["serve"],
            cwd=folder,
            env=bare_env(folder, **env or {}),
            stderr=file,
            stdout=file,
        )
    process.log = log.read_text
    try:
        await until(lambda: ready in log.read_text() or process.returncode is not None)
        assert process.returncode is None, log.read_text()
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
        print(log.read_text())
    assert "Traceback" not in log.read_text()
