"""Long polling. An update is confirmed by the next poll, and so only after it is stored."""

import asyncio
import logging
from contextlib import suppress

from msgspec.structs import replace

from cauce.channels.telegram.api import Api, Refused
from cauce.channels.telegram.batch import Batch
from cauce.channels.telegram.body import is_service
from cauce.channels.telegram.reader import Reader
from cauce.channels.unreadable import skipped_if_unreadable
from cauce.core import wire
from cauce.core.channel import Inbox
from cauce.core.errors import ChannelError, RateLimited
from cauce.core.incoming import Incoming
from cauce.core.wire import Json

log = logging.getLogger(__name__)

_POLL_SECS = 25
_KINDS = ["message", "edited_message", "callback_query", "stopped_message_generation"]
_BEFORE_FIRST_START_SECS = 30
"""A message this shortly before the first start is still answered."""


class Listener:
    """Feeds the inbox from Telegram. The channel makes one each time that it connects."""

    def __init__(self, api: Api, inbox: Inbox, me: Json) -> None:
        self._api = api
        self._inbox = inbox
        self._reader = Reader(me, (each.name for each in inbox.commands), api.upgrades)
        self._since = 0.0
        self._member_counts: dict[str, int] = {}
        self._count_again_at: dict[str, float] = {}

    async def run(self, now: float) -> None:
        """`now` is by Telegram's clock, as the dates of messages are."""
        menu = [{"command": each.name, "description": each.help} for each in self._inbox.commands]
        with suppress(Refused, RateLimited):
            await self._api.call("setMyCommands", commands=menu)
        if (since := await self._inbox.recall("since")) is None:
            since = str(now - _BEFORE_FIRST_START_SECS)
            await self._inbox.remember("since", since)
        self._since = float(since)
        offset, wait = None, 0
        while True:
            updates = await self._api.call(
                "getUpdates", wait + 10, offset=offset, timeout=wait, allowed_updates=_KINDS
            )
            batch = Batch(updates)
            for update in updates:
                with skipped_if_unreadable("Telegram"):
                    await self._take(update, batch)
            if updates:
                offset = updates[-1]["update_id"] + 1
            else:
                # After a quiet week the next id is random, so the offset is not kept.
                offset, wait = None, _POLL_SECS
                # Not sooner, as the backlog's last poll may edit a message that waits to run.
                self._inbox.ready()

    async def _take(self, update: Json, batch: Batch) -> None:
        edited = wire.table(update, "edited_message")
        if query := wire.table(update, "callback_query"):
            await self._press(query)
        elif stopped := wire.table(update, "stopped_message_generation"):
            await self._inbox.receive(self._reader.stop(stopped, update["update_id"]))
        elif message := wire.table(update, "message"):
            await self._receive(batch.as_edited(message), batch.is_before_a_forward(message))
        elif batch.is_last_edit(edited) and _is_by_a_person(edited):
            # Also if it was applied above: an earlier process may have stored the first wording.
            await self._inbox.edit(self._reader.edit(edited))

    async def _press(self, query: Json) -> None:
        taken = await self._inbox.press(self._reader.press(query))
        notice = None if taken else "This is closed, or not yours to answer."
        with suppress(ChannelError):
            await self._api.call(
                "answerCallbackQuery", 3, callback_query_id=query.get("id"), text=notice
            )

    async def _receive(self, message: Json, is_comment: bool) -> None:
        chat_id = wire.number(wire.table(message, "chat"), "id")
        if (early := self._since - wire.number(message, "date")) > 0:
            log.warning(
                "telegram:%s: ignored a message in %s, sent %d s before cauce's first start",
                self._api.bot_id,
                chat_id,
                early + _BEFORE_FIRST_START_SECS,
            )
        elif new_chat_id := wire.number(message, "migrate_to_chat_id"):
            await self._api.upgrades.note(chat_id, new_chat_id)
        elif old_chat_id := wire.number(message, "migrate_from_chat_id"):
            await self._api.upgrades.note(old_chat_id, chat_id)
        elif "sender_chat" in message and self._reader.incoming(message).addressed:
            log.warning(
                "telegram:%s: ignored a message in %s. It is in the name of a chat, as those of "
                "an anonymous administrator are, so allow_from cannot admit its sender.",
                self._api.bot_id,
                chat_id,
            )
        elif _is_by_a_person(message):
            incoming = self._reader.incoming(message)
            if is_comment:
                incoming = replace(incoming, more_may_follow=True)
            if self._inbox.admits(incoming.sender):
                incoming = await self._addressed_if_alone(incoming)
            await self._inbox.receive(incoming)

    async def _addressed_if_alone(self, message: Incoming) -> Incoming:
        """In a group of one person and the bot, every message is for the bot."""
        if message.addressed and not message.overheard:
            return message
        if await self._is_alone_with_one(message.address.room):
            return replace(message, addressed=True, overheard=False)
        return message

    async def _is_alone_with_one(self, room: str) -> bool:
        """Under a rate limit the last count stands, as waiting here would hold every chat."""
        now = asyncio.get_running_loop().time()
        if now >= self._count_again_at.get(room, now):
            try:
                self._member_counts[room] = await self._api.call_in(room, "getChatMemberCount")
            except RateLimited as limit:
                self._count_again_at[room] = now + limit.retry_after
            except Refused:
                return False
        return self._member_counts.get(room) == 2


def _is_by_a_person(message: Json) -> bool:
    """What is sent in the name of a chat has a stand-in as its sender, the same for everyone."""
    is_bot = wire.table(message, "from").get("is_bot")
    return not (is_bot or "sender_chat" in message or is_service(message))
