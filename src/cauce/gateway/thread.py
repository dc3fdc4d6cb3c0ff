"""What was said in a thread that the model has not seen."""

import asyncio

from msgspec.structs import replace

from cauce.core.errors import ChannelError
from cauce.core.incoming import MAX_THREAD_MESSAGES, Incoming, Quote
from cauce.core.sequences import latest_that_fit
from cauce.core.shortening import start_of
from cauce.gateway.context import ChannelContext

MAX_THREAD_CHARS = 20_000
MAX_CHARS_EACH = 4000
WAIT_SECS = 10.0


async def unseen_in_thread(context: ChannelContext, message: Incoming) -> list[Quote]:
    """The oldest first. Raises `ChannelError` if the platform does not give them in time."""
    try:
        async with asyncio.timeout(WAIT_SECS):
            before = await context.channel.thread_before(message)
    except TimeoutError:
        raise ChannelError("the platform did not answer in time") from None
    if not before:
        return []
    brought_thread = await context.inbox.known(message.address, [each.id for each in before])
    caught_up_at = [index for index, each in enumerate(before) if brought_thread.get(each.id)]
    if caught_up_at:  # The model was given all before that, and knows what it has said since.
        before = [each for each in before[caught_up_at[-1] :] if not each.own]
    given_anyway = {*brought_thread, *(quote.id for quote in message.quotes if quote.id)}
    return _bounded([each for each in before if each.id not in given_anyway])


def _bounded(thread: list[Quote]) -> list[Quote]:
    """The first, and as many of the latest as fit."""
    if not thread:
        return []
    first, *rest = [replace(each, text=shortened(each.text, MAX_CHARS_EACH)) for each in thread]
    chars_left = MAX_THREAD_CHARS - len(first.text)
    latest = latest_that_fit(rest[-MAX_THREAD_MESSAGES:], lambda each: len(each.text), chars_left)
    return [first, *latest]


def shortened(text: str, limit: int) -> str:
    start = start_of(text, limit)
    return text if start == text else f"{start} …"
