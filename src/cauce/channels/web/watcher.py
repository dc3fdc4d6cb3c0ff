"""One open page. It is sent the latest state of what changed, never a queue of edits."""

import asyncio
import time

import msgspec

from cauce.channels.web.tree import Node, blocks
from cauce.core.sequences import common_start
from cauce.core.wire import Json
from cauce.delivery.pacing import LoopPacer
from cauce.store.web import WebMessage


class Watcher:
    """What one open page has yet to be sent. The request that streams to it owns it."""

    def __init__(self, room: str) -> None:
        self.room = room
        self.news = asyncio.Event()
        self._changed: dict[str, WebMessage | None] = {}
        self._times: dict[str, float] = {}
        self._last_id = ""
        self._last_blocks: list[list[Node]] = []
        """Of the message that was sent last."""

    def note(self, message_id: str, message: WebMessage | None) -> None:
        self._changed[message_id] = message
        self.news.set()

    def begin_with(self, stored: list[WebMessage], times: dict[str, float]) -> None:
        """What has changed while they were being read is newer."""
        self._changed = {each.id: each for each in stored} | self._changed
        self._times = times

    async def take(self) -> list[msgspec.Raw]:
        """The changes, as JSON. A page that has just opened may need hundreds rendered."""
        changed, self._changed = self._changed, {}
        changes, pacer = [], LoopPacer()
        for message_id, message in changed.items():
            await pacer.before(len(message.text) if message else 0)
            change = self._change(message) if message else {"id": message_id, "deleted": True}
            changes.append(msgspec.Raw(msgspec.json.encode(change)))
        return changes

    def _change(self, message: WebMessage) -> Json:
        """Of a growing message, only the blocks from the first that differs."""
        now = _blocks_of(message)
        before = self._last_blocks if self._last_id == message.id else []
        kept = common_start(before, now)
        self._last_id, self._last_blocks = message.id, now
        change: dict[str, object] = {
            "id": message.id,
            "author": message.author,
            "kept": kept,
            "blocks": now[kept:],
            "choices": message.choices,
            "files": message.files,
            "form": message.form,
            "at": self._times.setdefault(message.id, time.time()),
        }
        if message.needs_replies:
            change["repliable"] = True
        return change


def _blocks_of(message: WebMessage) -> list[list[Node]]:
    """The agent writes Markdown. What a person typed is shown as it is."""
    if message.author == "agent":
        return blocks(message.text)
    return [[["p", {}, message.text]]] if message.text else []
