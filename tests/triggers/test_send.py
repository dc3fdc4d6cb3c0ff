"""`cauce send`, to a service in this process."""

import asyncio
import os
import stat
from contextlib import asynccontextmanager

import pytest

import cauce
from cauce.app import send_socket, sending
from cauce.app.send_socket import SendRequest
from tests.support import command
from tests.support.agents import agent_entry
from tests.support.platforms.telegram import Telegram, refuse
from tests.support.samples import leaks, secrets
from tests.support.script import Call, Hold
from tests.support.waiting import program, until

TOKEN, CORE = secrets()["GitHub"]
STATE = "state-" + "long" * 30


@pytest.fixture
async def telegram(api_env, tmp_path, work):
    async with Telegram().running() as platform:

        @asynccontextmanager
        async def serving(state_dir=STATE, output=None, **settings):
            (tmp_path / ".env").write_text(f"BOT_TOKEN={dict(platform.env)['BOT_TOKEN']}")
            command.write_config(
                tmp_path,
                agents=[agent_entry("openai/m", **settings), agent_entry("openai/m", "other")],
                channels=[platform.config | {"agent": "main", "max_message_chars": 5000}],
                state_dir=state_dir,
                output=output,
            )
            async with cauce.serve(tmp_path / "cauce.yaml"):
                yield

        platform.serving = serving
        yield platform
    assert not platform.violations and not platform.pinged


@pytest.fixture
def send(tmp_path):
    def request(text="", **more):
        fields = {"channel": "Telegram", "room": "7", "text": text} | more
        return send_socket.send(tmp_path / STATE, SendRequest(**fields))

    return request


async def test_the_command(telegram, tmp_path, model):
    def run(*args, room="7", **more):
        return command.cauce(
            tmp_path, "send", "--channel", "telegram", "--room", room, *args, **more
        )

    (tmp_path / "a.log").write_text(f"line 1\n{TOKEN}\n")
    model.will("Line 1 is wrong.")
    async with telegram.serving():
        line = f"\ufeff/new **done** @everyone {TOKEN}\r\n".encode()
        assert await run("-", stdin=line) == (0, "", "")
        [posted] = await telegram.reads()
        assert posted.startswith("/new done @") and posted.endswith(" [redacted]")
        sent = await run("--file", "a.log", room="-100")
        assert sent.status == 0 and "a.log" in sent.err and not model.seen
        assert telegram.files == [("a.log", b"line 1\n[redacted]\n")]
        assert (await run("--ask", "--file", "a.log", "/merge why?")).status == 0
        await until(lambda: len(telegram.messages) == 3)
        wrong = await run("hello", room="general")
        assert wrong.status == 2 and "--room: `general` is not a numeric chat id" in wrong.err
    assert (await telegram.reads())[-1] == "📨 cauce send: “/merge why?”\n\nLine 1 is wrong."
    assert "> line 1" in model.seen[0].history and not leaks(CORE, str(telegram.messages))
    for args, status, cause in [
        (["hello"], 1, "no service is running"),
        ([], 2, "the text is empty"),
        (["--key", b"\xff", "hello"], 2, "not UTF-8"),
        (["--file", "missing"], 2, "cannot read missing"),
    ]:
        ran = await run(*args)
        assert ran.status == status and cause in ran.err


async def test_it_waits_for_no_turn_and_a_key_is_sent_once(telegram, send, model):
    model.will(hold := Hold(), "Done.").will("Asked.")
    async with telegram.serving():
        await telegram.say("go")
        await hold.reached.wait()
        for more in ({}, {"ask": True}, {"file": b"x", "file_name": "a.txt"}):
            assert await send("Hello", key=str(more), **more) == ""
            assert "sent before" in await send("Hello", key=str(more), **more)
        hold.go.set()
        await until(lambda: len(telegram.messages) == 4)
    assert (await telegram.reads()).count("Hello") == 2 and len(telegram.files) == 1


async def test_a_text_outlasts_an_outage_and_a_restart(telegram, send, monkeypatch):
    monkeypatch.setattr(sending, "WAIT_SECS", 0.01)
    monkeypatch.setattr(sending, "MAX_UNDELIVERED", 2)
    telegram.floods["sendMessage"] = 1000
    async with telegram.serving():
        assert "is stored" in await send("first") and "is stored" in await send("second")
        with pytest.raises(cauce.CauceError, match="2 messages wait"):
            await send("third")
    async with telegram.serving():
        await until(lambda: len(telegram.messages) == 2)
    assert await telegram.reads() == ["first", "second"]


async def test_the_script_hears_of_what_did_not_arrive(telegram, send, tmp_path, monkeypatch):
    (tmp_path / "send_hooks.py").write_text(
        "def check(text, context):\n    return None if 'private' in text else text\n"
    )
    do = telegram._do

    async def without_room_9(name, call):
        if getattr(call, "chat_id", None) == 9:
            return refuse(400, "Bad Request: chat not found")
        return await do(name, call)

    telegram._do = without_room_9
    async with telegram.serving(output={"on_message_sending": "send_hooks:check"}):
        for request, cause in [
            ({"text": "private"}, "hook"),
            *[({"text": "hello", "room": "9", "key": "again"}, "refused")] * 2,
            ({"text": "x" * 5001}, "over 5,000 characters"),
            ({"text": "hello", "channel": "slack"}, "--channel: there is no channel"),
            ({"text": "hello", "ask": True, "agent": "other"}, "does not answer there"),
            ({"text": "hello", "ask": True, "file": b"\x89PNG\0"}, "UTF-8"),
        ]:
            with pytest.raises(cauce.CauceError, match=cause):
                await send(**request)
        monkeypatch.setattr(sending, "MAX_UNANSWERED", 0)
        with pytest.raises(cauce.CauceError, match="still to be answered"):
            await send("hello", ask=True)
    assert not telegram.messages


async def test_only_the_services_own_user_can_open_the_socket(telegram, tmp_path):
    socket = tmp_path / "state/keys/send.sock"
    socket.parent.mkdir(parents=True)
    socket.touch()  # As a killed service leaves it.
    umask = os.umask(0)
    try:
        async with telegram.serving("state"):
            assert socket.stat().st_mode == stat.S_IFSOCK | 0o600
    finally:
        os.umask(umask)
    assert not socket.exists()


async def test_no_sandbox_sees_the_socket(telegram, tmp_path, model):
    program("bwrap")
    look = f"test -e {tmp_path}/cauce.yaml && ! test -S {tmp_path}/state/keys/send.sock; echo =$?="
    model.will(Call("bash", {"command": look})).will("Done.")
    async with telegram.serving("state", sandbox={"read": [str(tmp_path)]}):
        await telegram.say("go")
        await until(lambda: len(model.seen) == 2)
    assert "=0=" in model.seen[1].history


async def test_a_request_that_is_none_is_refused(telegram, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with telegram.serving("state"):
        reader, writer = await asyncio.open_unix_connection("state/keys/send.sock")
        writer.write(b"GET / HTTP/1.0\r\n\r\n")
        writer.write_eof()
        assert b"could not read the request" in await reader.read()
        writer.close()
