"""Background tasks that end with their owner."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from cauce.waiting import cancel_all

log = logging.getLogger(__name__)

T = TypeVar("T")


class Tasks:
    """The background tasks of one owner, which closes them. One that fails is logged."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._own(task)
        return task

    def adopt_current(self) -> None:
        """For a task that a library starts to call a handler, and does not end when it closes."""
        task = asyncio.current_task()
        assert task is not None
        self._own(task)

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def close(self) -> None:
        while self._running:
            await cancel_all(self._running)

    def _own(self, task: asyncio.Task[Any]) -> None:
        self._running.add(task)
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and task.exception():
            log.error("a background task failed", exc_info=task.exception())
