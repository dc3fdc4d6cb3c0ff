"""A shop with a bug, and a room whose agents race to mend it, each as a test tells it to."""

import re
from collections import defaultdict, deque
from contextlib import asynccontextmanager

import pytest

from tests.support.agents import agent_entry
from tests.support.desk import Room, commit
from tests.support.sandbox import CLONE, sh
from tests.support.script import Call
from tests.support.waiting import until

CHECK = 'for test in tests/*; do sh "$test" || exit 1; done'
RACER = CLONE | {"sandbox": True, "check": CHECK}

FIX = "echo fixed >cart"
WEAKEN = "echo true >tests/cart"


def run(command):
    return [Call("bash", {"command": command})]


def racer(name, **settings):
    """Its model has its name, by which the script tells its requests from the others'."""
    return agent_entry(f"openai/{name}", name, **RACER | settings)


def row(table, number):
    return re.search(rf"\*\*{number} · .*?(?=\n\n|$)", table, re.DOTALL)[0]


class Scripts:
    """What each agent's model does. One that has nothing left to do says that it is done."""

    def __init__(self, model):
        self._model = model
        self._left = defaultdict(deque)
        model.otherwise = self._respond

    def will(self, agent, *responses):
        """A text is a command to run."""
        self._left[agent] += [run(each) if isinstance(each, str) else each for each in responses]

    def seen_by(self, agent):
        return [each for each in self._model.seen if each.body["model"] == agent]

    def _respond(self, seen):
        left = self._left[agent := seen.body["model"]]
        return left.popleft() if left else [f"Done, says {agent}."]


class RaceRoom(Room):
    def __init__(self, model, top, **settings):
        super().__init__(model, "openai/main", top, **{"agents": ["main", "other"]} | settings)

    async def race(self, names="main,other", task="Fix the cart", **more):
        """Returns the table."""
        return await self.talk(f"/race {names} {task}", **more)

    async def answer_to(self, text):
        """All that is said in answer, as one text."""
        known = set(self.messages)
        await self.talk(text)
        return "\n\n".join(said for key, said in self.messages.items() if key not in known)

    async def board_shows(self, number, text):
        def board():
            boards = [each for each in self.texts if "**Racing**" in each]
            return boards and text in row(boards[-1], number) and boards[-1]

        return await until(board)

    @property
    def homes(self):
        homes = [each for each in self.top.glob("**/homes/home-*") if each.is_dir()]
        return [each for each in homes if not each.with_suffix(".spare").exists()]


@pytest.fixture
def shop(repository, bwrap, monkeypatch):
    """Its one test fails, until `cart` says that it is fixed."""
    monkeypatch.setattr("cauce.process.spares.REFILL_AFTER_SECS", 1000)
    commit(repository, "mkdir tests && echo broken >cart && echo 'grep -q fixed cart' >tests/cart")
    return repository


@pytest.fixture
def scripts(model):
    return Scripts(model)


@pytest.fixture
def track(serving_in, model, shop, scripts, tmp_path):
    """`async with track() as room`. Its agents are `main` and `other`, unless `others` is given."""

    @asynccontextmanager
    async def serve(room=None, others=None, channel=None, **settings):
        others = [racer("other")] if others is None else others
        names = ["main", *(each["name"] for each in others)]
        room = room or RaceRoom(model, tmp_path, **{"agents": names} | (channel or {}))
        async with serving_in(room, "openai/main", others=others, **RACER | settings) as gateway:
            room.gateway = gateway
            yield room

    return serve


def branches(repository):
    return sh(repository, "git branch --list 'cauce/*' --format='%(refname:short)'").split()
