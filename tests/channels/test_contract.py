"""What every chat platform's adapter promises, and then what is particular to each."""

import asyncio
import io
import json
import os
import re
import sqlite3
import time
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from unittest.mock import AsyncMock

import discord
import nio
import pytest
from msgspec.structs import replace

from cauce.channels.registry import build_channel, read_channel
from cauce.channels.slack.stream import Stream
from cauce.core.channel import Post
from cauce.core.errors import ChannelError, RateLimited
from cauce.core.incoming import Address
from cauce.core.monitor import Monitor
from cauce.gateway.commands import COMMANDS
from tests.support.full_disk import full_disk
from tests.support.platforms.choice import everywhere, on
from tests.support.platforms.discord import Discord
from tests.support.platforms.slack import Slack
from tests.support.platforms.telegram import Telegram
from tests.support.samples import png
from tests.support.script import Call, Cut, Hold, Sleep
from tests.support.synapse import PASSWORD
from tests.support.tasks import tasks_of
from tests.support.triggers import fire, outcomes
from tests.support.waiting import until


@everywhere
async def test_a_long_answer_grows_waits_when_told_pings_nobody_and_stands_once(platform, model):
    lines = [f"line{n}x 😀 **é** <!channel> @everyone @room <@&1> `List<T>`\n" for n in range(500)]
    lines[100:300] = ["```py\n", *lines[100:300], "\n```\n"]
    rest = [
        step for at in range(0, 502, 60) for step in ("".join(lines[at : at + 60]), Sleep(0.03))
    ]
    model.will("It begins ", hold := Hold(), *rest, "The end.")
    async with platform.serve() as gateway:
        await platform.say("go")
        await platform.shows("It begins")
        platform.throttle()
        hold.go.set()
        await until(lambda: not gateway.running)
    texts = await platform.reads()
    assert re.findall(r"line(\d+)x", "".join(texts)) == [str(n) for n in range(500)]
    assert len(texts) > 1 and texts[-1].endswith("The end.")


@everywhere
async def test_who_is_answered_and_where(platform, model, caplog):
    model.otherwise = lambda seen: [f"answer {len(model.seen)}."]
    async with platform.serve() as gateway:
        gateway.receive = receive = AsyncMock(wraps=gateway.receive)
        await platform.say("from a stranger", "group", "stranger", mention=True)
        await platform.say("from a bot", sender="bot")
        await platform.say("among people", "group")
        await platform.say("in the group", "group", mention=True)
        await platform.shows("answer 1.", "group")
        await platform.say("a reply", "group", reply_to=await platform.last_id())
        await platform.shows("answer 2.", "group")
        await platform.say("in a thread", "thread", mention=True)
        await platform.shows("answer 3.", "thread")
        await platform.say("in private")
        await platform.shows("answer 4.")
        await until(lambda: not gateway.running)
        await platform.repeat_and_edit()
        await platform.say("!status")
        await platform.shows("1 turn")
    said = [seen.body["messages"] for seen in model.seen]
    assert [len(each) for each in said] == [1, 3, 1, 1]
    assert (
        said[0][0]["content"] == "[From Me]\nin the group" and "> answer" in said[1][2]["content"]
    )
    assert f"'{platform.stranger_id}'. To admit them" in caplog.text
    heard = [call.args[0] for call in receive.await_args_list]
    assert {each.text for each in heard if each.private} == {"in private", "!status"}


@everywhere
async def test_an_approval_by_button_and_files_both_ways(platform, model, work):
    model.will(Sleep(0.2), Call("bash", {"command": "cp attachments/*-a.txt b.txt"}))
    model.will(Call("send_file", {"path": "b.txt"})).will("Sent.").will("A dot.")
    async with platform.serve(allowed_tools="send_file", ask_tools="bash"):
        await platform.say("copy this", file=("a.txt", b"contents"))
        await platform.shows("Run this command?")
        await platform.press("yes")
        assert any("Allowed once" in text for text in await platform.shows("Sent."))
        await platform.say("and this?", file=("dot.png", png()))
        await platform.shows("A dot.")
    assert await platform.received_files() == [("b.txt", b"contents")]
    assert "iVBOR" in model.seen[-1].text and (platform.typing or isinstance(platform, Slack))


