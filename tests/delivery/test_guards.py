"""What a reply does about a store that fails, a hook that cancels and a file that comes again."""

from cauce.core.errors import StoreError
from cauce.core.events import FileSent
from cauce.delivery.hook import guarded
from cauce.delivery.outbox import Delivery
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.delivery.reply import Reply
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import Scanner
from cauce.output.transcript import Page
from tests.support.memory_channel import HERE, MemoryChannel


async def test_a_page_is_delivered_though_its_record_cannot_be_stored():
    async def save(place, record):
        raise StoreError("the disk is full")

    channel = MemoryChannel()
    await Delivery(RateLimitedChannel(channel), HERE, save).show([Page("Done.")])
    assert channel.texts == ["Done."]


async def test_a_remark_that_the_hook_cancels_leaves_no_empty_message():
    channel, policy = MemoryChannel(), OutputPolicy(Scanner(), guarded(lambda text, context: None))
    await Reply(RateLimitedChannel(channel), policy, HERE).interject("Queued.")
    assert not channel.frames


async def test_a_file_that_an_earlier_process_sent_is_not_sent_again():
    channel, outbox = MemoryChannel(), {}

    async def save(place, record):
        outbox[place] = record

    limited = RateLimitedChannel(channel)
    await Delivery(limited, HERE, save).show([Page("Run this command?", through=5)])
    reply = Reply(limited, OutputPolicy(Scanner()), HERE, save, list(outbox.values()))
    await reply.keep_stored("Restarted.", everything=False)
    for seq, sent in ((4, 0), (6, 1)):
        assert (await reply.send_file(FileSent("a.txt", b"a", seq=seq))).arrived
        assert len(channel.files) == sent
