from contextlib import AsyncExitStack

import pytest

from tests.manual.pages import TUTORIAL
from tests.manual.terminal import Terminal


@pytest.fixture
async def terminal(bwrap, tmp_path):
    """That of a reader who has done step 2 of the tutorial."""
    async with AsyncExitStack() as stack:
        terminal = Terminal(tmp_path, stack)
        await terminal.follow(TUTORIAL.block("2.", "console"))
        yield terminal
