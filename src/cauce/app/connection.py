"""A channel whose connection can be replaced under its gateway, as when its token is rotated."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar, cast

from cauce.app.uses import Uses
from cauce.core.channel import Channel, Choice, Cleared, ClearedFile, Draft, Inbox, Post, Press
from cauce.core.errors import ChannelError, RateLimited, StoreError, Unreachable
from cauce.core.incoming import Address, Attachment, Edit, Incoming, Quote
from cauce.core.settings import ChannelSettings, StreamMode
from cauce.gateway.outage import Outage
from cauce.waiting import cancel_all, is_set_within, wait_out

T = TypeVar("T")

_HOLD_SECS = 10.0
"""How long a call waits for the new connection. Then delivery repeats it, as in an outage."""
_REMEMBERED_PROMPTS = 1000


class ReconnectingChannel(Channel):
    """One account, through one connection after another. Its gateway owns it, and closes it.

    The gateway, its rooms and their replies stay. Calls that are under way end on the old
    connection, and later ones wait until the new one is ready.
    """

    def __init__(self, channel: Channel) -> None:
        self.name = channel.name
        self.message_unit = channel.message_unit
        self.remote = channel.remote
        self.shows_steps = channel.shows_steps
        self.has_forms = channel.has_forms
        self.typing_secs = channel.typing_secs
        self.durable = channel.durable
        self.lists_rooms = channel.lists_rooms
        self.in_use = channel
        """The one that takes calls: the latest that has been ready."""
        self.is_refused = False
        """The latest connection has failed, and not as in an outage."""
        self.refused_call: Outage | None = None
        """A call's token was refused. On Slack, the connection has another and so stays up."""
        self._latest = channel
        self._open = [channel]
        self._is_removed = False
        self._changed = asyncio.Event()
        self._takes_calls = asyncio.Event()
        self._takes_calls.set()
        self._calls = Uses()
        self._prompts: deque[str] = deque(maxlen=_REMEMBERED_PROMPTS)
        self._earlier_prompts: set[str] = set()

    @property
    def settings(self) -> ChannelSettings:
        return self._latest.settings

    @settings.setter
    def settings(self, settings: ChannelSettings) -> None:
        self._latest.settings = settings

    @property
    def clock_ahead_secs(self) -> float:  # type: ignore[override]
        return self._latest.clock_ahead_secs

    @property
    def stream_mode(self) -> StreamMode:
        return self._latest.stream_mode

    def reconnect(self, channel: Channel) -> None:
        """Go on through `channel`, which must be on the same account. This now owns it."""
        self._latest = channel
        self.is_refused, self.refused_call = False, None
        self._open.append(channel)
        self._takes_calls.clear()
        self._changed.set()

    def stop_listening(self) -> None:
        """For a channel that has left the config. What is still to be said can be sent."""
        self._is_removed = True
        self._changed.set()

    def has_given_up(self, channel: Channel) -> bool:
        return self._is_removed or channel is not self._latest

    def note_ready(self, channel: Channel) -> bool:
        """Let calls go through `channel`. Returns False if a later one has taken its place."""
        self.refused_call = None
        if channel is self._latest and channel is not self.in_use:
            self.in_use = channel
            self._earlier_prompts = set(self._prompts)
            self._takes_calls.set()
            if self._is_removed:
                self._changed.set()
        return channel is self._latest

    async def run(self, inbox: Inbox) -> None:
        while not (self._is_removed and self._takes_calls.is_set()):
            self._changed.clear()
            channel = self._latest
            await self._close_all_before(channel)
            watched = _WatchedInbox(inbox, channel, self)
            listening = asyncio.create_task(channel.run(cast(Inbox, watched)))
            changed = asyncio.create_task(self._changed.wait())
            try:
                await asyncio.wait([listening, changed], return_when=asyncio.FIRST_COMPLETED)
            finally:
                await cancel_all([listening, changed])
            if not self._changed.is_set():
                outage = Unreachable | RateLimited | StoreError
                self.is_refused = not isinstance(listening.exception(), outage)
                listening.result()
                return
            if not listening.cancelled():
                listening.exception()  # How a connection ends that is given up does not matter.
        await asyncio.Event().wait()  # It is removed. Returning would end its running turns.

    def edit_interval(self, address: Address) -> float:
        return self._latest.edit_interval(address)

    def fits(self, address: Address, text: Cleared) -> bool:
        return self.in_use.fits(address, text)

    def came_after(self, message: Incoming, prompt_id: str) -> bool | None:
        """A connection may know the order only of what it has seen itself."""
        if prompt_id in self._earlier_prompts:
            return None
        return self.in_use.came_after(message, prompt_id)

    def open_draft(self, address: Address, message_id: str | None = None) -> Draft:
        return _MovingDraft(self, address, message_id)

    async def send(self, post: Post) -> str:
        async with self.call() as channel:
            return await channel.send(post)

    async def ask(self, post: Post, choices: list[Choice]) -> str:
        async with self.call() as channel:
            prompt_id = await channel.ask(post, choices)
            self._prompts.append(prompt_id)
        return prompt_id

    async def offer(self, address: Address, message_id: str, choice: Choice) -> None:
        async with self.call() as channel:
            await channel.offer(address, message_id, choice)

    async def typing(self, address: Address, active: bool) -> None:
        async with self.call() as channel:
            await channel.typing(address, active)

    async def thread_before(self, message: Incoming) -> list[Quote]:
        async with self.call() as channel:
            return await channel.thread_before(message)

    async def download(self, attachment: Attachment) -> bytes:
        async with self.call() as channel:
            return await channel.download(attachment)

    async def send_file(self, address: Address, file: ClearedFile, key: str) -> None:
        async with self.call() as channel:
            await channel.send_file(address, file, key)

    async def close(self) -> None:
        while self._open:
            await self._open.pop().close()

    @asynccontextmanager
    async def call(self) -> AsyncIterator[Channel]:
        while not self._takes_calls.is_set():
            if not await is_set_within(self._takes_calls, _HOLD_SECS):
                raise Unreachable("the channel is connecting anew")
        with self._calls.one():
            try:
                yield self.in_use
            except ChannelError as error:
                if (outage := Outage.of(error)).is_refused_token:
                    self.refused_call = outage
                raise

    async def _close_all_before(self, channel: Channel) -> None:
        """Two connections must not both be open: on Matrix they would share a store of keys."""
        while self._open[0] is not channel:
            await self._calls.none_left()
            await self._open[0].close()
            del self._open[0]


