"""The web channel's API, in this process, while its store takes no writes."""

import asyncio
import json
import os
from contextlib import asynccontextmanager
from unittest.mock import Mock

import aiohttp
import pytest

from cauce.channels.registry import build_channel, read_channel
from cauce.core.channel import ClearedFile
from cauce.core.errors import ChannelError
from cauce.core.incoming import Address
from cauce.store import database
from cauce.store.database import Database
from cauce.store.web import WebMessage, WebStore
from tests.support.full_disk import full_disk
from tests.support.tasks import tasks_of
from tests.support.waiting import until


@pytest.fixture
async def db(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "RETRY_SECS", 0.01)
    async with Database(tmp_path) as db:
        yield db


class Inbox:
    def __init__(self):
        self.texts = []
        self.listening, self.takes = asyncio.Event(), asyncio.Event()
        self.takes.set()

    def ready(self):
        self.listening.set()

    async def receive(self, message):
        self.texts.append(message.text)
        await self.takes.wait()


@pytest.fixture
def serve(db, tmp_path):
    @asynccontextmanager
    async def serve(inbox):
        token = os.urandom(12).hex()
        settings = read_channel({"type": "web", "port": 0, "token_env": "TOKEN"}, tmp_path)
        channel = build_channel(settings, tmp_path, {"TOKEN": token})
        channel.attach(db, None, Mock(working=[]), None)
        running = asyncio.create_task(channel.run(inbox))
        await inbox.listening.wait()
        headers = {"Authorization": f"Bearer {token}"}
        try:
            async with aiohttp.ClientSession(channel.url, headers=headers) as http:
                yield channel, http
        finally:
            running.cancel()
            await asyncio.wait([running])

    return serve


async def say(http, text):
    body = {"id": text.strip("/"), "text": text}
    async with http.post("/api/rooms/a/messages", json=body) as response:
        return response.status


async def test_messages_arrive_and_a_reloaded_page_shows_them(serve, db):
    async with serve(inbox := Inbox()) as (_, http), full_disk(db):
        assert [await say(http, text) for text in ("yes", "/stop")] == [200, 200]
        assert db.failure and inbox.texts == ["yes", "/stop"]
        async with http.get("/api/rooms/a/events") as events:
            first = json.loads(await events.content.readline())
        assert [message["id"] for message in first["messages"]] == ["in-yes"]


async def test_a_message_arrives_though_it_cannot_even_be_held(serve, db, monkeypatch):
    monkeypatch.setattr(database, "MAX_HELD_WRITES", 0)
    async with serve(inbox := Inbox()) as (_, http), full_disk(db):
        assert await say(http, "yes") == 200 and inbox.texts == ["yes"]


async def test_files_are_refused_with_the_cause(serve, db):
    async with serve(Inbox()) as (channel, http), full_disk(db):
        async with http.put("/api/rooms/a/files/f", data=b"x") as response:
            assert response.status == 507 and "disk is full" in await response.text()
        with pytest.raises(ChannelError, match="disk is full"):
            await channel.send_file(Address("a"), ClearedFile("a.txt", "text/plain", b"x"), "key")


async def test_the_channel_ends_only_after_the_message_that_it_is_taking(serve):
    inbox = Inbox()
    inbox.takes.clear()
    async with serve(inbox) as (_, http):
        saying = asyncio.create_task(say(http, "hello"))
        await until(lambda: inbox.texts)
        saying.cancel()
        asyncio.get_running_loop().call_later(0.5, inbox.takes.set)
    assert inbox.takes.is_set() and not tasks_of("cauce")


async def test_held_history_reads_as_it_will_once_it_is_stored(db):
    store = WebStore(db, "web:main")

    async def put(room, message_id, text):
        await store.put(room, WebMessage(message_id, "person", text))

    async def read():
        rooms = [(room.id, room.opening) for room in await store.rooms(["hidden"])]
        return [each.text for each in await store.messages("a")], rooms

    await put("a", "1", "one")
    await put("a", "2", "two")
    await put("b", "1", "idle")
    async with full_disk(db):
        await put("new", "1", "fresh")
        await put("hidden", "1", "elsewhere")
        await put("a", "3", "thr")
        await put("a", "4", "four")
        await put("a", "3", "three")
        await store.delete("a", "2")
        held = await read()
    assert held == (["one", "three", "four"], [("a", "one"), ("new", "fresh"), ("b", "idle")])
    assert await read() == held
    await put("a", "3", "later")
    assert (await read())[0] == ["one", "later", "four"]
