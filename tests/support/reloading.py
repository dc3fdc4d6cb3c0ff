"""A config that a test changes under a running service, with the fake Telegram as its channel."""

import logging
import sys
from contextlib import asynccontextmanager

import pytest

import cauce
from tests.support.agents import agent_entry
from tests.support.command import write_config
from tests.support.platforms.telegram import Telegram
from tests.support.tasks import tasks_of
from tests.support.waiting import until


class Bot(Telegram):
    def count(self, text):
        return sum(each.text.count(text) for each in self.messages.values())

    async def sent(self, text, times=1):
        await until(lambda: self.count(text) >= times, 30)

    async def talk(self, text, answer, **more):
        """Until one more message holds `answer`."""
        before = self.count(answer)
        await self.say(text, **more)
        await self.sent(answer, before + 1)


class Deployment:
    """Change `agents`, `channels`, `env` or `more`, and then `write` or `reload`."""

    def __init__(self, folder, bot):
        self.folder, self.path = folder, folder / "cauce.yaml"
        self.agents = [agent_entry("openai/m")]
        self.channels = [bot.config | {"agent": "main", "draft_update_interval_ms": 20}]
        self.env = dict(bot.env)
        self.more = {}

    @property
    def settings(self):
        """Those of the first agent."""
        return self.agents[0]["model_config"]

    def write(self):
        (self.folder / ".env").write_text("".join(f"{k}={v}\n" for k, v in self.env.items()))
        write_config(self.folder, agents=self.agents, channels=self.channels, **self.more)

    @asynccontextmanager
    async def serving(self):
        self.write()
        async with cauce.serve(self.path) as self.service:
            yield self.service
        assert not tasks_of("cauce")

    async def reload(self):
        self.write()
        return await self.service.reload()


@pytest.fixture
async def bot():
    async with Bot().running() as platform:
        yield platform
    assert not platform.violations


@pytest.fixture
async def other_bot():
    async with Bot().running() as platform:
        platform.token = "5151:" + "y" * 12
        platform.entry = platform.config | {"token_env": "OTHER", "id": "other", "agent": "main"}
        yield platform
    assert not platform.violations


@pytest.fixture
def deployment(bot, api_env, tmp_path, work, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "cauce")
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Deployment(tmp_path, bot)