@everywhere
async def test_a_firing_asks_and_a_reply_to_its_answer_goes_on_with_it(platform, model, work):
    rooms = {Telegram: ("7", "-100"), Discord: ("100", "200"), Slack: ("D1", "C1")}
    ids = rooms.get(type(platform)) or (platform.rooms["private"], platform.rooms["group"])
    model.will(Call("bash", {"command": "true"})).will("Run.")
    model.will("It is green.").will("Since Monday.")
    async with platform.serve(ask_tools="bash") as gateway:
        private, group = (gateway.channel.settings.address(room, "") for room in ids)
        await fire(gateway, at=private)
        await platform.shows("Run this command?")
        await platform.press("yes")
        await outcomes(gateway)
        await fire(gateway, at=group)
        assert await outcomes(gateway) == ["answered"] * 2
        await platform.shows("It is green.", "group")
        answer = await platform.last_id()
        if isinstance(platform, Slack):
            reply = {"channel": "C1", "user": "U7", "text": "since?", "thread_ts": answer}
            await platform.post(type="message", ts=platform.now(), parent_user_id="UBOT", **reply)
        else:
            await platform.say("since?", "group", reply_to=answer)
        await until(lambda: len(model.seen) == 4 and not gateway.running)
    assert "Look at the build" in model.seen[3].body["messages"][0]["content"]


@everywhere
async def test_a_receipts_button_works_after_a_restart(platform, model, work):
    model.will(Call("bash", {"command": "touch a"})).will("Done.")
    async with platform.serve(allowed_tools="bash") as gateway:
        await platform.say("go")
        await platform.shows("Changed 1 file")
        await until(lambda: not gateway.running)
    async with platform.serve(allowed_tools="bash"):
        await platform.press("/undo")
        await platform.shows("Took back")
    assert not (work / "a").exists()


@everywhere
async def test_in_a_group_an_answer_must_be_aimed_at_the_bot(platform, model, work):
    model.will(Call("bash", {"command": "touch a"})).will("Done.")
    async with platform.serve():
        platform.intents = -1  # So that Discord gives the text of every message.
        await platform.say("go", "thread", mention=True)
        await platform.shows("Run this command?", "thread")
        await platform.say("ok", "thread")
        await platform.shows("In a group", "thread")
        assert not (work / "a").exists()
        await platform.say("ok", "thread", mention=True)
        await platform.shows("Done.", "thread")
    assert (work / "a").exists() and len(model.seen) == 2


@everywhere
async def test_an_answer_sent_before_the_prompt_does_not_count_though_it_arrives_later(
    platform, model, work
):
    model.will(hold := Hold(), Call("bash", {"command": "touch a"})).will("Done.")
    async with platform.serve() as gateway:
        await platform.say("go")
        await hold.reached.wait()
        receive, late = gateway.receive, asyncio.Queue()
        gateway.receive = late.put
        await platform.say("yes")
        early = await late.get()
        gateway.receive = receive
        hold.go.set()
        await gateway.settled(early.address)
        await receive(replace(early, sent_at=time.time() + 60))  # The host's clock is slow.
        await platform.shows("decided nothing")
        assert not (work / "a").exists()
        await platform.say("yes")
        await platform.shows("Done.")


@on("matrix", "telegram", "discord")
async def test_a_reply_to_the_hint_answers_the_prompt_above_it(platform, model, work):
    model.will(Call("bash", {"command": "touch a"})).will("Done.")
    async with platform.serve():
        await platform.say("go", "group", mention=True)
        await platform.shows("Run this command?", "group")
        await platform.say("yes please", "group", reply_to=await platform.last_id())
        await platform.shows("no clear answer", "group")
        await platform.say("yes", "group", reply_to=await platform.last_id())
        await platform.shows("Done.", "group")
    assert (work / "a").exists()


@on("matrix", "telegram")
async def test_what_only_seems_to_be_aimed_at_the_bot_answers_no_prompt(platform, model, work):
    model.will(Call("bash", {"command": "touch a"}))
    async with platform.serve():
        await platform.say("go", "thread", mention=True)
        await platform.shows("Run this command?", "thread")
        if isinstance(platform, Telegram):
            await platform.say("/ok", "thread")  # It may be for another bot.
        else:
            relation = {"rel_type": "m.thread", "event_id": platform.root, "is_falling_back": True}
            relation["m.in_reply_to"] = {"event_id": await platform.last_id()}
            await platform.me.say(platform.rooms["thread"], "ok", **{"m.relates_to": relation})
        await platform.shows("In a group", "thread")
        assert not (work / "a").exists()
        await platform.say("no, later", "thread", mention=True)
        await platform.shows("Denied", "thread")


@on("telegram")
async def test_telegram_takes_no_answer_that_is_dated_before_the_prompt(platform, model, work):
    model.will(Call("bash", {"command": "touch a"}))
    async with platform.serve():
        await platform.say("go")
        await platform.shows("Run this command?")
        older = {"message_id": next(platform.ids), "date": platform.last["date"] - 20}
        platform.push(message=platform.last | older | {"text": "ok"})
        await platform.shows("decided nothing")
    assert not (work / "a").exists()


