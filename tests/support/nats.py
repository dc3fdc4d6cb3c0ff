"""A real NATS server with the sample permissions, and workers as real processes."""

import asyncio
import secrets
import shutil
import signal
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import pytest

from tests.support.agents import agent_entry
from tests.support.command import service, write_config
from tests.support.script import Call
from tests.support.waiting import free_port, program, until

SAMPLE = Path(__file__).parents[2] / "deploy/nats.conf"
PASSWORDS = {f"{user}_PASSWORD": f"p{secrets.token_hex(8)}" for user in ("GATEWAY", "WORKER")}
OUTAGES = ("gone", "frozen", "emptied")
SLEEPER = Call("bash", {"command": "echo $$ >> pid; exec sleep 300"})


class Nats:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.binary = program("nats-server", "/usr/sbin", SAMPLE.parents[1] / ".tools/bin")

    def settings(self, user, **more):
        login = {"user": user, "password_env": f"{user.upper()}_PASSWORD"}
        return {"url": f"nats://127.0.0.1:{self.port}", **login, **more}

    async def start(self, *more):
        (log := self.folder / "nats.log").write_text("")
        self.process = await asyncio.create_subprocess_exec(
            *(self.binary, "-c", SAMPLE, "-sd", self.folder, "-l", log),
            *("-a", "127.0.0.1", "-p", str(self.port), *more),
            env=PASSWORDS,
        )
        await until(lambda: "Server is ready" in log.read_text())

    async def stop(self):
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()

    async def fail(self, how):
        """One of `OUTAGES`. A frozen server keeps its connections open, and answers nothing."""
        if how == "frozen":
            self.process.send_signal(signal.SIGSTOP)
            return
        await self.stop()
        if how == "emptied":
            shutil.rmtree(self.folder / "jetstream")

    async def recover(self):
        if self.process.returncode is None:
            self.process.send_signal(signal.SIGCONT)
        else:
            await self.start()


@pytest.fixture
async def nats(tmp_path, monkeypatch):
    for name, value in PASSWORDS.items():
        monkeypatch.setenv(name, value)
    await (server := Nats(tmp_path)).start()
    yield server
    await server.stop()
    assert "Publish Violation" not in (tmp_path / "nats.log").read_text()


@pytest.fixture
async def start_worker(nats, api_env, tmp_path, work):
    async with AsyncExitStack() as stack:

        async def start(agents, env=None, cluster=None, **config):
            (folder := tmp_path / f"worker{secrets.token_hex(3)}").mkdir()
            (folder / "work").symlink_to(work)
            settings = nats.settings("worker", **cluster or {})
            write_config(
                folder, agents=agents, cluster=settings, channels=[{"type": "none"}], **config
            )
            env = api_env | PASSWORDS | (env or {})
            return await stack.enter_async_context(
                service(folder, "worker", "--label", "Build", env=env)
            )

        yield start


@pytest.fixture
def cluster(nats, start_worker, serving_in):
    class Cluster:
        async def worker(self, env=None, cluster=None, config=None, **settings):
            process = await start_worker(
                [agent_entry("openai/m", **settings)], env, cluster, **config or {}
            )
            process.name = process.log().partition("ready as ")[2].partition(",")[0]
            return process

        def gateway(self, room, **settings):
            return serving_in(room, cluster=nats.settings("gateway"), **settings)

    return Cluster()
