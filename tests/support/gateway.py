"""A gateway in this process, with a real store and an agent on the scripted API."""

import asyncio
import itertools
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from cauce.app.agents import Agents
from cauce.app.setup import output_policy, read_config
from cauce.app.voice import open_transcriber
from cauce.gateway.gateway import Gateway
from cauce.store.database import Database
from tests.support.agents import agent_entry
from tests.support.command import write_config
from tests.support.waiting import until


def has_started(gateway, task):
    if task.done():
        return not task.result()
    if getattr(gateway.channel, "has_backlog", False):
        return gateway.channel.inbox is gateway
    return gateway.connected


@asynccontextmanager
async def full_disk(db):
    """While the block runs, SQLite itself fails every write with `database or disk is full`."""
    own_tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    tables = [row[0] for row in await db.query(own_tables)]
    writes = list(itertools.product(tables, ("INSERT", "UPDATE", "DELETE")))

    def fill(connection):
        connection.execute("CREATE TABLE ballast (data)")
        for table, verb in writes:
            connection.execute(
                f"CREATE TEMP TRIGGER {table}_{verb} BEFORE {verb} ON {table}"
                " BEGIN INSERT INTO ballast VALUES (zeroblob(1000000)); END"
            )
        connection.execute("PRAGMA max_page_count = 1")

    def free(connection):
        connection.execute("PRAGMA max_page_count = 1000000")
        for table, verb in writes:
            connection.execute(f"DROP TRIGGER {table}_{verb}")
        connection.execute("DROP TABLE ballast")

    await db.transact(fill)
    yield
    await db.transact(free)


@pytest.fixture
def serving_in(api_env, tmp_path, work):
    """Leaving the block cancels everything at once, which the store cannot tell from a crash."""

    @asynccontextmanager
    async def serve(
        channel,
        model="openai/m",
        output=None,
        cluster=None,
        others=(),
        monitor=None,
        voice=False,
        transcriber=None,
        schedules=None,
        gateway_of=None,
        **settings,
    ):
        """With `schedules`, which are those of a config, the agent has the tool for more.

        `gateway_of` is a cluster for the `others` alone.
        """
        agent = agent_entry(model, **settings) | ({"runs_on": "build"} if cluster else {})
        cluster = cluster or gateway_of
        write_config(tmp_path, agents=[agent, *others], output=output, cluster=cluster, voice=voice)
        config = read_config(tmp_path / "cauce.yaml")
        async with AsyncExitStack() as stack:
            db = await stack.enter_async_context(Database(config.state_dir))
            agent = await (agents := Agents(config, stack, can_schedule=schedules is not None)).get(
                "main"
            )
            agents.keep_spares()
            more = [await agents.get(name) for name in channel.settings.agents if name != "main"]
            transcriber = transcriber or open_transcriber(config, stack)
            gateway = Gateway(
                channel, agent, output_policy(config), db, monitor, more, transcriber=transcriber
            )
            gateway.scheduler.configure(schedules or [])
            gateway.agent, gateway.db = agent, db
            task = asyncio.create_task(gateway.run())
            try:
                await until(lambda: has_started(gateway, task))
                yield gateway
            finally:
                task.cancel()
                await asyncio.wait([task])

    return serve