@everywhere
async def test_a_deleted_draft_does_not_lose_the_answer(platform, model):
    model.will("One two ", hold := Hold(), "three.")
    async with platform.serve() as gateway:
        await platform.say("go", "group", mention=True)
        await platform.shows("One", "group")
        await platform.delete(await platform.last_id())
        await platform.say("!help")  # Once this is answered, the deletion has been heard of.
        await platform.shows("/status")
        hold.go.set()
        await until(lambda: not gateway.running)
    assert await platform.reads("group") == ["One two three."]


@everywhere
async def test_what_is_sent_during_an_absence_is_answered_in_order(platform, model):
    model.otherwise = lambda seen: [f"Re: {seen.body['messages'][-1]['content'].split()[-1]}."]
    async with platform.serve() as gateway:
        await platform.disconnect()
        await platform.say("cut")
        await platform.shows("Re: cut.")
        await until(lambda: not gateway.running)
    for text in ("first", "second"):
        await platform.say(text)
    async with platform.serve() as gateway:
        await platform.shows("Re: second.")
        await until(lambda: not gateway.running)
    assert await platform.reads() == ["Re: cut.", "Re: first.", "Re: second."]


@everywhere
async def test_on_a_full_disk_a_yes_and_a_stop_arrive(platform, model, caplog):
    model.will(Sleep(0.2), Call("bash", {"command": "sleep 300"})).will("Again.")
    async with platform.serve() as gateway:
        await platform.say("go")
        await platform.shows("Run this command?")
        async with full_disk(gateway.db):
            await platform.say("yes")
            await platform.shows("Allowed once")
            await platform.say("!stop")
            await platform.shows("Stopped.")
            assert gateway.db.failure and gateway.connected
        await platform.say("next")
        await platform.shows("Again.")
    assert len(model.seen) == 2 and "trying again" not in caplog.text


@on("discord")
async def test_a_discord_channel_keeps_its_addresses_to_itself(platform):
    async with platform.serve():
        assert discord.http.Route.BASE.startswith("https://discord.com/")
        assert discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY.host == "gateway.discord.gg"


@on("discord")
async def test_a_discord_channel_that_ends_while_it_starts_leaves_no_task(platform):
    async with platform.serve() as gateway:
        second = platform.channel()
        running = asyncio.create_task(second.run(gateway))
        await until(lambda: tasks_of("discord.state"))
        running.cancel()
        await asyncio.wait([running])
        await second.close()
        assert not tasks_of("discord.state")


@on("slack", "discord")
async def test_a_channel_that_ends_while_it_takes_a_message_leaves_no_task(platform):
    taking = asyncio.Event()

    async def never_take(message):
        taking.set()
        await asyncio.Event().wait()

    async with platform.serve() as gateway:
        gateway.receive = never_take
        if isinstance(platform, Discord):
            await platform.interact(2, {"id": "1", "type": 1, "name": "model", "options": []})
        else:
            await platform.say("hi")
        await taking.wait()
    assert not tasks_of("cauce", "discord", "slack_sdk")


@everywhere
async def test_a_bad_token_names_its_variable(platform, monkeypatch):
    await (good := platform.channel()).check()
    await good.close()
    monkeypatch.setenv("BOT_TOKEN", "wrong")
    with pytest.raises(ChannelError, match="BOT_TOKEN"):
        async with platform.serve():
            pass


@on("matrix", "telegram", "discord")
@pytest.mark.parametrize("mode", ["off", "multi_message"])
async def test_the_other_modes(platform, model, mode):
    model.will("One.\n\nTwo.", Call("read_file", {"path": "."})).will("Three.")
    async with platform.serve({"stream_mode": mode, "multi_message_delay_ms": 0}):
        await platform.say("go")
        texts = await platform.shows("Three.")
    assert len(texts) == (1 if mode == "off" else 3 if isinstance(platform, Telegram) else 4)


@on("telegram")
async def test_telegram_previews_have_a_stop_button_and_fall_back_to_edits(platform, model):
    model.will("One two ", Hold()).will("Three four ", hold := Hold(), "five.")
    async with platform.serve():
        await platform.say("go")
        await until(lambda: platform.previews)
        assert not platform.messages and platform.menu == list(COMMANDS)
        stopped = {"chat": {"id": 7, "type": "private"}, "draft_id": 1}
        platform.push(stopped_message_generation=stopped)
        await until(lambda: platform.messages)
        platform.has_previews = False
        await platform.say("again")
        await platform.shows("Three")
        hold.go.set()
        assert await platform.shows("five.") == ["One two\n\n⏹ Stopped.", "Three four five."]


