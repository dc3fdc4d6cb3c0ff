"""A room whose agent starts background tasks, and a scripted subagent."""

import json
from collections import deque
from contextlib import asynccontextmanager

import pytest

from tests.support.memory_channel import MemoryChannel
from tests.support.script import Call
from tests.support.waiting import program, until

API, CLAUDE = "openai/m", "claude-code"
SUBAGENTS_TASK = "Look for the bug"

everywhere = pytest.mark.parametrize(
    ("name", "sandbox"), [(API, False), (API, True), (CLAUDE, False), (CLAUDE, True)]
)
in_and_out = pytest.mark.parametrize("sandbox", [False, True])


def in_background(name, command):
    if name == CLAUDE:
        return Call("Bash", {"command": command, "run_in_background": True})
    return Call("bash", {"command": command, "background": True})


def once_there_is(file, then="true"):
    return f"until [ -e {file} ]; do sleep 0.02; done; {then}"


class TaskRoom(MemoryChannel):
    async def start(self, *commands):
        """One turn, in which the model starts these and says so."""
        calls = [in_background(self.model_name, each) for each in commands]
        self.model.will(*calls).will("Started.")
        assert "Started." in await self.talk("go")

    async def sees(self, text):
        """Returns the message that has it, once the room is quiet."""
        await self.shows(text)
        await self.settled()
        [found] = [each for each in self.texts if text in each]
        return found


class Subagent:
    """Answers the requests of a subagent from a script of its own, and the rest from `main`."""

    def __init__(self, model):
        self.own, self.main, self.seen = deque(), deque(), []
        self.otherwise = None
        model.otherwise = self._answer

    def is_started(self):
        call = Call("Agent", {"description": "Find the bug", "prompt": SUBAGENTS_TASK})
        self.main += [[call], ["It is looking."]]

    async def has_asked(self, times):
        await until(lambda: len(self.seen) >= times)

    def _answer(self, seen):
        if SUBAGENTS_TASK not in json.dumps(seen.body["messages"][0]):
            return self.main.popleft()
        self.seen.append(seen)
        return self.own.popleft() if self.own else self.otherwise()


@pytest.fixture
def subagent(model):
    return Subagent(model)


@pytest.fixture
def task_room(serving_in, model):
    @asynccontextmanager
    async def serve(name, sandbox=False, channel=None, **settings):
        if sandbox:
            program("bwrap")
            settings["sandbox"] = sandbox
        else:
            settings = {"background": True, "allowed_tools": ["bash", "Agent"]} | settings
        room = TaskRoom(**channel or {})
        room.model, room.model_name = model, name
        async with serving_in(room, name, **settings) as room.gateway:
            yield room

    return serve
