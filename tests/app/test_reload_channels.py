"""A reload as the channels meet it: who is heard, which connections stay, and what arrives."""

import asyncio
import socket
import sqlite3
from contextlib import closing

import aiohttp
import pytest
from aiohttp import web

import cauce
from cauce.gateway.room import Room
from tests.support.script import Call, Hold
from tests.support.waiting import free_port, until

ROTATED = "4242:" + "z" * 12


async def test_people_and_limits_change_on_the_same_connection(deployment, bot, model):
    model.otherwise = lambda seen: ["Hello."]
    async with deployment.serving():
        deployment.channels[0].update(allow_from=8, max_message_chars=10, stream_mode="off")
        [line] = (await deployment.reload()).applied
        assert line == "channel telegram:4242: changed (allow_from, max_message_chars, stream_mode)"
        await bot.say("from me")
        await bot.talk("more than ten characters", "over 10 characters", sender="stranger")
        await bot.talk("short", "Hello.", sender="stranger")
    assert len(model.seen) == 1 and "from me" not in model.seen[0].text
    assert bot.calls.count("getMe") == 1 and "sendMessageDraft" not in bot.calls


async def test_a_removed_approver_cannot_answer_an_open_prompt(deployment, bot, model, work):
    deployment.channels[0]["allow_from"] = [7, 8]
    model.will(Call("bash", {"command": "touch ran"})).will("Not run.")
    async with deployment.serving():
        await bot.talk("go", "Run this command?")
        deployment.channels[0]["approvers"] = [8]
        await deployment.reload()
        await bot.press("yes")
        await bot.talk("/reload", "Only an approver")
        await bot.talk("no", "Not run.", sender="stranger")
    assert not (work / "ran").exists()


async def test_a_removed_person_cannot_edit_what_they_have_queued(deployment, bot, model):
    deployment.channels[0]["allow_from"] = [7, 8]
    model.will(hold := Hold(), "First.").will("Second.")
    async with deployment.serving():
        await bot.say("one")
        await hold.reached.wait()
        await bot.talk("as admitted", "Queued", sender="stranger")
        deployment.channels[0]["allow_from"] = [7]
        await deployment.reload()
        bot.edit(bot.last, text="as removed")
        await bot.talk("/status", "working")
        hold.go.set()
        await bot.sent("Second.")
    assert "as admitted" in model.seen[1].history


async def test_a_removed_channels_schedule_fires_no_more(deployment, bot, other_bot, model):
    to = {"channel": "telegram", "room": 7}
    deployment.more["triggers"] = {"name": "tick", "every": "1h", "prompt": "Go", "to": to}
    model.will(hold := Hold(), "Last words.")
    async with deployment.serving():
        await bot.say("go")
        await hold.reached.wait()
        deployment.channels, deployment.more = [other_bot.entry], {}
        deployment.env["OTHER"] = other_bot.token
        await deployment.reload()
        with closing(sqlite3.connect(deployment.folder / "state/cauce.db")) as store:
            await until(lambda: not store.execute("SELECT 1 FROM schedules").fetchall(), 10)
        hold.go.set()
        await bot.sent("Last words.")


async def test_a_variable_that_no_process_could_have_is_refused_with_its_line(deployment):
    async with deployment.serving():
        deployment.env["'A=B'"] = "1"
        with pytest.raises(cauce.ConfigError, match=r"\.env:2: expected NAME=value"):
            await deployment.reload()


async def test_close_ends_the_channels_before_the_block_does(deployment, bot, model):
    model.will(hold := Hold())
    async with deployment.serving() as service:
        await bot.say("go")
        await hold.reached.wait()
        await service.close()
        with pytest.raises(cauce.StartError, match="cauce is ending"):
            await service.reload()


async def test_more_turn_slots_reach_a_turn_that_waits(deployment, bot, model):
    deployment.channels[0]["max_concurrent_turns"] = 1
    model.will(hold := Hold(), "First.").will("Second.")
    async with deployment.serving():
        await bot.say("one")
        await hold.reached.wait()
        await bot.talk("two", "Too many turns", place="group", mention=True)
        deployment.channels[0]["max_concurrent_turns"] = 2
        await deployment.reload()
        await bot.sent("Second.")
        deployment.channels[0]["max_concurrent_turns"] = 1
        await deployment.reload()
        await bot.talk("three", "Too many turns", place="group", mention=True)
        model.will("Third.")
        hold.go.set()
        await bot.sent("Third.")


