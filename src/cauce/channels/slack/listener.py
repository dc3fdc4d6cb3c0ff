"""Socket Mode. An envelope is acknowledged once its message is stored.

Slack repeats an unacknowledged event for five minutes at most, so what was missed is read from the
histories.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest

from cauce.channels.http import reaching
from cauce.channels.slack.api import Api, sdk_log
from cauce.channels.slack.history import History
from cauce.channels.slack.intake import Intake
from cauce.channels.slack.reader import Reader
from cauce.channels.slack.recent import RecentMessages
from cauce.channels.unreadable import skipped_if_unreadable
from cauce.core import wire
from cauce.core.channel import Inbox, Press
from cauce.core.errors import StoreError
from cauce.core.incoming import Address
from cauce.core.wire import Json
from cauce.tasks import Tasks

log = logging.getLogger(__name__)

_Changes = dict[tuple[str, str], Json]
"""Messages by room and `ts`. A deleted one is empty."""


class Listener:
    """Feeds the inbox from Slack. The channel owns it, and keeps it across reconnections."""

    def __init__(self, api: Api, reader: Reader, inbox: Inbox, max_age_secs: float) -> None:
        """A message that is older than `max_age_secs` is not run, so it need not be read again."""
        self._api = api
        self._inbox = inbox
        self._reader = reader
        self._max_age_secs = max_age_secs
        self._history = History(api)
        self._recent = RecentMessages(self._history, inbox)
        self.intake = Intake(reader, inbox, self._recent)
        self._changes: _Changes | None = None
        self._handlers = Tasks()
        self._in_order = asyncio.Lock()
        self._greeted = asyncio.Event()
        self._caught_up = False

    async def run(self) -> None:
        self._caught_up = False
        who = await self._api.read("auth.test")
        self._reader.me, self.intake.team = wire.text(who, "user_id"), wire.text(who, "team_id")
        if (since := await self._inbox.recall("since")) is None:
            log.info("This is the first start on Slack, so earlier messages are not answered.")
            await self._inbox.remember("since", f"{self._api.now():.6f}")
        else:
            await self._catch_up(since)  # First, as a live message cannot wait its turn.
        url = await self._api.socket_url()
        socket: Any = SocketModeClient(self._api.app_token, sdk_log, self._api.web)
        socket.wss_uri, socket.proxy = url, self._api.web.proxy
        socket.socket_mode_request_listeners.append(self._on_request)
        socket.message_listeners.append(self._on_frame)
        try:
            async with reaching("Slack", 30):
                await socket.connect()  # From here on, the SDK reconnects by itself.
            while await self._greeted.wait():
                self._greeted.clear()
                await self._apply_missed_changes()  # After a restart, nothing runs before `ready`.
                self._inbox.ready()
                await self._catch_up(str(await self._inbox.recall("since")))
                self._caught_up = not self._greeted.is_set()
        finally:
            await socket.close()
            await self._handlers.close()

    async def _on_frame(self, socket: object, frame: Json, raw: str | None) -> None:
        self._handlers.adopt_current()  # The same task goes on to `_on_request`.
        if frame.get("type") == "hello":
            self._caught_up = False
            self._greeted.set()

    async def _on_request(self, socket: Any, request: SocketModeRequest) -> None:
        event = wire.table(request.payload, "event")
        try:
            if event:
                async with self._in_order:
                    await self._on_event(event, is_late=bool(request.retry_attempt))
        except StoreError as error:
            log.error("%s", error)
            self._caught_up = False
            return
        except Exception:  # The SDK would swallow it.
            log.exception("An event from Slack could not be read")
        await socket.send_socket_mode_response({"envelope_id": request.envelope_id})
        for action in wire.tables(request.payload, "actions"):
            await self._inbox.press(_press_of(action, request.payload))

    async def _on_event(self, event: Json, is_late: bool) -> None:
        kind, subtype, room = (wire.text(event, key) for key in ("type", "subtype", "channel"))
        if kind == "agent_session_stopped":
            # The stream that it ended reports the same press, under the same id.
            streams = event.get("streaming_message_ts") or [wire.text(event, "event_ts")]
            address = Address(room, wire.text(event, "thread_ts"))
            await self.intake.stopped(address, streams[0], wire.text(event, "user"))
        elif kind == "message" and subtype == "message_changed":
            message, before = wire.table(event, "message"), wire.table(event, "previous_message")
            ts = wire.text(message, "ts")
            if is_late:
                message = await self._as_it_stands(room, message)
            await self._on_change(room, ts, message, before)
        elif kind == "message" and subtype == "message_deleted":
            await self._on_change(room, wire.text(event, "deleted_ts"), {}, {})
        elif kind == "message" or (kind == "app_mention" and "edited" not in event):
            message = await self._as_it_stands(room, event) if is_late else event
            if await self.intake.take(room, message) and self._caught_up:
                await self._inbox.remember("since", wire.text(event, "ts"))

    async def _on_change(self, room: str, ts: str, message: Json, before: Json) -> None:
        if self._changes is not None:
            self._changes[room, ts] = message
        await self.intake.change(room, ts, message, before)

    async def _as_it_stands(self, room: str, message: Json) -> Json:
        """An event that is repeated has the old words, and may come after that of a later edit."""
        if self._inbox.admits(wire.text(message, "user")):
            return await self._reader.as_it_stands(room, message)
        return message

    async def _apply_missed_changes(self) -> None:
        with self._live_changes() as changes:
            sent_after = self._api.now() - self._max_age_secs
            for room, ts, message in await self._recent.read_again(sent_after):
                async with self._in_order:
                    with skipped_if_unreadable("Slack"):
                        await self.intake.change(room, ts, changes.get((room, ts), message), {})

    async def _catch_up(self, since: str) -> None:
        with self._live_changes() as changes:
            threads = await self.intake.recent_threads()
            for room, message in await self._history.since(since, threads):
                async with self._in_order:
                    with skipped_if_unreadable("Slack"):
                        await self.intake.take(room, changes.get((room, message["ts"]), message))

    @contextmanager
    def _live_changes(self) -> Iterator[_Changes]:
        """Collects what changes while histories are read, since it outdates them."""
        self._changes = {}
        try:
            yield self._changes
        finally:
            self._changes = None


def _press_of(action: Json, payload: Json) -> Press:
    user = wire.table(payload, "user")
    return Press(
        room=wire.text(wire.table(payload, "channel"), "id"),
        sender=wire.text(user, "id"),
        message_id=wire.text(wire.table(payload, "message"), "ts"),
        key=wire.text(action, "value"),
        sender_name=wire.text(user, "username"),
    )
