"""What a client cuts into several messages is one turn, and a lone text waits for nothing."""

import asyncio
import time

import pytest

from cauce.core.incoming import MAX_GAP_SECS, Address, Quote
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.samples import png
from tests.support.tools import Gate, shell
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def wait_for_pieces(monkeypatch, model):
    """A wait for the next piece lasts an hour, until a test sets it to something else."""

    def wait(seconds):
        monkeypatch.setattr("cauce.gateway.pending.NEXT_PIECE_SECS", seconds)
        monkeypatch.setattr("cauce.gateway.pending.WORDS_SECS", seconds)

    wait(3600)
    model.otherwise = lambda seen: ["ok"]
    return wait


@pytest.fixture
def room():
    return MemoryChannel(allow_from=["me", "you"])


async def send_photo(room, caption="", **more):
    await room.say(caption, attachments=[room.upload("photo.png", png())], **more)


def images_in(seen):
    return seen.history.count("data:image/png")


async def test_a_lone_text_and_a_file_with_its_question_wait_for_nothing(serving_in, room, model):
    async with serving_in(room), asyncio.timeout(30):
        assert await room.talk("hello") == "ok"
        await send_photo(room, "what is this?")
        assert await room.settled() == ["ok", "ok"]


async def test_an_album_is_one_turn_and_counts_once_against_the_limits(
    serving_in, model, wait_for_pieces
):
    room = MemoryChannel(max_messages_per_minute=2, max_queued=2)
    replied_to = [Quote(kind="reply", id="0", text="the old design", sender="me")]
    async with serving_in(room):
        for caption in ("which is best?", "", ""):
            await send_photo(room, caption, more_may_follow=True, quotes=replied_to)
        wait_for_pieces(0.01)
        await send_photo(room, more_may_follow=True, quotes=replied_to)
        assert await room.settled() == ["ok"]
    [seen] = model.seen
    assert images_in(seen) == 4 and "which is best?" in seen.history
    assert seen.history.count("the old design") == 1


async def test_a_long_paste_is_joined_in_order_and_a_repeated_piece_counts_once(
    serving_in, room, model
):
    async with serving_in(room):
        await room.say("one", id="1", more_may_follow=True)
        await room.say("two", id="2", more_may_follow=True)
        await room.say("two", id="2", more_may_follow=True)
        await room.talk("three", id="3")
        await room.say("three", id="3")
        assert await room.settled() == ["ok"]
    assert '"one\\ntwo\\nthree"' in model.seen[0].history


async def test_the_limit_of_length_is_on_the_whole(serving_in, model):
    async with serving_in(room := MemoryChannel(max_message_chars=100)):
        await room.say("a" * 60, more_may_follow=True)
        assert "over 100 characters" in await room.talk("b" * 60)
        forward = Quote(kind="forward", text="c" * 100)
        assert "over 100 characters" in await room.talk("look", quotes=[forward])
    assert not model.seen


@pytest.mark.parametrize("first", ["file", "forward"])
async def test_what_comes_with_no_words_waits_for_the_question(first, serving_in, room, model):
    async with serving_in(room):
        if first == "file":
            await room.say("", attachments=[room.upload("build.log", b"failed")])
        else:
            await room.say("", quotes=[Quote(kind="forward", text="see build.log")])
        await room.talk("why?")
    [seen] = model.seen
    assert seen.history.index("build.log") < seen.history.index("why?")


async def test_it_runs_alone_if_no_question_follows(serving_in, room, model, wait_for_pieces):
    wait_for_pieces(0.01)
    async with serving_in(room):
        await send_photo(room)
        assert await room.settled() == ["ok"]
    assert images_in(model.seen[0]) == 1


@pytest.mark.parametrize("why", ["another person", "much later", "a command"])
async def test_what_is_no_piece_of_it(why, serving_in, room, model):
    async with serving_in(room):
        await send_photo(room, sent_at=(now := time.time()))
        await room.say(
            "/queue hello" if why == "a command" else "hello",
            sender="you" if why == "another person" else "me",
            sent_at=now + MAX_GAP_SECS + 1 if why == "much later" else now,
        )
        await room.say("/stop")  # It ends the photo's turn, and no other.
        stopped, answer = (await room.settled())[-2:]
    assert "Stopped" in stopped and answer == "ok" and "hello" in model.seen[-1].history


async def test_there_is_a_limit_of_pieces(serving_in, room, model, monkeypatch):
    monkeypatch.setattr("cauce.gateway.pieces.MAX_PIECES", 2)
    async with serving_in(room):
        await room.say("one", more_may_follow=True)
        await room.say("two", more_may_follow=True)
        await room.talk("three")
    assert len(model.seen) == 2 and "three" not in model.seen[0].history


