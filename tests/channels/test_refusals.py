"""What the channels refuse, where no platform is needed to show it."""

import asyncio
import json
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import aiohttp
import pytest
from aiohttp import web
from nio.crypto.attachments import encrypt_attachment

from cauce.channels.discord.channel import MAX_UPLOAD_BYTES
from cauce.channels.http import read_file
from cauce.channels.registry import build_channel, read_channel
from cauce.channels.slack.content import Content
from cauce.channels.slack.intake import Intake
from cauce.channels.telegram.upgrades import Upgrades
from cauce.channels.web.board import Board
from cauce.core.channel import ClearedFile, Post
from cauce.core.errors import (
    CauceError,
    ChannelError,
    ConfigError,
    MessageGone,
    StoreError,
    Unreachable,
)
from cauce.core.incoming import Address, Attachment
from tests.support.model_server import serving

BOT = "@bot:example.org"
MATRIX = {"type": "matrix", "homeserver": "http://127.0.0.1:1", "user_id": BOT, "token_env": "BOT"}


@pytest.fixture
async def channel(tmp_path):
    built = []

    def build(entry):
        settings = read_channel(entry, tmp_path)
        built.append(build_channel(settings, tmp_path / "state", {"BOT": "a-dummy-token"}))
        return built[-1]

    yield build
    for each in built:
        await each.close()


def answering(status=200, **body):
    async def answer(request):
        return web.json_response(body, status=status)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    return serving(app)


@pytest.mark.parametrize(
    ("status", "error"), [(503, Unreachable), (429, Unreachable), (404, ChannelError)]
)
async def test_an_error_page_is_not_taken_for_the_file(status, error):
    async with answering(status) as url, aiohttp.ClientSession() as http:
        with pytest.raises(ChannelError) as raised:
            await read_file(await http.get(url))
    assert raised.type is error


async def test_a_download_ends_at_the_limit(monkeypatch):
    monkeypatch.setattr("cauce.channels.http.MAX_FILE_BYTES", 10)
    async with answering(text="x" * 11) as url, aiohttp.ClientSession() as http:
        with pytest.raises(ChannelError, match="over the limit"):
            await read_file(await http.get(url))


async def test_discord_is_not_sent_a_file_over_its_limit(channel):
    discord = channel({"type": "discord", "token_env": "BOT", "api_url": "http://127.0.0.1:1"})
    file = ClearedFile("a.bin", "application/octet-stream", bytes(MAX_UPLOAD_BYTES + 1))
    with pytest.raises(ChannelError, match="up to 10 MiB"):
        await discord.send_file(Address("1"), file, "key")


@pytest.mark.parametrize(
    ("keys", "problem"),
    [({"user_id": "bot"}, "expected a Matrix id"), ({"password_env": "BOT"}, "give either")],
)
def test_a_matrix_account_must_be_clear(keys, problem, tmp_path):
    with pytest.raises(ConfigError, match=problem):
        read_channel(MATRIX | keys, tmp_path)


async def test_matrix_refuses_the_token_of_another_account(channel):
    async with answering(user_id="@me:example.org") as url:
        with pytest.raises(ChannelError, match="the token belongs to @me"):
            await channel(MATRIX | {"homeserver": url}).check()


async def test_a_matrix_file_cannot_name_another_endpoint(channel):
    file = Attachment("a", "", 0, '{"url": "mxc://example.org/../../../v3/account/whoami"}')
    with pytest.raises(ChannelError, match="no Matrix address"):
        await channel(MATRIX).download(file)


async def test_a_telegram_id_from_before_an_upgrade_names_no_later_message():
    upgrades = Upgrades()
    await upgrades.note(-1, -100)
    later = upgrades.id_of({"chat": {"id": -100}, "message_id": 5})
    assert upgrades.message_number("-1", later) == 5
    with pytest.raises(MessageGone):
        upgrades.message_number("-1", "5")


def test_a_web_token_that_cannot_be_kept_is_a_clear_error(channel, tmp_path):
    (tmp_path / "state").touch()
    with pytest.raises(StoreError, match="Set another `state_dir`"):
        channel({"type": "web"})


async def test_a_web_room_is_not_deleted_under_a_message_that_is_arriving():
    board = Board(None, SimpleNamespace(follow=lambda on_activity: None))
    begun, may_end = asyncio.Event(), asyncio.Event()

    async def arrival():
        begun.set()
        await may_end.wait()

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(board.take_in("a", arrival()))
        await begun.wait()
        with pytest.raises(CauceError, match="just arriving"):
            await board.delete_room("a")
        may_end.set()


async def test_a_matrix_file_that_was_tampered_with_is_refused(channel):
    _, file = encrypt_attachment(b"the original")
    ref = json.dumps(file | {"url": "mxc://example.org/a"})
    async with answering(other="bytes") as url:
        with pytest.raises(ChannelError, match="could not be decrypted"):
            await channel(MATRIX | {"homeserver": url}).download(Attachment("a", "", 0, ref))


async def test_matrix_sends_nothing_before_it_knows_which_rooms_are_encrypted(channel):
    with pytest.raises(Unreachable, match="not logged in yet"):
        await channel(MATRIX).send(Post(Address("!a:example.org"), "Hello", "key"))


async def test_an_edit_on_slack_by_a_stranger_is_ignored():
    inbox = Mock(admits=lambda sender: sender == "U1", edit=AsyncMock())
    reader = AsyncMock(me="UBOT", read=AsyncMock(return_value=Content("changed")))
    for editor, edits in (("U2", 0), ("U1", 1)):
        message = {"user": "U1", "text": "changed", "edited": {"user": editor}}
        await Intake(reader, inbox, None).change("C1", "1.0", message, {})
        assert inbox.edit.await_count == edits
