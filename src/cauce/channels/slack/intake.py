"""Hands Slack's messages, edits and deletions to the inbox, and decides whom each is for."""

import asyncio
import re

import msgspec
from msgspec.structs import replace

from cauce.channels.slack import content
from cauce.channels.slack.content import Content
from cauce.channels.slack.history import is_private, thread_of
from cauce.channels.slack.pieces import PIECE_CHARS, Pieces
from cauce.channels.slack.reader import Reader
from cauce.channels.slack.recent import RecentMessages
from cauce.core import wire
from cauce.core.channel import Inbox
from cauce.core.incoming import Address, Edit, Incoming
from cauce.core.wire import Json

RECENT_THREADS = 20


class Intake:
    """Takes one event at a time. The `Listener` owns it."""

    def __init__(self, reader: Reader, inbox: Inbox, recent: RecentMessages) -> None:
        self._reader = reader
        self._inbox = inbox
        self._recent = recent
        self._pieces = Pieces()
        self.team = ""

    async def take(self, room: str, event: Json) -> bool:
        """A mention comes as two events, with one `ts`. Returns whether it is for the agent."""
        if not self._is_by_a_person(event):
            return False
        message = await self._read(room, event)
        in_a_channel = not (message.private or wire.text(event, "thread_ts"))
        if in_a_channel:
            message = replace(message, address=self._pieces.address_of(message))
        joined = await self._joined(message.address)
        is_a_reply = message.address.thread != message.id
        follows = is_a_reply and bool(joined) and message.id >= wire.text(joined, "since")
        if not message.addressed and (follows or event.get("parent_user_id") == self._reader.me):
            message = replace(message, addressed=True, overheard=True)
        admitted = self._inbox.admits(message.sender)
        if admitted and in_a_channel:
            self._pieces.note(message)
        if admitted and message.addressed:
            await self._join(message.address, event, wire.text(joined, "since") or message.id)
        if admitted and (message.addressed or message.looks_unfinished):
            await self._recent.add(room, event)
        await self._inbox.receive(message)
        return admitted and message.addressed

    async def change(self, room: str, ts: str, message: Json, before: Json) -> None:
        """`message` is empty if it was deleted, and `before` if that is not known."""
        # A deleted message that has replies leaves a tombstone.
        if not message or message.get("subtype") == "tombstone":
            await self._inbox.delete(room, ts)
            return
        editor = wire.text(wire.table(message, "edited"), "user") or wire.text(message, "user")
        if not (self._is_by_a_person(message) and self._inbox.admits(editor)):
            return
        is_edit = _is_edit(message, before)
        if is_edit or _may_have_lost_a_forward(message, before):
            held = await self._reader.read(message)
            files = held.attachments if is_edit else None
            forwards = await self._reader.forwards(room, message)
            text = self._words(message, held)
            await self._inbox.edit(Edit(room, ts, editor, text, files, forwards))

    async def recipient(self, address: Address) -> Json:
        """In a channel, a stream must name whom it is for."""
        joined = await self._joined(address)
        return {"recipient_user_id": joined.get("user"), "recipient_team_id": joined.get("team")}

    async def stopped(self, address: Address, ts: str, sender: str = "") -> None:
        """Slack's stop button was pressed. A refused stream does not say by whom."""
        sender = sender or wire.text(await self._joined(address), "user")
        private = is_private(address.room)
        await self._inbox.receive(
            Incoming(id=f"stop{ts}", address=address, sender=sender, text="/stop", private=private)
        )

    async def recent_threads(self) -> list[tuple[str, str]]:
        return msgspec.json.decode(
            await self._inbox.recall("threads") or "[]", type=list[tuple[str, str]]
        )

    async def _read(self, room: str, event: Json) -> Incoming:
        """As it stands alone: it is `addressed` only in private, or if it mentions the bot."""
        sender, ts, raw = (wire.text(event, key) for key in ("user", "ts", "text"))
        reader, private = self._reader, is_private(room)
        if self._inbox.admits(sender):
            name, held, quotes = await asyncio.gather(
                reader.name(sender), reader.read(event), reader.forwards(room, event)
            )
        else:  # A stranger costs no call.
            name, held, quotes = "", content.read(event), []
        has_mention = f"<@{reader.me}>" in raw or f"<@{reader.me}|" in raw
        return Incoming(
            id=ts,
            address=Address(room, thread_of(room, event)),
            sender=sender,
            text=self._words(event, held),
            addressed=private or has_mention or event.get("type") == "app_mention",
            sender_name=name,
            attachments=held.attachments,
            quotes=quotes,
            unread=held.unread,
            more_may_follow=len(raw) >= PIECE_CHARS,
            sent_at=float(ts),
            private=private,
        )

    def _is_by_a_person(self, message: Json) -> bool:
        by_a_bot = message.get("bot_id") or message.get("subtype") == "bot_message"
        sender = wire.text(message, "user")
        return not (by_a_bot or sender in ("", self._reader.me) or content.is_system(message))

    def _words(self, message: Json, held: Content) -> str:
        """Without an opening mention of the bot, unless there is nothing else."""
        me = re.escape(self._reader.me)
        words = re.sub(rf"^\s*@{me}\b[\s,:]*", "", held.text)
        if words or held.attachments or held.unread or content.shared_in(message):
            return words
        return held.text

    async def _joined(self, address: Address) -> Json:
        """Empty unless the bot has been addressed in that thread."""
        stored = await self._inbox.recall(f"{address.room}/{address.thread}") or ""
        return wire.decode(stored.encode()) or {}

    async def _join(self, address: Address, event: Json, since: str) -> None:
        if not address.thread:
            return
        joined = {"user": event["user"], "team": event.get("team") or self.team, "since": since}
        await self._inbox.remember(f"{address.room}/{address.thread}", wire.encode(joined).decode())
        place = (address.room, address.thread)
        recent = [each for each in await self.recent_threads() if each != place] + [place]
        await self._inbox.remember(
            "threads", msgspec.json.encode(recent[-RECENT_THREADS:]).decode()
        )


def _is_edit(message: Json, before: Json) -> bool:
    """Slack also reports a link's preview, a clip's transcript or a new reply as a change."""
    lost_a_file = any(file.get("mode") == "tombstone" for file in wire.tables(message, "files"))
    if not ("edited" in message or lost_a_file):
        return False
    return not before or content.read(message) != content.read(before)


def _may_have_lost_a_forward(message: Json, before: Json) -> bool:
    """Slack may not mark a message as edited when a forward is removed from it."""
    return not before or len(content.shared_in(message)) < len(content.shared_in(before))
