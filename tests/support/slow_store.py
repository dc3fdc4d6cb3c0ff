"""A disk that is slow at one moment: a prompt is in the room, and its id is being stored."""

import json

import pytest

from cauce.store.inbox import StoredInbox
from tests.support.script import Hold


@pytest.fixture
def storing_prompt(monkeypatch):
    """The `Hold` at which that write waits."""
    hold, save_slot = Hold(), StoredInbox.save_slot

    async def slowly(self, job, place, slot):
        record = json.loads(slot or "{}")
        if record.get("written") and record["page"].get("choices"):
            hold.reached.set()
            await hold.go.wait()
        await save_slot(self, job, place, slot)

    monkeypatch.setattr(StoredInbox, "save_slot", slowly)
    return hold
