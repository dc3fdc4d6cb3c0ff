"""The user's `on_message_sending`, which may raise, hang or return anything."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from typing import Any

from cauce.core.hook import SendContext
from cauce.output.policy import BLOCKED, Hook, Withheld
from cauce.threads import on_daemon_thread

log = logging.getLogger(__name__)

HOOK_SECS = 10.0


def guarded(function: Callable[..., Any]) -> Hook:
    """`function` as a hook that withholds the text if it fails or takes too long."""

    async def hook(text: str, context: SendContext) -> str | None:
        try:
            async with asyncio.timeout(HOOK_SECS):
                if inspect.iscoroutinefunction(function):
                    result = function(text, context)
                else:
                    result = await on_daemon_thread(lambda: function(text, context))
                if inspect.isawaitable(result):
                    result = await result
            if result is None or isinstance(result, str):
                return result
            raise TypeError(f"it returned a {type(result).__name__}, not text or None")
        except Exception as error:
            log.error("on_message_sending failed: %s: %s", type(error).__name__, error)
            raise Withheld(BLOCKED.removeprefix("⚠ ")) from None

    return hook
