"""Discord's verbs. A thread is a channel there, so it is a room of its own here."""

import hashlib
import logging
from pathlib import Path
from typing import Any

import msgspec
from discord.http import Route

from cauce.channels.discord import content, markup
from cauce.channels.discord.connection import Connection
from cauce.channels.discord.history import find_message
from cauce.channels.discord.listener import Listener
from cauce.channels.discord.reader import Reader
from cauce.channels.discord.settings import DiscordSettings
from cauce.channels.http import FILE_SECS, reaching, read_file
from cauce.core.channel import (
    Channel,
    Choice,
    Cleared,
    ClearedFile,
    Draft,
    EditedMessage,
    Inbox,
    Post,
)
from cauce.core.environment import Environment
from cauce.core.errors import ChannelError
from cauce.core.incoming import Address, Attachment, Incoming, Quote
from cauce.core.wire import Json
from cauce.network import Connections

log = logging.getLogger(__name__)

MAX_UPLOAD_BYTES = 10 * 1024 * 1024
_NO_EMBEDS = 1 << 2
_QUIET: Json = {"allowed_mentions": {"parse": []}, "flags": _NO_EMBEDS}
"""An edit does not inherit these, so every write has them."""
_MESSAGES = "/channels/{channel_id}/messages"
_ROW, _BUTTON = 1, 2
_GREY, _GREEN, _RED = 2, 3, 4
_STYLES = {"yes": _GREEN, "no": _RED}
_BUTTONS_IN_A_ROW = 5


def _once(key: str) -> Json:
    """With these, Discord takes a repeated call for the first."""
    return {"nonce": hashlib.sha256(key.encode()).hexdigest()[:25], "enforce_nonce": True}


def _button_rows(choices: list[Choice]) -> list[Json]:
    buttons = [
        {
            "type": _BUTTON,
            "style": _STYLES.get(choice.key, _GREY),
            "label": choice.label[:80] or choice.key,
            "custom_id": choice.key,
        }
        for choice in choices
    ]
    return [
        {"type": _ROW, "components": buttons[at : at + _BUTTONS_IN_A_ROW]}
        for at in range(0, len(buttons), _BUTTONS_IN_A_ROW)
    ]


class Discord(Channel):
    """The channel of one Discord bot. Its gateway owns it, and closes it."""

    typing_secs = 8.0

    def __init__(self, settings: DiscordSettings, state_dir: Path, environ: Environment) -> None:
        self.settings = settings
        self._reads_all = settings.message_content
        self._connection = Connection(settings, environ)
        self._reader = Reader(self._connection)
        self._files = Connections(settings.api_url, environ)
        self._listener: Listener | None = None
        # The first part of a token is the bot's id, which a reset leaves as it is.
        bot = self._connection.token.partition(".")[0]
        self.name = f"discord:{hashlib.sha256(bot.encode()).hexdigest()[:8]}"

    @property
    def clock_ahead_secs(self) -> float:  # type: ignore[override]
        return self._connection.clock_ahead_secs

    async def run(self, inbox: Inbox) -> None:
        if self._listener is None:
            self._listener = Listener(self._connection, self._reader, inbox, lambda: self.settings)
            if not self._reads_all:
                log.info(
                    "%s: without `message_content`, a server's messages are read only if they "
                    "mention the bot. Private chats, buttons and slash commands are not affected.",
                    self.name,
                )
        await self._listener.run()

    def fits(self, address: Address, text: Cleared) -> bool:
        return markup.fits(text)

    async def send(self, post: Post) -> str:
        return await self.ask(post, [])

    async def ask(self, post: Post, choices: list[Choice]) -> str:
        body = {
            "content": markup.render(post.text),
            "components": _button_rows(choices),
            **_QUIET,
            **_once(post.key),
        }
        return str((await self._call("POST", _MESSAGES, post.address, json=body))["id"])

    def came_after(self, message: Incoming, prompt_id: str) -> bool:
        """An id begins with the time at which Discord made it."""
        return int(message.id) > int(prompt_id)

    def open_draft(self, address: Address, message_id: str | None = None) -> Draft:
        return EditedMessage(self, address, message_id)

    async def edit(self, message_id: str, post: Post) -> None:
        body = {"content": markup.render(post.text), "components": [], **_QUIET}
        await self._call("PATCH", _MESSAGES + "/{message_id}", post.address, message_id, json=body)

    async def delete(self, address: Address, message_id: str) -> None:
        await self._call("DELETE", _MESSAGES + "/{message_id}", address, message_id)

    async def typing(self, address: Address, active: bool) -> None:
        if active:
            await self._call("POST", "/channels/{channel_id}/typing", address)

    async def thread_before(self, message: Incoming) -> list[Quote]:
        return await self._reader.thread_before(message)

    async def download(self, attachment: Attachment) -> bytes:
        url, _, source = attachment.ref.partition("#")
        async with reaching("Discord", FILE_SECS):
            response = await self._files.session.get(url)
            if response.status in (403, 404) and source:
                response.release()
                response = await self._files.session.get(await self._renew(url, source))
            return await read_file(response)

    async def send_file(self, address: Address, file: ClearedFile, key: str) -> None:
        if len(file.data) > MAX_UPLOAD_BYTES:
            raise ChannelError(f"Discord takes files of up to {MAX_UPLOAD_BYTES >> 20} MiB")
        payload = {"attachments": [{"id": 0, "filename": file.name}], **_QUIET, **_once(key)}
        form: list[Json] = [
            {"name": "payload_json", "value": msgspec.json.encode(payload).decode()},
            {
                "name": "files[0]",
                "value": file.data,
                "filename": file.name,
                "content_type": file.media_type,
            },
        ]
        route = Route("POST", _MESSAGES, channel_id=address.room)
        await self._connection.request(route, FILE_SECS, form=form)

    async def check(self) -> str:
        return (await self._connection.log_in()).name

    async def close(self) -> None:
        await self._connection.close()
        if self._listener:
            await self._listener.close()
        await self._files.close()

    async def _renew(self, url: str, source: str) -> str:
        """A file's address expires. Its message, fetched again, has one with a new signature."""
        room, _, message_id = source.partition("/")
        message = await find_message(self._connection, room, message_id) or {}
        for holder in (message, *content.forwarded(message)):
            for file in content.files(holder):
                if content.unsigned(file.ref) == content.unsigned(url):
                    return file.ref
        raise ChannelError("Discord no longer has it")

    async def _call(
        self, method: str, path: str, address: Address, message_id: str = "", **body: Any
    ) -> Any:
        route = Route(method, path, channel_id=address.room, message_id=message_id)
        return await self._connection.request(route, **body)