class _WatchedInbox:
    """The `Inbox` of one connection."""

    def __init__(self, inbox: Inbox, channel: Channel, owner: ReconnectingChannel) -> None:
        self._inbox = inbox
        self._channel = channel
        self._owner = owner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inbox, name)

    def ready(self) -> None:
        if self._owner.note_ready(self._channel):
            self._inbox.ready()

    async def receive(self, message: Incoming) -> None:
        await self._shielded(self._inbox.receive(message))

    async def edit(self, edit: Edit) -> None:
        await self._shielded(self._inbox.edit(edit))

    async def delete(self, room: str, message_id: str) -> None:
        await self._shielded(self._inbox.delete(room, message_id))

    async def press(self, press: Press) -> bool:
        return await self._shielded(self._inbox.press(press))

    async def _shielded(self, call: Coroutine[Any, Any, T]) -> T:
        """A change of connection does not cancel the call.

        A message that was stored and not yet queued would be taken for a repeat, and be lost.
        """
        task = asyncio.create_task(call)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if not self._owner.has_given_up(self._channel):
                task.cancel()
            await wait_out(task)
            raise


class _MovingDraft(Draft):
    """A draft that a new connection takes over by its id, as the next start would."""

    def __init__(
        self, owner: ReconnectingChannel, address: Address, message_id: str | None
    ) -> None:
        self._owner = owner
        self._address = address
        self._open_on(owner.in_use, message_id)

    async def update(self, post: Post) -> None:
        async with self._call() as draft:
            await draft.update(post)

    async def finish(self, post: Post) -> None:
        async with self._call() as draft:
            await draft.finish(post)

    async def discard(self) -> None:
        async with self._call() as draft:
            await draft.discard()

    @asynccontextmanager
    async def _call(self) -> AsyncIterator[Draft]:
        async with self._owner.call() as channel:
            if channel is not self._channel:
                self._open_on(channel, self.id)
            try:
                yield self._draft
            finally:
                self._mirror()

    def _open_on(self, channel: Channel, message_id: str | None) -> None:
        self._channel = channel
        self._draft = channel.open_draft(self._address, message_id)
        self._mirror()

    def _mirror(self) -> None:
        draft = self._draft
        self.id, self.append_only = draft.id, draft.append_only
        self.refresh_secs, self.lifetime_secs = draft.refresh_secs, draft.lifetime_secs
