"""The processes under measurement. Each has an empty environment and a HOME of its own."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from time import perf_counter

import platformdirs

from bench.servers import BOT, PERSON, Homeserver
from tests.support.claude import CLAUDE
from tests.support.command import CAUCE, bare_env, write_config
from tests.support.model_server import KEY, serving
from tests.support.nats import PASSWORDS, Nats
from tests.support.waiting import free_port, until

PEERS = platformdirs.user_cache_path("cauce") / "bench-peers"
TICKING_CAUCE = [sys.executable, "-P", Path(__file__).with_name("ticker.py")]
UNRECORDED_CAUCE = [sys.executable, "-P", Path(__file__).with_name("unrecorded.py")]
REQUIREMENTS = {
    "nanobot": ["nanobot-ai==0.3.5", "matrix-nio[e2e]", "aiohttp", "mistune", "nh3"],
    "sdks": ["claude-agent-sdk==0.2.205", "openai==3.76.1", "anthropic==2.25.0"],
    # Only for the tokenizer in its wheel, which nanobot would otherwise download.
    "tokenizer": ["--no-deps", "llama-index-core"],
}


def install_peers():
    for name, packages in REQUIREMENTS.items():
        if not (done := PEERS / name / "installed").exists():
            print(f"Installing {name} into {PEERS} ...", flush=True)
            subprocess.run([sys.executable, "-m", "venv", PEERS / name], check=True)
            subprocess.run([PEERS / name / "bin/pip", "install", "-q", *packages], check=True)
            done.touch()


class Running:
    def __init__(self, process, folder):
        self.process, self.folder, self.began = process, folder, perf_counter()
        self._proc = Path(f"/proc/{process.pid}")

    @property
    def cpu(self):
        """Seconds, over all of its threads."""
        stats = self._proc.glob("task/*/schedstat")
        return sum(int(each.read_text().split()[0]) for each in stats) / 1e9

    @property
    def files(self):
        return len(list((self._proc / "fd").iterdir()))

    def megabytes(self, field="VmRSS"):
        return int((self._proc / "status").read_text().partition(f"{field}:")[2].split()[0]) / 1024

    async def ask(self, *words):
        """For a process that runs `bench/clients.py` or `bench/ticker.py`."""
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n")
        answer = await self.process.stdout.readline()
        assert answer, (self.folder / "log").read_text()
        return float(answer)


@asynccontextmanager
async def started(argv, prepare=lambda folder: None, **env):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = bare_env(folder, **env)
        prepare(folder)
        with (folder / "log").open("w") as log:
            process = await asyncio.create_subprocess_exec(
                *argv, cwd=folder, env=env, stdin=PIPE, stdout=PIPE, stderr=log
            )
        try:
            yield Running(process, folder)
        except BaseException:
            print((folder / "log").read_text()[-3000:], file=sys.stderr)
            raise
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
            await process.communicate()


def api_env(model):
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return {"ANTHROPIC_BASE_URL": model, "ANTHROPIC_API_KEY": KEY, **quiet}


def client(model, python=sys.executable):
    return started([python, Path(__file__).with_name("clients.py"), CLAUDE], **api_env(model))


def sdk_client(model):
    return client(model, PEERS / "sdks/bin/python")


@asynccontextmanager
async def _in_rooms(rooms, argv, prepare, **env):
    homeserver = Homeserver(rooms)
    async with (
        serving(homeserver.app) as url,
        started(argv, lambda folder: prepare(folder, url), **env) as running,
    ):
        await asyncio.wait_for(homeserver.polling.wait(), 60)
        running.ready_ms = (perf_counter() - running.began) * 1000
        running.homeserver, running.turn = homeserver, homeserver.turn
        yield running


def agent_of(model, name="openai/m", **more):
    settings = {"base_url": f"{model}/v1"} if name == "openai/m" else {"binary": CLAUDE}
    return {"name": "a", "model": name, "model_config": settings | {"working_dir": "home"}, **more}


def cauce(model, rooms=1, agent=None, command=CAUCE, mode="partial", **config):
    def prepare(folder, url):
        channel = {"type": "matrix", "homeserver": url, "user_id": BOT, "token_env": "TOKEN"}
        channel |= {"allow_from": PERSON, "max_messages_per_minute": 1_000_000}
        channel |= {"stream_mode": mode, "multi_message_delay_ms": 0}
        write_config(folder, agents=[agent or agent_of(model)], channels=[channel], **config)

    return _in_rooms(rooms, [*command, "serve"], prepare, TOKEN=KEY, **api_env(model), **PASSWORDS)


def long_history(folder, commits=20_000, files=300):
    """A repository in which each commit changes a line of one file."""
    stream = []
    for number in range(commits):
        text = "".join(f"line {line} of {number % files}\n" for line in range(60)) + f"{number}\n"
        stream.append(
            f"commit refs/heads/main\ncommitter A <a@example.org> {number} +0000\ndata 1\nx\n"
            f"M 100644 inline d{number % files // 20}/f{number % files}\ndata {len(text)}\n{text}\n"
        )
    subprocess.run(["git", "init", "-qb", "main", folder], check=True)
    stream = "".join(stream).encode()
    subprocess.run(["git", "-C", folder, "fast-import", "--quiet"], input=stream, check=True)


def many_files(folder, files=10_000):
    """A checked-out repository of one commit, with 20 files in each folder."""
    for number in range(files):
        path = Path(folder, f"d{number // 400}", f"e{number // 20}", f"f{number}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"line of {number}\n" * 60)
    commit = "git -c user.name=A -c user.email=a@example.org -c gc.auto=0 commit -qm x"
    script = f"git init -qb main && git add -A && {commit} && git repack -qad"
    subprocess.run(["sh", "-c", script], cwd=folder, check=True)


@asynccontextmanager
async def nats_server():
    with tempfile.TemporaryDirectory() as folder:
        await (server := Nats(Path(folder))).start()
        try:
            yield server
        finally:
            await server.stop()


@asynccontextmanager
async def worker(nats, agent):
    def prepare(folder):
        write_config(folder, agents=[agent], cluster=nats.settings("worker", capacity=30))

    async with started([*CAUCE, "worker", "--label", "build"], prepare, **PASSWORDS) as running:
        await until(lambda: "ready" in (running.folder / "log").read_text())
        yield running


def nanobot(model):
    def prepare(folder, url):
        matrix = {"enabled": True, "homeserver": url, "userId": BOT, "accessToken": KEY}
        matrix |= {"deviceId": "D", "e2eeEnabled": False, "allowFrom": [PERSON], "streaming": True}
        off = {"enabled": False}
        config = {
            "agents": {"defaults": {"model": "m", "provider": "custom", "dream": off}},
            "providers": {"custom": {"apiKey": KEY, "apiBase": f"{model}/v1"}},
            "gateway": {"host": "127.0.0.1", "port": free_port(), "heartbeat": off},
            "tools": {"web": {"enable": False}},
            "transcription": off,
            "channels": {"websocket": off, "matrix": matrix},
        }
        (folder / "home/.nanobot").mkdir()
        (folder / "home/.nanobot/config.json").write_text(json.dumps(config))

    [tokenizer] = PEERS.glob(
        "tokenizer/lib/*/site-packages/llama_index/core/_static/tiktoken_cache"
    )
    argv = [PEERS / "nanobot/bin/nanobot", "gateway"]
    return _in_rooms(1, argv, prepare, TIKTOKEN_CACHE_DIR=os.fspath(tokenizer))
