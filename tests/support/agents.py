"""Agents built from a config, as the commands build them, on the scripted API."""

from contextlib import AsyncExitStack

import pytest

from cauce.app.agents import Agents
from cauce.app.setup import read_config
from tests.support.claude import CLAUDE
from tests.support.command import write_config
from tests.support.model_server import KEY
from tests.support.sessions import Talk

APIS = ["sonnet", "openai/m", "openai-responses/m", "ollama/m"]


def api_environment(url):
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": KEY,
        "OPENAI_BASE_URL": f"{url}/v1",
        "OLLAMA_HOST": url.removeprefix("http://"),
    }


def agent_entry(model, name="main", **settings):
    if model == "claude-code":
        settings |= {"binary": CLAUDE, "api_key_env": "ANTHROPIC_API_KEY"}
    return {"name": name, "model": model, "model_config": {"working_dir": "work"} | settings}


@pytest.fixture
def api_env(model, monkeypatch):
    for name, value in (env := api_environment(model.url)).items():
        monkeypatch.setenv(name, value)
    return env


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
async def start_agent(api_env, tmp_path, work):
    async with AsyncExitStack() as stack:

        async def start(model, others=(), cluster=None, **settings):
            agent = agent_entry(model, **settings) | ({"runs_on": "build"} if cluster else {})
            write_config(tmp_path, agents=[agent, *others], cluster=cluster)
            return await Agents(read_config(tmp_path / "cauce.yaml"), stack).get("main")

        start.stack = stack
        yield start


@pytest.fixture
def talk_to(request, start_agent):
    """With the parameter `nats`, the agent runs on a worker."""
    remote = getattr(request, "param", None) == "nats"
    nats, start_worker = (
        request.getfixturevalue(name) if remote else None for name in ("nats", "start_worker")
    )

    async def start(model, others=(), **settings):
        if remote:
            await start_worker([agent_entry(model, **settings), *others])
        agent = await start_agent(model, others, nats and nats.settings("gateway"), **settings)
        start_agent.stack.push_async_callback((session := agent.open_session()).close)
        return Talk(session)

    return start
