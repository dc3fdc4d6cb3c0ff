"""The benchmark's count of descriptors, on 400 turns."""

import sys

import pytest

from bench.scale import endurance
from bench.servers import Model
from tests.support.command import CAUCE
from tests.support.model_server import serving

LEAKING = """
import os, cauce.cli.main, cauce.gateway.conversation as module
end = module.Conversation.end
def end_and_leak(self):
    os.dup(0)
    return end(self)
module.Conversation.end = end_and_leak
cauce.cli.main.main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="descriptors are counted through /proc")
@pytest.mark.parametrize(
    ("command", "gained"),
    [(CAUCE, 0), ((sys.executable, "-c", LEAKING), 18)],
    ids=["as shipped", "one lost with each /new"],
)
async def test_the_count_of_descriptors_shows_a_leak_and_nothing_else(command, gained):
    model = Model()
    async with serving(model.app) as model.url:
        *_, descriptors = await endurance(model, rooms=2, command=command)
    assert descriptors.ours == [gained]