@on("telegram")
async def test_telegram_keeps_the_group_limit_and_explains_a_conflict(platform):
    channel = platform.channel()
    for _ in range(20):
        await channel.send(post := Post(Address("-100"), "hi", ""))
    await channel.edit(str(await platform.last_id()), Post(Address("7"), "hi", ""))  # Not modified.
    with pytest.raises(RateLimited):
        await channel.send(post)
    await channel.close()
    platform.conflict = True
    with pytest.raises(ChannelError, match="another program is reading"):
        async with platform.serve():
            pass


@on("discord")
async def test_discord_slash_commands_nonces_and_the_privileged_intent(platform, caplog):
    async with platform.serve() as gateway:
        await platform.interact(2, {"id": "1", "type": 1, "name": "model", "options": []})
        await platform.shows("Permitted")
        post = Post(Address("100"), "once", "key")
        assert await gateway.channel.send(post) == await gateway.channel.send(post)
    assert (platform.menu, platform.callbacks) == (list(COMMANDS), [4])
    assert "read only if they mention the bot" in caplog.text
    with pytest.raises(ChannelError, match="Message Content intent"):
        async with platform.serve({"message_content": True}):
            pass


@on("slack")
@pytest.mark.parametrize("event", ["nothing", "expiry", "lost response", "old age", "no streams"])
async def test_a_slack_stream_can_end_at_any_point(platform, model, event, monkeypatch):
    platform.has_streams = event != "no streams"
    model.will("One\n```\nab ", first := Hold(), "cd ", second := Hold(), "ef\n```\nend.")
    async with platform.serve() as gateway:
        await platform.say("go", "thread", mention=True)
        await platform.shows("ab", "thread")
        platform.lose_next_append = event == "lost response"
        platform.streaming -= set(platform.streaming) if event == "expiry" else set()
        monkeypatch.setattr(Stream, "lifetime_secs", 1e-9 if event == "old age" else 240)
        first.go.set()
        await platform.shows("cd", "thread")
        second.go.set()
        await until(lambda: not gateway.running)
    texts = await platform.reads("thread")
    assert re.findall(r"\w+", " ".join(texts)) == ["One", "ab", "cd", "ef", "end"]
    assert (len(texts) > 1) == (event == "old age") and "> the root" in model.seen[0].history
    assert not platform.streaming and not platform.unacknowledged
    assert event != "nothing" or "chat.update" not in platform.methods


@on("matrix")
async def test_matrix_fills_a_gap_and_answers_no_old_history(platform, model):
    model.otherwise = lambda seen: ["Here."]
    await platform.say("before the first start")
    async with platform.serve():
        pass
    await platform.say("in the gap", "group", mention=True)
    for number in range(60):
        await platform.say(f"chatter {number}", "group", "stranger")
    async with platform.serve():
        await platform.shows("Here.", "group")
    assert len(model.seen) == 1 and "in the gap" in model.seen[0].history


@on("matrix")
async def test_matrix_keeps_an_answer_whose_first_draft_arrived_unnoticed(platform, model):
    """aiohttp repeats a PUT whose response is lost, and reports only how the repeat went."""
    model.will("It begins ", hold := Hold(), "and ends.")
    platform.send_faults = ["lost", 0.5]
    async with platform.serve() as gateway:
        await platform.say("go")
        await until(lambda: not platform.send_faults)
        hold.go.set()
        await until(lambda: not gateway.running)
    assert await platform.reads() == ["It begins and ends."]


async def test_matrix_under_synapses_default_rate_limit(
    matrix_user, synapse, serving_in, model, tmp_path, monkeypatch
):
    me, bot = await matrix_user("me"), await matrix_user("bot", limited=True)
    monkeypatch.setenv("BOT_TOKEN", bot.token)
    entry = {"type": "matrix", "homeserver": synapse, "user_id": bot.id, "token_env": "BOT_TOKEN"}
    settings = read_channel(entry | {"allow_from": me.id, "draft_update_interval_ms": 20}, tmp_path)
    holds, steps, waits = [Hold() for _ in range(40)], [], []
    for n, hold in enumerate(holds):
        steps += [f"w{n}w " + "pad " * 150, hold, Sleep(0.05)]
    model.will(*steps, "End.")

    async def shown_or_refused(word):
        return waits or word in "".join(await me.reads(room, bot))

    class Waits(Monitor):
        def rate_limited(self, channel, seconds):
            waits.append((channel, seconds))

    async with serving_in(build_channel(settings, tmp_path, os.environ), monitor=Waits()):
        await me.await_member(room := await me.room_with(bot), bot)
        await me.say(room, "go")
        # An edit for each word reaches the limit even on a machine that is slow to send them.
        for n, hold in enumerate(holds):
            await until(partial(shown_or_refused, f"w{n}w"))
            hold.go.set()
        texts = await me.awaits(room, bot, "End.")
    assert re.findall(r"w(\d+)w", "".join(texts)) == [str(n) for n in range(40)]
    assert 0 < len(waits) < 4


