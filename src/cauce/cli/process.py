"""The life of a command's process: its event loop, and the signals that end it."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

from cauce.core.errors import CauceError, first_cause

T = TypeVar("T")

_ENDING = (signal.SIGTERM, signal.SIGHUP)


def run(command: Coroutine[Any, Any, T]) -> T | None:
    """Run a command. SIGINT, SIGTERM and SIGHUP cancel it, which gives None."""

    async def until_signalled() -> T:
        task = asyncio.current_task()
        assert task is not None
        for number in _ENDING:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await command

    try:
        return asyncio.run(until_signalled())
    except (KeyboardInterrupt, asyncio.CancelledError):
        return None
    except ExceptionGroup as failure:
        if isinstance(cause := first_cause(failure), CauceError | BrokenPipeError):
            raise cause from None
        raise


def asked_to_end() -> asyncio.Event:
    """From now on the first signal only sets this. A second one cancels the command."""
    asked, task = asyncio.Event(), asyncio.current_task()
    assert task is not None
    for number in (*_ENDING, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: task.cancel() if asked.is_set() else asked.set()
        )
    return asked
