"""Makes the messages in a room match the pages of a reply, in order.

It is given the latest pages, never a queue of edits, so a slow channel skips states. Each write
goes to the outbox first. A message's first write is repeated unchanged, with the same key, until
its outcome is known, so that after a crash it is found again and not sent twice. A key never
carries a second text, which the platform would drop as a repeat of the first.
"""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial

import msgspec

from cauce.core.channel import Draft, Post
from cauce.core.errors import (
    ChannelError,
    MarkupRefused,
    MessageGone,
    RateLimited,
    StoreError,
    Unreachable,
)
from cauce.core.incoming import Address
from cauce.delivery.pacing import LoopPacer
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.output.transcript import Page

log = logging.getLogger(__name__)

MAX_EDITS = 150

Outbox = Callable[[int, bytes | None], Awaitable[None]]
OnWritten = Callable[[str | None], Awaitable[None]]
"""Is called after each write, with the message's id if that is new."""
Speaking = Callable[[], AbstractContextManager[None]]
"""Is entered for each try of a write."""


@dataclass(frozen=True)
class Moment:
    """The time at which it is made, by both of this machine's clocks."""

    wall: float = field(default_factory=time.time)
    monotonic: float = field(default_factory=time.monotonic)


class _Record(msgspec.Struct, omit_defaults=True):
    """A message as the outbox stores it."""

    key: str
    page: Page
    id: str | None = None
    written: bool = False
    plain: bool = False
    refused: bool = False
    """The last write was refused for good. An earlier try of it may still have arrived."""
    is_discarded: bool = False
    """It is being deleted. Matrix would take an edit of it, and show that to nobody."""


@dataclass
class _Slot:
    """A message's stored record, with what only this process knows of it."""

    record: _Record
    draft: Draft
    opened_at: float
    written_at: float = 0.0
    asked_at: Moment | None = None
    edits: int = 0
    inherited: bool = False


def any_refused(stored: Sequence[bytes]) -> bool:
    """Whether the platform has refused a message of this outbox for good."""
    return any(msgspec.json.decode(each, type=_Record).refused for each in stored)


def is_open_prompt(stored: bytes) -> bool:
    """Whether this message of an outbox still offers its choices."""
    record = msgspec.json.decode(stored, type=_Record)
    return bool(record.page.choices) and not record.is_discarded


