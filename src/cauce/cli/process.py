"""The life of a command's process: its event loop, and the signals that end or reload it."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from cauce.core.errors import CauceError, first_cause

T = TypeVar("T")

_ENDING = (signal.SIGTERM, signal.SIGHUP)
_STDERR = 2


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


class Hangups:
    """From now on SIGHUP asks for a reload. One that comes during the start is kept for later.

    A terminal that closes sends SIGHUP too. If the log went there, the signal still ends the
    command, which would otherwise run on unseen.
    """

    def __init__(self) -> None:
        self._asked = asyncio.Event()
        self._logs_to_terminal = os.isatty(_STDERR)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._take)

    async def answer_with(self, reload: Callable[[], Awaitable[object]]) -> None:
        """Until cancelled. Signals that come during one reload lead to one more."""
        while await self._asked.wait():
            self._asked.clear()
            with suppress(CauceError):  # It is in the log.
                await reload()

    def _take(self) -> None:
        if self._logs_to_terminal and not os.isatty(_STDERR):
            self._logs_to_terminal = False  # Both the kernel and the shell may send one.
            signal.raise_signal(signal.SIGTERM)
        else:
            self._asked.set()


def asked_to_end(hangups: Hangups | None = None) -> asyncio.Event:
    """From now on the first signal only sets this. A second one cancels the command.

    With `hangups`, SIGHUP is left to that.
    """
    asked, task = asyncio.Event(), asyncio.current_task()
    assert task is not None

    def on_signal() -> None:
        if asked.is_set():
            task.cancel()
        else:
            asked.set()

    for number in (signal.SIGINT, *_ENDING):
        if not (hangups and number == signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
    return asked
