"""A reply that is cancelled while it masks a long text has lost some of that text."""

import asyncio

import pytest

from cauce import TextDelta
from cauce.delivery.pacing import LoopPacer
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.delivery.reply import Reply
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import Scanner
from tests.support.memory_channel import HERE, MemoryChannel

FIRST_HALF, SECOND_HALF = "horse" * 3, "staple" * 3


@pytest.mark.parametrize("mode", ["partial", "off"])
async def test_the_rest_of_a_secret_is_not_shown_after_its_start_was_lost(mode, monkeypatch):
    async def pause_once_for_ever(pacer):
        if not paused.is_set():
            paused.set()
            await asyncio.Event().wait()

    async def answer():
        async with reply.live():
            reply.add(TextDelta("some words " * 1000 + FIRST_HALF))
            await (reply.seal() if mode == "off" else asyncio.Event().wait())

    paused = asyncio.Event()
    monkeypatch.setattr(LoopPacer, "pause", pause_once_for_ever)
    policy = OutputPolicy(Scanner([FIRST_HALF + SECOND_HALF]))
    reply = Reply(RateLimitedChannel(MemoryChannel(stream_mode=mode)), policy, HERE)
    answering = asyncio.create_task(answer())
    await paused.wait()
    reply.add(TextDelta(f"{SECOND_HALF} and more"))
    answering.cancel()
    await asyncio.wait([answering])
    assert SECOND_HALF not in "".join(page.text for page in await reply.seal())
