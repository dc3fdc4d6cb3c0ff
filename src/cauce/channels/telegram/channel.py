"""Telegram's verbs. A draft is a native preview in a private chat, else an edited message."""

import asyncio
import random
import time
from collections import defaultdict, deque
from pathlib import Path
from typing import Any

from cauce.channels.telegram import content
from cauce.channels.telegram.api import Api, Refused
from cauce.channels.telegram.listener import Listener
from cauce.channels.telegram.settings import TelegramSettings
from cauce.core import wire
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
from cauce.core.errors import RateLimited
from cauce.core.incoming import Address, Attachment, Incoming
from cauce.core.wire import Json

GROUP_WRITES = 20
GROUP_SECS = 60.0
GROUP_EDIT_SECS = 4.0  # Leaves a quarter of the group's limit for answers and prompts.
_NO_PREVIEW = {"is_disabled": True}


def _topic(address: Address) -> Json:
    return {"message_thread_id": int(address.thread or 0) or None}


def _button(choice: Choice) -> Json:
    return {"text": f"{choice.emoji} {choice.label}", "callback_data": choice.key}


def _is_group(address: Address) -> bool:
    return address.room.startswith("-")


class Telegram(Channel):
    """The channel of one Telegram bot. Its gateway owns it, and closes it."""

    message_unit = "narration"

    def __init__(self, settings: TelegramSettings, state_dir: Path, environ: Environment) -> None:
        self.settings = settings
        self.api = Api(settings, environ)
        self._upgrades = self.api.upgrades
        self.name = f"telegram:{self.api.bot_id}"
        self.previews = settings.native_drafts
        self._prompts: dict[Address, tuple[str, int]] = {}
        """The id and the date of the latest one at each address."""
        self._writes: defaultdict[str, deque[float]] = defaultdict(
            lambda: deque(maxlen=GROUP_WRITES)
        )

    @property
    def clock_ahead_secs(self) -> float:  # type: ignore[override]
        return self.api.clock_ahead_secs

    async def run(self, inbox: Inbox) -> None:
        await self._upgrades.load(inbox)
        me = await self.api.call("getMe")
        await Listener(self.api, inbox, me).run(now=time.time() - self.clock_ahead_secs)

    def edit_interval(self, address: Address) -> float:
        interval = super().edit_interval(address)
        return max(interval, GROUP_EDIT_SECS) if _is_group(address) else interval

    def fits(self, address: Address, text: Cleared) -> bool:
        return content.fits(text)

    async def send(self, post: Post) -> str:
        return await self.ask(post, [])

    async def ask(self, post: Post, choices: list[Choice]) -> str:
        rows = [[_button(choice)] for choice in choices]
        keyboard = {"inline_keyboard": rows} if rows else None
        sent = await self._write("sendMessage", post, **_topic(post.address), reply_markup=keyboard)
        message_id = self._upgrades.id_of(sent)
        if choices:
            self._prompts[post.address] = (message_id, wire.number(sent, "date"))
        return message_id

    def came_after(self, message: Incoming, prompt_id: str) -> bool:
        """Ids count up within a chat, and both dates are by Telegram's clock."""
        latest_id, date = self._prompts.get(message.address, ("", 0))
        if latest_id == prompt_id and (message.sent_at or 0) < date:
            return False
        return int(message.id) > int(prompt_id)

    def open_draft(self, address: Address, message_id: str | None = None) -> Draft:
        if message_id or _is_group(address):
            return EditedMessage(self, address, message_id)
        return _Preview(self, address)

    async def edit(self, message_id: str, post: Post) -> None:
        number = self._upgrades.message_number(post.address.room, message_id)
        await self._write("editMessageText", post, message_id=number)

    async def delete(self, address: Address, message_id: str) -> None:
        number = self._upgrades.message_number(address.room, message_id)
        await self.api.call_in(address.room, "deleteMessage", message_id=number)

    async def typing(self, address: Address, active: bool) -> None:
        if active:
            await self.api.call_in(
                address.room, "sendChatAction", **_topic(address), action="typing"
            )

    async def download(self, attachment: Attachment) -> bytes:
        return await self.api.download(attachment.ref)

    async def send_file(self, address: Address, file: ClearedFile, key: str) -> None:
        self._count_write(address)
        await self.api.send_document(address.room, file, **_topic(address))

    async def check(self) -> str:
        return f"@{(await self.api.call('getMe'))['username']}"

    async def close(self) -> None:
        await self.api.close()

    async def _write(self, method: str, post: Post, **params: Any) -> Any:
        self._count_write(post.address)
        body = content.rendered(post.text, post.plain)
        return await self.api.call_in(
            post.address.room, method, **params, **body, link_preview_options=_NO_PREVIEW
        )

    def _count_write(self, address: Address) -> None:
        """A group's limit is kept here, since going over it brings waits of minutes."""
        if _is_group(address):
            writes, now = self._writes[address.room], asyncio.get_running_loop().time()
            if len(writes) == GROUP_WRITES and (wait := writes[0] + GROUP_SECS - now) > 0:
                raise RateLimited(wait, address.room)
            writes.append(now + 1)  # It counts from its arrival.


class _Preview(EditedMessage):
    """A draft in a private chat. The reply that opened it owns it.

    It is shown for 30 s at a time, and is no message: the answer is sent when it is whole.
    """

    def __init__(self, channel: Telegram, address: Address) -> None:
        super().__init__(channel, address)
        self._channel = channel
        self._number = random.randrange(1, 2**31)
        self._was_previewed = False
        self.refresh_secs = 20.0 if channel.previews else None

    async def update(self, post: Post) -> None:
        if self.refresh_secs and self.id is None:
            try:
                return await self._preview(content.rendered(post.text, post.plain))
            except Refused as refusal:
                self.refresh_secs = None
                if refusal.status == 404:  # An older server.
                    self._channel.previews = False
        return await super().update(post)

    async def finish(self, post: Post) -> None:
        await super().update(post)

    async def discard(self) -> None:
        """No call takes a preview back, but any message ends it. So one is sent and deleted."""
        if self._was_previewed and self.id is None:
            sent = await self._call("sendMessage", text="…", disable_notification=True)
            self.id = str(sent["message_id"])
        self._was_previewed = False
        await super().discard()

    async def _preview(self, body: Json) -> None:
        await self._call("sendMessageDraft", **body, draft_id=self._number, can_stop=True)
        self._was_previewed = True

    async def _call(self, method: str, **params: Any) -> Any:
        api, address = self._channel.api, self._address
        return await api.call_in(address.room, method, **_topic(address), **params)