@on("matrix")
async def test_matrix_writes_no_answer_into_a_draft_that_it_deleted_just_before_a_crash(
    platform, model
):
    """The server takes an edit of a deleted message, and no client shows it."""
    model.will("First words ", hold := Hold(), Cut()).will(Hold()).will("The answer.")
    platform.intercept = lambda request: "lost" if "/redact/" in request.path else None
    async with platform.serve():
        await platform.say("go")
        await platform.shows("First words")
        hold.go.set()
        await until(lambda: len(model.seen) == 2 and any("/redact/" in p for p in platform.paths))
        await platform.say("!usage")  # Its cursor is then past the deletion.
        await platform.shows("This conversation")
    platform.intercept = lambda request: None
    async with platform.serve():
        await platform.shows("The answer.")


@contextmanager
def unwritable(state_dir):
    """Each insert into nio's key store fails with the kind of error that a full disk gives."""
    [file] = state_dir.glob("keys/matrix-*/*.db")
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        for (table,) in tables:
            overflow = "SELECT abs(-9223372036854775808)"
            db.execute(f"CREATE TRIGGER no_{table} BEFORE INSERT ON {table} BEGIN {overflow}; END")
        yield
        for (table,) in tables:
            db.execute(f"DROP TRIGGER no_{table}")


@pytest.mark.parametrize("disk", [nullcontext, unwritable])
async def test_matrix_encrypted_across_a_restart(
    matrix_user, synapse, serving_in, model, work, tmp_path, monkeypatch, disk
):
    me, bot = await matrix_user("me"), await matrix_user("bot")
    monkeypatch.setenv("BOT_PASSWORD", PASSWORD)
    entry = {"type": "matrix", "homeserver": synapse, "user_id": bot.id, "allow_from": me.id}
    settings = read_channel(
        entry | {"password_env": "BOT_PASSWORD", "stream_mode": "off"}, tmp_path
    )
    client, heard = nio.AsyncClient(synapse, me.id, store_path=str(tmp_path)), []
    client.restore_login(me.id, me.device, me.token)
    client.add_event_callback(lambda room, event: heard.append(event.source["content"]), nio.Event)
    syncing = asyncio.create_task(client.sync_forever(1000))

    async def say(content):
        await client.room_send(room, "m.room.message", content, ignore_unverified_devices=True)

    model.will("First answer.").will(Call("send_file", {"path": "out.txt"})).will("Second answer.")
    (work / "out.txt").write_text("plain contents")
    try:
        async with serving_in(build_channel(settings, tmp_path / "state", os.environ)):
            with disk(tmp_path / "state"):
                encryption = {
                    "type": "m.room.encryption",
                    "content": {"algorithm": "m.megolm.v1.aes-sha2"},
                }
                room = await me.room_with(bot, initial_state=[encryption])
                await me.await_member(room, bot)
                await until(
                    lambda: (
                        room in client.rooms
                        and list(client.device_store.active_user_devices(bot.id))
                    )
                )
                await say({"msgtype": "m.text", "body": "one"})
                await until(lambda: "First answer." in str(heard))
        stored, keys = await client.upload(
            lambda *_: io.BytesIO(png()), encrypt=True, filesize=len(png())
        )
        await say(
            {"msgtype": "m.image", "body": "dot.png", "file": keys | {"url": stored.content_uri}}
        )
        async with serving_in(
            build_channel(settings, tmp_path / "state", os.environ), allowed_tools="send_file"
        ):
            await until(lambda: "Second answer." in str(heard))
    finally:
        syncing.cancel()
        await asyncio.wait([syncing])
        await client.close()
    assert "iVBOR" in model.seen[1].text and any("key" in each.get("file", {}) for each in heard)
    assert not re.search("answer|out.txt", json.dumps(await me.events(room)))
    known = await me.call("POST", "/keys/query", {"device_keys": {bot.id: []}})
    [device] = known["device_keys"][bot.id].values()
    assert known["self_signing_keys"][bot.id]["keys"].keys() <= device["signatures"][bot.id].keys()
