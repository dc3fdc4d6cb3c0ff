"""Reactions under Synapse's default limit, on a simulated clock."""

import asyncio

import pytest

from cauce.core.errors import ChannelError, RateLimited, Unreachable
from cauce.core.events import ApprovalRequest, Receipt, TextDelta
from cauce.core.grants import Grant
from cauce.core.work import Seen
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.delivery.reactions import RECEIPT_SECS, RECEIPT_WAIT_SECS
from cauce.delivery.reply import Reply
from cauce.output.policy import OutputPolicy
from tests.support.clock import simulate
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.tasks import tasks_of

REQUEST = ApprovalRequest("1", "Bash", "Run?", "make", "sh", [Grant("edits")], lasting=True)
RECEIPT = Receipt("Changed", commands=("diff", "merge", "pr", "undo"), seen=Seen("turn", "tree"))


class Bucket(MemoryChannel):
    """It takes `tokens` events at once, and then one in five seconds."""

    def __init__(self, tokens, errors=()):
        super().__init__()
        self.tokens, self.filled, self.errors = tokens, 1000, iter(errors)
        self.reactions = []

    def spend(self):
        now = asyncio.get_running_loop().time()
        self.tokens, self.filled = min(self.tokens + (now - self.filled) / 5, 10), now
        if self.tokens < 1 - 1e-6:
            raise RateLimited((1 - self.tokens) * 5)
        self.tokens -= 1

    async def send(self, post):
        self.spend()
        return await super().send(post)

    async def offer(self, address, message_id, choice):
        if error := next(self.errors, None):
            raise error
        self.spend()
        self.reactions.append(choice.emoji)


def new_reply(limited):
    async def on_receipt(message_id, seen, choices):
        return None

    return Reply(limited, OutputPolicy(None), HERE, on_receipt=on_receipt)


async def post_receipt(limited):
    reply = new_reply(limited)
    await reply.seal(RECEIPT)
    await reply.deliver()


def clock():
    return asyncio.get_running_loop().time() - 1000


def test_a_prompt_gets_them_all_and_the_next_draft_is_not_long_delayed():
    room = Bucket(1, [None, Unreachable("down")])

    async def main():
        reply = new_reply(RateLimitedChannel(room))
        place, message_id = await reply.ask(REQUEST)
        await reply.offer(place, message_id)
        assert clock() == pytest.approx(20)
        async with reply.live():
            reply.add(TextDelta("Next "))
            await asyncio.sleep(6)
            assert room.texts[-1] == "Next"
            await reply.seal()

    simulate(main())
    assert room.reactions == ["❌", "✅", "♾️", "📌"]


def test_if_the_refusal_cannot_be_offered_nothing_is():
    room = Bucket(10, [ChannelError("forbidden")])

    async def main():
        reply = new_reply(RateLimitedChannel(room))
        await reply.offer(*await reply.ask(REQUEST))

    simulate(main())
    assert room.reactions == []


@pytest.mark.parametrize(("drafts", "shown_by"), [(False, 6), (True, 11)])
def test_a_receipt_gets_them_all_behind_the_rooms_next_message(drafts, shown_by):
    room = Bucket(1, [None, Unreachable("down")])

    async def main():
        limited = RateLimitedChannel(room)
        await post_receipt(limited)
        assert clock() <= RECEIPT_WAIT_SECS
        reply = new_reply(limited)
        async with reply.live():
            reply.add(TextDelta("Next"))
            if drafts:
                await asyncio.sleep(20)
            await reply.seal()
        await asyncio.sleep(35 - clock())

    simulate(main())
    assert room.frames[1].at - 1000 <= shown_by
    assert room.reactions == ["📄", "🔀", "📤", "↩️"]


@pytest.mark.parametrize("closes", [True, False])
def test_a_receipts_reactions_end_at_a_close_or_in_time(closes):
    async def main():
        limited = RateLimitedChannel(Bucket(10, [Unreachable("down")] * 1000))
        await post_receipt(limited)
        assert tasks_of("cauce")
        await (limited.close() if closes else asyncio.sleep(RECEIPT_SECS))
        assert not tasks_of("cauce")

    simulate(main())
