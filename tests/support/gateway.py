"""A gateway in this process, with a real store and an agent on the scripted API."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from cauce.app.agents import Agents
from cauce.app.setup import output_policy, read_config
from cauce.gateway.gateway import Gateway
from cauce.store.database import Database
from tests.support.agents import agent_entry
from tests.support.command import write_config
from tests.support.waiting import until


@pytest.fixture
def serving_in(api_env, tmp_path, work):
    """Leaving the block cancels everything at once, which the store cannot tell from a crash."""

    @asynccontextmanager
    async def serve(channel, model="openai/m", output=None, cluster=None, others=(), **settings):
        agent = agent_entry(model, **settings) | ({"runs_on": "build"} if cluster else {})
        write_config(tmp_path, agents=[agent, *others], output=output, cluster=cluster)
        config = read_config(tmp_path / "cauce.yaml")
        async with AsyncExitStack() as stack:
            db = await stack.enter_async_context(Database(config.state_dir))
            agent = await (agents := Agents(config, stack)).get("main")
            agents.keep_spares()
            gateway = Gateway(channel, agent, output_policy(config), db)
            gateway.agent, gateway.db = agent, db
            task = asyncio.create_task(gateway.run())
            try:
                await until(lambda: gateway.connected or (task.done() and not task.result()))
                yield gateway
            finally:
                task.cancel()
                await asyncio.wait([task])

    return serve
