"""Messages as Slack holds them now, read from its histories of rooms and threads."""

import logging
from typing import Any

from cauce.channels.slack.api import Api, Refused
from cauce.core import wire
from cauce.core.errors import ChannelError
from cauce.core.wire import Json

log = logging.getLogger(__name__)

MAX_CHANNELS = 100
MAX_MISSED = 500
MAX_MESSAGES = 5000
_PAGE_ITEMS = 500


class History:
    """Reads for one app, and waits out any rate limit. It keeps nothing."""

    def __init__(self, api: Api) -> None:
        self._api = api

    async def since(self, ts: str, threads: list[tuple[str, str]]) -> list[tuple[str, Json]]:
        """What was said later in the bot's rooms and in these threads, each with its room."""
        kinds = "im,mpim,public_channel,private_channel"
        rooms = await self._some("users.conversations", "channels", MAX_CHANNELS, types=kinds)
        missed = []
        for room, thread in [*((wire.text(each, "id"), "") for each in rooms), *threads]:
            place = {"channel": room, "ts": thread}
            said = await self._some(_method(thread), "messages", MAX_MISSED, oldest=ts, **place)
            missed += [(room, each) for each in said if wire.text(each, "ts") > ts]
        return sorted(missed, key=lambda each: wire.text(each[1], "ts"))

    async def between(self, room: str, thread: str, first: str, last: str) -> dict[str, Json]:
        """By `ts`, both ends included. It gives all or raises, so one that is absent is deleted."""
        asked = {"channel": room, "ts": thread, "oldest": first, "latest": last, "inclusive": "1"}
        try:
            said, more = await self._list(_method(thread), "messages", MAX_MESSAGES, asked)
        except Refused as refusal:
            if refusal.code == "thread_not_found":
                return {}
            raise
        if more:
            raise ChannelError(f"it has over {MAX_MESSAGES:,} messages")
        return {wire.text(each, "ts"): each for each in said}

    async def _some(self, method: str, key: str, most: int, **params: Any) -> list[Json]:
        """One room that cannot be read must not hold up the others."""
        where = params.get("channel", "the workspace")
        try:
            found, more = await self._list(method, key, most, params)
        except Refused as refusal:
            log.warning("Catching up on %s failed. %s", where, refusal)
            return []
        if more:
            log.warning("Catching up on %s stopped after %d %s.", where, len(found), key)
        return found

    async def _list(self, method: str, key: str, most: int, asked: Json) -> tuple[list[Json], bool]:
        """Also returns whether there is more."""
        found: list[Json] = []
        cursor, asked = "", asked | {"limit": min(most, _PAGE_ITEMS)}
        while len(found) < most:
            page, cursor = await self._api.page(method, cursor, asked)
            found += wire.tables(page, key)
            if not cursor:
                break
        return found, bool(cursor)


def is_private(room: str) -> bool:
    """The id of a direct message's room begins with a D."""
    return room.startswith("D")


def thread_of(room: str, message: Json) -> str:
    """The thread in whose history it is found, if any. In a channel, it is its own root."""
    thread = wire.text(message, "thread_ts")
    if thread or is_private(room):
        return thread
    return wire.text(message, "ts")


def _method(thread: str) -> str:
    return "conversations.replies" if thread else "conversations.history"
