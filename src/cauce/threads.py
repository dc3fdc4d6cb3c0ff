"""Running a user's blocking code, which may never return."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def on_daemon_thread(work: Callable[[], T]) -> T:
    """Call `work` on a thread of its own, which runs on unheeded if the wait is cancelled.

    With `asyncio.to_thread`, such a call would keep one of a few shared threads, and the process
    could not exit before it returned.
    """
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            if isinstance(error, Exception) and not isinstance(error, StopIteration):
                outcome.set_exception(error)
            else:  # `SystemExit` would end the event loop, and a future refuses `StopIteration`.
                outcome.set_exception(RuntimeError(repr(error)))

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return await asyncio.wrap_future(outcome)