@pytest.mark.parametrize("previews", [True, False])
async def test_a_rotated_token_reconnects_one_channel_and_its_answer_arrives_once(
    previews, deployment, bot, other_bot, model, caplog
):
    deployment.channels[0]["native_drafts"] = previews
    deployment.channels.append(other_bot.entry)
    deployment.env["OTHER"] = other_bot.token
    model.will("It begins, ", hold := Hold(), "and it ends.").will("Next.")
    async with deployment.serving():
        await bot.say("go")
        await until(lambda: bot.previews or bot.messages)
        bot.token = deployment.env["BOT_TOKEN"] = ROTATED
        await bot.disconnect()
        await until(lambda: "refused the token" in caplog.text)
        report = await deployment.reload()
        assert report == cauce.ReloadReport(["channel telegram:4242: connected anew"])
        hold.go.set()
        await bot.talk("more", "Next.")
    assert bot.count("It begins, and it ends.") == bot.count("It begins") == 1
    assert other_bot.calls.count("getMe") == 1 and len(model.seen) == 2


async def test_a_message_that_is_being_taken_in_outlasts_its_connection(
    deployment, bot, model, monkeypatch
):
    accept, stored = Room.accept, Hold()

    async def slow_accept(room, job):
        stored.reached.set()
        await stored.go.wait()
        await accept(room, job)

    monkeypatch.setattr(Room, "accept", slow_accept)
    model.will("Answered.")
    async with deployment.serving():
        await bot.say("go")
        await stored.reached.wait()
        bot.token = deployment.env["BOT_TOKEN"] = ROTATED
        reloading = asyncio.create_task(deployment.reload())
        [gateway] = deployment.service._gateways.current
        await until(lambda: not gateway.connected)
        stored.go.set()
        await reloading
        await bot.sent("Answered.")


async def test_a_token_that_is_refused_leaves_all_as_it_was(deployment, bot, model):
    model.will("Still here.")
    async with deployment.serving():
        deployment.env["BOT_TOKEN"] = ROTATED
        deployment.channels[0]["allow_from"] = 8
        deployment.settings["system_prompt"] = "Newer."
        with pytest.raises(cauce.StartError, match=r"yaml:\d+: channels\[0\]: Telegram refused"):
            await deployment.reload()
        await bot.talk("go", "Still here.")
    assert "Newer." not in model.seen[0].text


async def test_a_removed_channel_ends_its_turn_and_can_come_back(deployment, bot, other_bot, model):
    deployment.env["OTHER"] = other_bot.token
    model.will(hold := Hold(), "Last words.").will("From the other.").will("What waited.")
    async with deployment.serving():
        await bot.say("go")
        await hold.reached.wait()
        await bot.talk("and then", "Queued")
        first, deployment.channels = deployment.channels, [other_bot.entry]
        await bot.talk("/status", "working")
        deployment.write()
        await bot.talk("/reload", "channel telegram:4242: removed")
        await bot.sent("only if it comes back")
        await other_bot.talk("go", "From the other.")
        deployment.channels = first
        [warning] = (await deployment.reload()).warnings
        assert warning == "telegram:4242 listens once its earlier turns have ended."
        hold.go.set()
        await bot.sent("What waited.")
    assert bot.count("Last words.") == 1 and len(model.seen) == 3


async def test_a_prompt_in_a_removed_channel_ends_its_turn(deployment, bot, other_bot, model, work):
    model.will(Call("bash", {"command": "touch ran"}))
    async with deployment.serving():
        await bot.talk("go", "Run this command?")
        deployment.channels, deployment.env["OTHER"] = [other_bot.entry], other_bot.token
        await deployment.reload()
        await bot.sent("this channel has left the config")
    assert not (work / "ran").exists()


async def test_what_failed_at_the_start_blocks_no_reload_and_starts_once_mended(
    deployment, other_bot, model
):
    deployment.channels.append(other_bot.entry)
    deployment.env["OTHER"] = "5151:wrong"
    model.will("Mended.")
    async with deployment.serving():
        deployment.channels[0]["allow_from"] = 8
        report = await deployment.reload()
        assert report.applied == ["channel telegram:4242: changed (allow_from)"]
        assert "Still left out" in report.warnings[0] and "refused the token" in report.warnings[0]
        deployment.env["OTHER"] = other_bot.token
        assert await deployment.reload() == cauce.ReloadReport(["channel telegram:5151: added"])
        await other_bot.talk("go", "Mended.")


async def test_a_person_is_removed_from_every_channel_although_one_is_left_out(
    deployment, other_bot
):
    deployment.channels.append(other_bot.entry)
    async with deployment.serving():
        for channel in deployment.channels:
            channel["allow_from"] = 8
        report = await deployment.reload()
    assert report.applied == ["channel telegram:4242: changed (allow_from)"]
    assert "Still left out" in report.warnings[0]