async def test_in_a_group_one_piece_that_names_the_bot_brings_the_others(
    serving_in, room, model, wait_for_pieces
):
    async with serving_in(room):
        await send_photo(room, addressed=False, sender="you")
        await send_photo(room, addressed=False, sender="stranger")
        await send_photo(room, addressed=False, more_may_follow=True)
        await send_photo(room, "compare these", more_may_follow=True)
        wait_for_pieces(0.01)
        await send_photo(room, addressed=False, more_may_follow=True)
        assert await room.settled() == ["ok"]
    assert [images_in(seen) for seen in model.seen] == [3]


@pytest.mark.parametrize("why", ["it has words", "elsewhere", "long ago", "deleted", "a command"])
async def test_in_a_group_what_was_meant_for_others_is_not_brought(why, serving_in, room, model):
    async with serving_in(room) as gateway, asyncio.timeout(30):
        await send_photo(
            room,
            "for you, Ana" if why == "it has words" else "",
            id="photo",
            addressed=False,
            address=Address("other") if why == "elsewhere" else HERE,
            sent_at=time.time() - (61 if why == "long ago" else 0),
        )
        if why == "deleted":
            await room.unsend("photo")
        await room.talk("/queue hello" if why == "a command" else "hello", sent_at=time.time())
        assert len(gateway.rooms) == 1
    assert [images_in(seen) for seen in model.seen] == [0]


async def test_in_a_group_the_question_about_a_file_takes_time_to_type(serving_in, room, model):
    async with serving_in(room), asyncio.timeout(30):
        await send_photo(room, addressed=False, sent_at=time.time() - 40)
        await room.talk("what is this?", sent_at=time.time())
    assert [images_in(seen) for seen in model.seen] == [1]


@pytest.mark.parametrize(
    ("caption", "after_secs", "is_for_the_bot"),
    [("", 1, True), ("", MAX_GAP_SECS + 1, False), ("for you, Ana", 1, False)],
)
async def test_in_a_group_a_file_right_after_the_question_is_not_lost(
    caption, after_secs, is_for_the_bot, serving_in, room, model, wait_for_pieces
):
    wait_for_pieces(0.01)
    async with serving_in(room):
        await room.talk("what is this?", sent_at=(now := time.time()))
        await send_photo(room, caption, addressed=False, sent_at=now + after_secs)
        await room.settled()
    assert images_in(model.seen[-1]) == int(is_for_the_bot)


async def test_in_a_group_a_command_for_another_bot_is_no_piece(serving_in, room, model):
    async with serving_in(room):
        await send_photo(room)
        await room.say("/new", addressed=False)
        await room.talk("what is this?")
    [seen] = model.seen
    assert "/new" not in seen.history and room.texts == ["ok"]


async def test_the_pieces_outlast_a_restart_and_are_answered_once(serving_in, room, model):
    async with serving_in(room):
        await room.say("one", id="1", more_may_follow=True)
        await room.say("two", id="2", more_may_follow=True)
    async with serving_in(room):
        await room.say("two", id="2", more_may_follow=True)
        await room.talk("three", id="3")
    async with serving_in(room):
        await room.say("three", id="3")
        await room.talk("/status")
    [seen] = model.seen
    assert '"one\\ntwo\\nthree"' in seen.history


async def test_pieces_join_a_running_turn_as_one(serving_in, model, tmp_path):
    room, gate = MemoryChannel(on_busy="steer"), Gate(tmp_path)
    model.will(shell("openai/m", gate.command))
    async with serving_in(room, allowed_tools="bash"):
        await room.say("fix the cart")
        await gate.reached()
        await room.say("one", more_may_follow=True)
        await room.say("two")
        gate.open()
        await until(lambda: "Taken in" in str(room.texts))
        await room.settled()
    assert len(model.seen) == 2 and '"one\\ntwo"' in model.seen[1].history


async def test_in_a_group_a_command_brings_the_pieces_after_it(serving_in, room, model):
    async with serving_in(room):
        await send_photo(room, "/new compare these", more_may_follow=True)
        await send_photo(room, "and this", addressed=False)
        await until(lambda: model.seen)
    assert images_in(model.seen[0]) == 2


async def test_a_piece_waits_for_the_next_while_the_backlog_is_read(
    serving_in, room, model, wait_for_pieces
):
    wait_for_pieces(0)
    room.has_backlog = True
    async with serving_in(room) as gateway:
        await room.say("one", more_may_follow=True)
        await room.say("two", more_may_follow=True)
        gateway.ready()
        assert await room.settled() == ["ok"]
    assert '"one\\ntwo"' in model.seen[0].history
