"""A person's message as an `Incoming`: whose words are whose, and whom they are for. No I/O."""

import re
from collections.abc import Iterable
from typing import Literal

from cauce.channels.telegram.body import UNKNOWN, Body, body_of, is_service, name_of, words_of
from cauce.channels.telegram.upgrades import Upgrades
from cauce.channels.utf16 import utf16_length
from cauce.core import wire
from cauce.core.channel import Press
from cauce.core.incoming import Address, Edit, Incoming, Quote
from cauce.core.wire import Json

_MAY_BE_CUT_UNITS = 2000
"""Telegram Desktop cuts a long text at the best break in the second half of 4,096 units."""
_COMMAND = re.compile(r"/(?P<name>\w+)(?:@(?P<bot>\w+))?(?:\s|$)")


class Reader:
    """Reads updates as one bot. The `Listener` owns it."""

    def __init__(self, me: Json, commands: Iterable[str], upgrades: Upgrades) -> None:
        self._my_id = wire.number(me, "id")
        self._username = wire.text(me, "username").lower()
        self._commands = set(commands)
        self._upgrades = upgrades

    def incoming(self, message: Json) -> Incoming:
        sender, parent = wire.table(message, "from"), _parent_of(message)
        body = body_of(message)
        if body.is_empty:
            body.unread.append(UNKNOWN)
        replied = _replied_to(message)
        quotes = [self._quote("reply", replied, parent or wire.table(message, "external_reply"))]
        if "forward_origin" in message or "via_bot" in message:
            quotes.append(self._quote("forward", body, message))
            body = Body("", [], body.unread)

        text = self._without_mention(body.text)
        private = wire.table(message, "chat").get("type") == "private"
        aimed = private or self._is_aimed(body.text, parent)
        overheard = not aimed and self._is_my_command(text)
        topic = message.get("message_thread_id") if message.get("is_topic_message") else None
        return Incoming(
            id=self._upgrades.id_of(message),
            address=Address(self._upgrades.room_of(message), str(topic or "")),
            sender=str(sender.get("id")),
            text=text,
            addressed=aimed or overheard,
            overheard=overheard,
            sender_name=name_of(sender),
            reply_to=self._upgrades.id_of(parent) if parent else "",
            attachments=body.files,
            quotes=[quote for quote in quotes if quote.text or quote.attachments],
            unread=[*body.unread, *replied.unread],
            more_may_follow="media_group_id" in message or _may_be_cut(message),
            sent_at=wire.number(message, "date"),
            private=private,
        )

    def edit(self, message: Json) -> Edit:
        now = self.incoming(message)
        return Edit(now.address.room, now.id, now.sender, now.text, now.attachments)

    def press(self, query: Json) -> Press:
        message, sender = wire.table(query, "message"), wire.table(query, "from")
        return Press(
            self._upgrades.room_of(message),
            str(sender.get("id")),
            self._upgrades.id_of(message),
            wire.text(query, "data"),
            name_of(sender),
        )

    def stop(self, stopped: Json, update_id: int) -> Incoming:
        """The stop button of a preview. A private chat has the id of its person."""
        room = self._upgrades.room_of(stopped)
        return Incoming(
            id=f"stop{update_id}",
            address=Address(room, str(stopped.get("message_thread_id") or "")),
            sender=room,
            text="/stop",
            private=wire.table(stopped, "chat").get("type") == "private",
        )

    def _is_aimed(self, text: str, parent: Json) -> bool:
        if (command := _COMMAND.match(text)) and command["bot"]:
            return command["bot"].lower() == self._username
        if re.search(rf"(?<!\w)@{re.escape(self._username)}\b", text, re.IGNORECASE):
            return True
        return wire.table(parent, "from").get("id") == self._my_id

    def _is_my_command(self, text: str) -> bool:
        """Telegram gives a command that names no bot to every bot that reads the group."""
        command = _COMMAND.match(text)
        return bool(command and not command["bot"] and command["name"].lower() in self._commands)

    def _without_mention(self, text: str) -> str:
        name = rf"@{re.escape(self._username)}\b"
        text = re.sub(rf"^(/\w+){name}|^{name}[\s,:]*(?=\S)", r"\1", text, flags=re.IGNORECASE)
        return "/help" if text == "/start" else text

    def _quote(self, kind: Literal["reply", "forward"], body: Body, source: Json) -> Quote:
        user_id, name = _author_of(source)
        is_here = kind == "reply" and "origin" not in source
        return Quote(
            kind=kind,
            text=body.text,
            id=self._upgrades.id_of(source) if is_here else "",
            sender=str(user_id or ""),
            sender_name=name,
            own=user_id == self._my_id,
            attachments=body.files,
        )


def _parent_of(message: Json) -> Json:
    """In a topic, a message that replies to nothing is given as a reply to the topic's start."""
    parent = wire.table(message, "reply_to_message")
    return {} if is_service(parent) else parent


def _replied_to(message: Json) -> Body:
    """If the person picked a part of it, only that part of its words."""
    if "reply_to_story" in message:
        return Body("", [], ["a story"])
    parent = _parent_of(message)
    body = body_of(parent or wire.table(message, "external_reply"))
    tasks = wire.tables(wire.table(parent, "checklist"), "tasks")
    options = wire.tables(wire.table(parent, "poll"), "options")
    picked = [
        words_of(wire.table(message, "quote"), "text", "entities"),
        _text_with(tasks, "id", message.get("reply_to_checklist_task_id")),
        _text_with(options, "persistent_id", message.get("reply_to_poll_option_id")),
    ]
    body.text = next(filter(None, picked), body.text)
    return body


def _text_with(items: list[Json], field: str, value: object) -> str:
    found = [item for item in items if value is not None and item.get(field) == value]
    return words_of(found[0], "text") if found else ""


def _author_of(message: Json) -> tuple[int, str]:
    """The id is 0 unless Telegram vouches for a user. A forward is by whoever first wrote it."""
    if bot := wire.table(message, "via_bot"):  # The person only picked one of its results.
        return 0, name_of(bot)
    if origin := wire.table(message, "forward_origin") or wire.table(message, "origin"):
        user = wire.table(origin, "sender_user")
        who = user or wire.table(origin, "sender_chat") or wire.table(origin, "chat")
        return wire.number(user, "id"), name_of(who) or wire.text(origin, "sender_user_name")
    if chat := wire.table(message, "sender_chat"):  # Its `from` is then a stand-in.
        return 0, name_of(chat)
    user = wire.table(message, "from")
    return wire.number(user, "id"), name_of(user)


def _may_be_cut(message: Json) -> bool:
    return utf16_length(wire.text(message, "text")) >= _MAY_BE_CUT_UNITS
