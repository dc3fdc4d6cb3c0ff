"""A platform's library starts a task for each event, and does not end them when it closes."""

import asyncio
from typing import Any

from cauce.waiting import cancel_all


class Handlers:
    """The tasks in which a library is running a listener's methods. The listener owns it."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def adopt_current(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def cancel(self) -> None:
        await cancel_all(self._running)
