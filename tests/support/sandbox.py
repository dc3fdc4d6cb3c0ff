"""An agent that runs what a test tells it to, and a loopback server for it to reach for."""

import os
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web

from cauce.core.events import Notice
from tests.support.model_server import serving
from tests.support.script import Call
from tests.support.sessions import Talk, only
from tests.support.tools import shell
from tests.support.waiting import program

EVERYTHING = ["read_file", "write_file", "bash", "git", "send_file"]
CLONE = {"working_dir": "{{worktree}}", "worktree": {"repo": "work"}}


def sh(folder, script):
    """As the user, outside any sandbox."""
    env = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.check_output(script, shell=True, cwd=folder, env=env, text=True).strip()


def marker(path):
    """Writes a file, and returns the text that only it holds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text := f"marker{uuid.uuid4().hex}")
    return text


def pids_of(word, program="sleep"):
    """The processes of that program with this argument. Not those that are about to become it."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            name, *arguments = os.fsdecode((folder / "cmdline").read_bytes()).split("\0")
            if name == program and word in arguments:
                found.append(int(folder.name))
    return found


def odd_seconds():
    """An argument for `sleep` by which to find it."""
    return f"120.{uuid.uuid4().int % 10**9}"


class Hands(Talk):
    def __init__(self, agent, name, model):
        super().__init__(agent.open_session())
        self.agent, self.name, self.model = agent, name, model

    async def run(self, *commands, allow=False):
        """In one turn. Returns what the model was given after the last of them."""
        return await self.call(*(shell(self.name, each) for each in commands), allow=allow)

    async def use(self, tool, **arguments):
        return await self.call(Call(tool, arguments))

    async def call(self, *calls, allow=False):
        for call in calls:
            self.model.will(call)
        self.model.will("Done.")
        final = await self.say("go", allow)
        assert final.finish_reason == "stop", final.error
        return self.results[-1].content.strip()

    @property
    def folder(self):
        return Path(self.state["workdir"])

    @property
    def notices(self):
        return "\n".join(notice.text for notice in only(Notice, self.events))


@pytest.fixture
def bwrap():
    return program("bwrap")


@pytest.fixture
def hands(bwrap, start_agent, model):
    """`await hands()` starts an agent, and `hands.again(one)` gives it a second conversation."""

    def conversation(agent, name):
        made = Hands(agent, name, model)
        start_agent.stack.push_async_callback(made.session.close)
        return made

    async def start(name="openai/m", sandbox=True, **settings):
        if not sandbox:
            settings.setdefault("allowed_tools", EVERYTHING)
        return conversation(await start_agent(name, sandbox=sandbox, **settings), name)

    start.again = lambda first: conversation(first.agent, first.name)
    return start


@pytest.fixture
def repository(work):
    identity = "git config user.name Owner && git config user.email owner@example.org"
    sh(work, f"git init -qb main && {identity} && echo one >a && git add a && git commit -qm One")
    return work


@pytest.fixture
async def site(tmp_path, monkeypatch):
    """Serves the folder `site` on loopback. To the proxy, each name in .test leads there."""

    @web.middleware
    async def noting(request, handler):
        site.hits.append(request)
        return await handler(request)

    async def look_up(name):
        assert name.endswith(".test"), name
        site.looked_up.append(name)
        return ["127.0.0.1"]

    site = SimpleNamespace(hits=[], looked_up=[], folder=tmp_path / "site")
    server = web.Application(middlewares=[noting])
    site.text = marker(site.folder / "page")
    server.router.add_static("/", site.folder, show_index=True)
    monkeypatch.setattr("cauce.sandbox.proxy.look_up", look_up)
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    async with serving(server) as url:
        site.url, site.port = url, int(url.rpartition(":")[2])
        site.listed = f"127.0.0.1:{site.port}"
        yield site
