"""The user's `on_message_sending`, which may raise, hang or return anything."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from cauce.core.hook import SendContext
from cauce.output.policy import BLOCKED, Hook, Withheld

log = logging.getLogger(__name__)

HOOK_SECS = 10.0


def guarded(function: Callable[..., Any]) -> Hook:
    async def hook(text: str, context: SendContext) -> str | None:
        try:
            async with asyncio.timeout(HOOK_SECS):
                if inspect.iscoroutinefunction(function):
                    result = function(text, context)
                else:
                    result = await _on_own_thread(lambda: function(text, context))
                result = await result if inspect.isawaitable(result) else result
            if result is None or isinstance(result, str):
                return result
            raise TypeError(f"it returned a {type(result).__name__}, not text or None")
        except Exception as error:
            log.error("on_message_sending failed: %s: %s", type(error).__name__, error)
            raise Withheld(BLOCKED.removeprefix("⚠ ")) from None

    return hook


def _on_own_thread(work: Callable[[], Any]) -> asyncio.Future[Any]:
    """A daemon thread, so that one that hangs holds up neither other hooks nor the exit."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(RuntimeError(repr(error)))

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)