class Delivery:
    """The messages of one reply, as far as they are written. A `Reply` owns it."""

    def __init__(
        self,
        limited: RateLimitedChannel,
        address: Address,
        outbox: Outbox | None = None,
        stored: Sequence[bytes] = (),
        on_written: OnWritten | None = None,
        needs_replies: bool = False,
        speaking: Speaking = nullcontext,
    ) -> None:
        self._speaking = speaking
        self._on_written = on_written
        self._needs_replies = needs_replies
        self._limited = limited
        self._channel = limited.channel
        self._address = address
        self._outbox = outbox
        self._now = asyncio.get_running_loop().time
        self._slots = [self._slot(msgspec.json.decode(each, type=_Record), True) for each in stored]
        self._settled: list[Page] = []
        """The first pages, as far as they are complete and written. A draft starts below them."""
        self._pacer = LoopPacer()
        self._sent_at = self.called_at = -float("inf")
        self._stores_edits = False
        self._asking = False
        self.first_written_at: float | None = None
        self.last_arrived = ""
        self.on_new_message: Callable[[], None] | None = None

    @property
    def pages(self) -> list[Page]:
        return [slot.record.page for slot in self._slots if not slot.record.is_discarded]

    @property
    def has_begun(self) -> bool:
        return bool(self._slots)

    @property
    def _open(self) -> _Slot | None:
        last = self._slots[-1] if self._slots else None
        return last if last and not last.record.page.complete else None

    @property
    def has_draft(self) -> bool:
        return self._open is not None

    @property
    def is_editing(self) -> bool:
        """The end of the reply will be an edit, of which no phone gives notice."""
        return bool(self._open and self._open.record.id)

    @property
    def needs_new_message(self) -> bool:
        """The open draft has taken all the edits that it should."""
        if (slot := self._open) is None or not self._channel.remote:
            return False
        age, lifetime = self._now() - slot.opened_at, slot.draft.lifetime_secs
        if lifetime and age >= lifetime:
            return True
        return slot.edits >= MAX_EDITS and bool(slot.record.id)

    @property
    def due_in(self) -> float | None:
        """Seconds until the open draft needs writing even with no news."""
        if (slot := self._open) is None or not slot.draft.refresh_secs:
            return None
        return max(slot.written_at + slot.draft.refresh_secs - self._now(), 0)

    @property
    def is_asking(self) -> bool:
        """A prompt is on its way, and may be in the room already."""
        return self._asking

    def end_asking(self) -> None:
        self._asking = False

    def store_every_edit(self) -> None:
        """Until now only a draft's id was needed, since a restart would have run the turn again."""
        self._stores_edits = True

    def id_of(self, place: int) -> str | None:
        """None unless the page is in the room, whole."""
        record = self._slots[place].record
        return None if record.refused else record.id or record.key

    def asked_at(self, place: int) -> Moment:
        """When the platform took that prompt. For one from before a restart, it is now."""
        return self._slots[place].asked_at or Moment()

    async def show(self, pages: list[Page], sealed: bool = False) -> bool:
        """Returns whether anything was written. Raises `RateLimited` if a draft had to be skipped.

        Messages from before a restart are kept until the pages are `sealed`, to be written over.
        """
        wrote = False
        if pages[: len(self._settled)] != self._settled:
            self._settled = []
        for place, page in enumerate(pages[len(self._settled) :], len(self._settled)):
            if place == len(self._slots):
                if self.on_new_message:
                    self.on_new_message()
                await asyncio.sleep(
                    max(self._sent_at + self._channel.settings.message_delay - self._now(), 0)
                )
                self._slots.append(self._slot(_Record(uuid.uuid4().hex, page)))
            slot = self._slots[place]
            stale = not page.complete and self.due_in == 0
            if slot.record.page != page or not slot.record.written or stale:
                await self._write(place, page)
                wrote = True
            if page.complete and place == len(self._settled):
                self._settled.append(page)
            await self._pacer.before(len(page.text))
        while len(self._slots) > len(pages) and (sealed or not self._slots[-1].inherited):
            await self._pacer.before(0)
            await self._discard(len(self._slots) - 1)
        return wrote

    def _slot(self, record: _Record, inherited: bool = False) -> _Slot:
        draft = self._channel.open_draft(self._address, record.id)
        return _Slot(record, draft, self._now(), inherited=inherited)

    async def _write(self, place: int, page: Page) -> None:
        await self._find_again(place)
        slot = self._slots[place]
        if slot.record.page == page and slot.record.written and page.complete:
            return
        must_notify = page.choices and slot.record.id  # As a prompt must, which an edit does not.
        if must_notify or slot.record.is_discarded:
            await self._discard_message(place)
            slot = self._slots[place] = self._slot(_Record(uuid.uuid4().hex, page))
        record = slot.record
        if record.refused and record.id is None and record.page.text != page.text:
            record.key = uuid.uuid4().hex
        was_complete = record.page.complete
        record.page, slot.inherited = page, False
        await self._put(place, may_skip=not page.complete, was_complete=was_complete)

    async def _find_again(self, place: int) -> None:
        slot = self._slots[place]
        record = slot.record
        if slot.inherited and record.id is None and not (record.written or record.is_discarded):
            await self._put(place, may_skip=False)

    async def _put(self, place: int, may_skip: bool, was_complete: bool = False) -> None:
        """Write the slot's page, storing it first unless it is an ordinary edit of a draft.

        A draft that replaces a complete page is stored, or a restart would leave it in the room.
        """
        while True:
            record = (slot := self._slots[place]).record
            record.written, known = False, record.id
            key_may_be_new = not slot.edits or record.refused
            if record.page.complete or was_complete or key_may_be_new or self._stores_edits:
                await self._save(place, record)
            try:
                await self._limited.retry(
                    self._address.room, partial(self._try, self._call(slot)), may_skip
                )
                record.refused = False
                self.last_arrived = record.page.text
            except RateLimited:
                raise
            except ChannelError as error:
                if isinstance(error, MessageGone) and (record.id or slot.edits):
                    self._slots[place] = self._slot(_Record(uuid.uuid4().hex, record.page))
                    continue
                if isinstance(error, MarkupRefused) and not record.plain:
                    record.plain = True
                    may_skip = False  # A try before the refusal may have arrived.
                    continue
                if record.id and record.page.complete:  # It may still be allowed to send.
                    self._slots[place] = self._slot(_Record(uuid.uuid4().hex, record.page))
                    continue
                if not record.refused:
                    log.error(
                        "%s: cannot write to %s: %s", self._channel.name, self._address.room, error
                    )
                record.refused = True
            record.written, record.id = True, slot.draft.id
            slot.edits += 1
            slot.written_at = self._now()
            self._sent_at = self._sent_at if known else slot.written_at
            self.first_written_at = self.first_written_at or slot.written_at
            if self._on_written:
                await self._on_written(record.id if record.id != known else None)
            if record.page.complete or record.id != known:
                await self._save(place, record)
            return

    async def _try(self, call: Callable[[], Awaitable[None]]) -> None:
        self.called_at = self._now()
        with self._speaking():
            await call()

    def _call(self, slot: _Slot) -> Callable[[], Awaitable[None]]:
        record, page = slot.record, slot.record.page
        text = page.unclosed if slot.draft.append_only else page.text
        key = uuid.uuid4().hex if record.id else record.key
        post = Post(self._address, text, key, record.plain, self._needs_replies, page.form)
        if not page.choices:
            return partial(slot.draft.finish if page.complete else slot.draft.update, post)

        async def ask() -> None:
            an_earlier_try_may_have_arrived = self._asking
            self._asking = not slot.inherited  # Nobody waits for one from before a restart.
            try:
                message_id = await self._channel.ask(post, list(page.choices))
            except Unreachable:
                raise  # Perhaps only the response was lost.
            except BaseException:
                self._asking = an_earlier_try_may_have_arrived
                raise
            slot.asked_at = Moment()  # People can answer from now on, however long storing takes.
            slot.draft = self._channel.open_draft(self._address, message_id)
            slot.draft.id = message_id

        return ask

    async def _discard(self, place: int) -> None:
        await self._find_again(place)
        await self._discard_message(place)
        del self._slots[place]
        await self._save(place, None)

    async def _discard_message(self, place: int) -> None:
        slot = self._slots[place]
        slot.record.is_discarded, slot.record.written = True, False
        await self._save(place, slot.record)
        with suppress(ChannelError):
            await self._limited.retry(self._address.room, slot.draft.discard)

    async def _save(self, place: int, record: _Record | None) -> None:
        try:
            if self._outbox:
                await self._outbox(place, msgspec.json.encode(record) if record else None)
        except StoreError as error:  # Better delivered with no record than not at all.
            log.error("%s", error)