async def test_a_running_channel_is_not_taken_for_its_double_that_was_left_out(
    deployment, other_bot
):
    deployment.channels += [deployment.channels[0] | {"allow_from": 8}, other_bot.entry]
    deployment.env["OTHER"] = other_bot.token
    async with deployment.serving():
        del deployment.env["BOT_TOKEN"]
        with pytest.raises(cauce.ConfigError, match="BOT_TOKEN is not set"):
            await deployment.reload()


async def test_a_channel_that_fails_only_once_it_listens_is_named(deployment, other_bot):
    other_bot.conflict = True
    async with deployment.serving():
        deployment.channels.append(other_bot.entry)
        deployment.env["OTHER"] = other_bot.token
        [warning] = (await deployment.reload()).warnings
        assert "telegram:5151 is not connected" in warning


@pytest.mark.parametrize("is_same_bot", [True, False])
async def test_the_old_config_returns_if_no_channel_can_listen(
    is_same_bot, deployment, bot, other_bot, model
):
    other_bot.conflict = True
    if is_same_bot:
        other_bot.token = bot.token
    model.will(hold := Hold(), "Last words.").will("Still here.")
    async with deployment.serving() as service:
        await bot.say("go")
        await hold.reached.wait()
        waiting = asyncio.create_task(service.wait())
        deployment.channels, deployment.env["OTHER"] = [other_bot.entry], other_bot.token
        deployment.settings["system_prompt"] = "Newer."
        with pytest.raises(cauce.StartError, match="No channel could listen"):
            await deployment.reload()
        hold.go.set()
        await bot.talk("more", "Still here.")
        assert not waiting.done()
        waiting.cancel()
    assert bot.count("Last words.") == 1 and "Newer." not in model.seen[-1].text


async def test_with_no_way_back_the_reload_stands_and_a_later_one_can_mend_it(
    deployment, bot, other_bot
):
    other_bot.conflict = True
    async with deployment.serving() as service:
        await until(lambda: bot.calls.count("getUpdates") > 1)
        bot.token = ROTATED  # The poll that is open does not notice.
        deployment.channels, deployment.env["OTHER"] = [other_bot.entry], other_bot.token
        assert "cannot start either" in (await deployment.reload()).warnings[-1]
        with pytest.raises(cauce.StartError, match="no channel is left"):
            await service.wait()
        other_bot.conflict = False
        await deployment.reload()
        waiting = asyncio.create_task(service.wait())
        await other_bot.talk("/reload", "Nothing has changed")
        assert not waiting.done()
        waiting.cancel()


async def test_two_channels_on_one_account_and_none_at_all_are_refused(deployment):
    async with deployment.serving():
        deployment.channels *= 2
        with pytest.raises(cauce.ConfigError, match="an earlier channel uses this account"):
            await deployment.reload()
        deployment.channels = []
        with pytest.raises(cauce.ConfigError, match="nothing to serve"):
            await deployment.reload()


async def test_the_web_page_moves_to_another_port_and_token(deployment):
    page = {"type": "web", "port": free_port(), "token_env": "PAGE"}
    deployment.channels, deployment.env["PAGE"] = [page], "first-" + "token"

    async def status(token):
        url = f"http://127.0.0.1:{page['port']}/?token={token}"
        async with aiohttp.ClientSession() as http, http.get(url, allow_redirects=False) as got:
            return got.status

    async with deployment.serving():
        let_in = await status("first-token")
        deployment.env["PAGE"] = "second-" + "token"
        assert not (await deployment.reload()).warnings
        assert await status("second-token") == let_in != await status("first-token")
        with socket.create_server(("127.0.0.1", 0)) as taken:
            page["port"] = taken.getsockname()[1]
            with pytest.raises(cauce.ConfigError, match="Choose another `port`"):
                await deployment.reload()
        assert not (await deployment.reload()).warnings
        assert await status("second-token") == let_in
        deployment.agents[0]["name"] = "renamed"
        report = await deployment.reload()
        assert "channel web:renamed: added" in report.applied and not report.warnings
        assert await status("second-token") == let_in


async def test_a_mistyped_host_is_given_with_its_line(deployment):
    async with deployment.serving():
        deployment.channels.append({"type": "web", "port": free_port(), "host": "127.0..1"})
        with pytest.raises(cauce.ConfigError, match=r"yaml:\d+: channels\[1\].host: this is no"):
            await deployment.reload()


async def test_a_page_waits_a_moment_for_a_port_that_is_being_given_up(deployment, monkeypatch):
    start, taken = web.TCPSite.start, socket.create_server(("127.0.0.1", 0))

    async def start_and_free_the_port(site):
        with taken:
            await start(site)

    monkeypatch.setattr(web.TCPSite, "start", start_and_free_the_port)
    deployment.channels = [{"type": "web", "port": (port := taken.getsockname()[1])}]
    async with deployment.serving(), aiohttp.ClientSession() as http:
        assert (await http.get(f"http://127.0.0.1:{port}/")).status == 401
