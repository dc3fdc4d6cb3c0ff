"""A person's repository, and a room whose agent runs the commands that a test gives it."""

import os
import re
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tests.support.agents import agent_entry
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.sandbox import CLONE, sh
from tests.support.tools import shell
from tests.support.waiting import program

KINDS = {
    "linked": CLONE,
    "clone": CLONE | {"sandbox": True},
    "worker": CLONE | {"sandbox": True},
    "shared": {"working_dir": "{{worktree}}", "worktree": {"repo": "work", "shared": True}},
    "folder": {},
    "sandboxed folder": {"sandbox": True},
}


def kinds(*names):
    return pytest.mark.parametrize("desk", names, indirect=True)


def commit(repository, script, message="Theirs"):
    """As the person. Returns the new commit."""
    return sh(
        repository, f"{script} && git add -A && git commit -qm {message} && git rev-parse HEAD"
    )


def main_of(repository):
    return sh(repository, "git rev-parse main")


def ref_in(text):
    return re.search(r"refs/cauce/\w+/\w+", text)[0]


class Room(MemoryChannel):
    def __init__(self, model, name, top, **settings):
        super().__init__(**settings)
        self.model, self.model_name, self.top = model, name, top

    async def agent_runs(self, command, asked="Fix the cart", address=HERE):
        """One turn. Returns its last message, which is the receipt if there is one."""
        self.model.will(shell(self.model_name, command)).will("All done.")
        await self.talk(asked, address=address)
        return self.texts[-1]

    @property
    def worktrees(self):
        # Unlike a glob, a walk passes over a folder that is removed meanwhile.
        tops = [Path(top) for top, _, _ in os.walk(self.top) if top.endswith("/worktrees")]
        found = [folder for top in tops for folder in top.glob("cauce-*")]
        return [
            folder
            for folder in found
            if (folder / ".git").exists()
            and folder.suffix != ".new"
            and not folder.with_name(f"{folder.name.removeprefix('cauce-')}.spare").exists()
        ]

    @property
    def folder(self):
        [folder] = self.worktrees or [self.top / "work"]
        return folder


@pytest.fixture
def desk(request, serving_in, model, repository, tmp_path, monkeypatch):
    """`async with desk() as room`. Its parameter is one of `KINDS`."""
    kind = getattr(request, "param", "linked")
    if "sandbox" in KINDS[kind]:
        program("bwrap")
    nats, start_worker = (
        request.getfixturevalue(name) if kind == "worker" else None
        for name in ("nats", "start_worker")
    )
    monkeypatch.setattr("cauce.process.spares.REFILL_AFTER_SECS", 1000)

    @asynccontextmanager
    async def serve(name="openai/m", room=None, channel=None, **settings):
        settings = KINDS[kind] | settings
        if "sandbox" not in settings and "ask_tools" not in settings:
            settings.setdefault("allowed_tools", ["bash", "read_file"])
        if nats and not room:
            await start_worker([agent_entry(name, **settings)])
        room = room or Room(model, name, tmp_path, **channel or {})
        cluster = nats and nats.settings("gateway")
        async with serving_in(room, name, cluster=cluster, **settings) as room.gateway:
            yield room

    return serve
