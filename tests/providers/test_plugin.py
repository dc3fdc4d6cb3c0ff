"""A provider that runs its own tools, written from the public names alone."""

import asyncio

import pytest

from cauce import (
    CompletionResult,
    Final,
    PreExecutedToolCall,
    PreExecutedToolResult,
    Provider,
    TextDelta,
)
from cauce.plugin import Answer, ApprovalRequest, Checkpoint, Session, SessionSpec, Turn
from tests.support.memory_channel import MemoryChannel


class Deployer(Provider):
    def __init__(self, spec):
        self.model = spec.model

    async def complete(self, request):
        return CompletionResult("")

    def open_session(self, spec: SessionSpec) -> Session:
        return DeploySession(spec.workdir)


class DeploySession:
    def __init__(self, workdir):
        self._workdir = workdir
        self._answers = asyncio.Queue()

    async def run(self, turn: Turn):
        count = int(turn.state.get("deploys", "0")) + 1
        yield PreExecutedToolCall("c1", "deploy", {"what": turn.message.text})
        yield ApprovalRequest("r1", "deploy", "Deploy?", turn.message.text, call="c1")
        if not (await self._answers.get()).allowed:
            yield Final(finish_reason="cancelled")
            return
        (self._workdir / "deployed").touch()
        yield PreExecutedToolResult("c1", "done")
        yield Checkpoint({"deploys": str(count)})
        yield TextDelta(f"Deploy {count} is live.")
        yield Final(f"Deploy {count} is live.")
        await asyncio.Event().wait()  # Nothing is read after the `Final`.

    async def prepare(self, state):
        pass

    async def answer(self, answer: Answer):
        self._answers.put_nowait(answer)

    async def interrupt(self):
        self._answers.put_nowait(Answer("r1", False))

    async def close(self):
        pass


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (info := tmp_path / "site/deployer-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: deployer\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[cauce.providers]\ndeployer = {__name__}:Deployer\n")
    monkeypatch.syspath_prepend(info.parent)


@pytest.mark.parametrize("mode", ["plan", "ask"])
async def test_it_gets_no_turn_in_a_mode_that_cauce_cannot_hold_it_to(serving_in, mode):
    async with serving_in(room := MemoryChannel(), "deployer/any"):
        await room.talk(f"/mode {mode}")
        assert f"cannot be held to {mode} mode" in await room.talk("the site")
        assert not room.prompts


async def test_it_asks_stops_and_keeps_its_state_through_a_restart(serving_in, work):
    async with serving_in(room := MemoryChannel(), "deployer/any"):
        assert "Deploy?" in await room.talk("the site")
        assert "Stopped" in await room.talk("/stop") and not (work / "deployed").exists()
        await room.talk("the site")
        assert await room.talk("yes") == "Deploy 1 is live."
    async with serving_in(room, "deployer/any"):
        await room.talk("the site")
        assert await room.talk("yes") == "Deploy 2 is live."
        assert "keeps a memory of its own" in await room.talk("/undo")
