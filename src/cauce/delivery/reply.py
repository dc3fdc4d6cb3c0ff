"""One turn's events on their way to a room: the gate, then a layout, then delivery.

`add` never waits. A task of the reply's own writes at the channel's cadence, so a slow channel
never slows the model. Masking and layout are done in slices, so a long answer never slows another
conversation.
"""

import asyncio
import uuid
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from cauce.core.channel import Choice, Cleared, Form
from cauce.core.errors import ChannelError, RateLimited
from cauce.core.events import (
    ApprovalRequest,
    FileSent,
    Notice,
    Receipt,
    Request,
    SessionEvent,
    TextDelta,
    Usage,
)
from cauce.core.incoming import Address
from cauce.core.messages import PreExecutedToolCall, PreExecutedToolResult
from cauce.core.race import is_race_id
from cauce.core.work import Seen
from cauce.delivery.outbox import Delivery, Moment, OnWritten, Outbox, Speaking
from cauce.delivery.pacing import paced
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.delivery.reactions import offer_on_prompt, offer_on_receipt
from cauce.delivery.typing_sign import TypingSign
from cauce.gathering import Cadence, cadence
from cauce.output import wording
from cauce.output.gate import Gate, Tools, Unit
from cauce.output.layout import Layout
from cauce.output.policy import OutputPolicy, Withheld
from cauce.output.prompt_pages import prompt_pages, request_pages
from cauce.output.prompts import receipt_choices
from cauce.output.shown import Shown
from cauce.output.transcript import Page
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.waiting import is_set_within

LONG_TURN_SECS = 30.0
PROMPT_MAY_FOLLOW_SECS = 5.0
"""How long a call's line waits before it begins a message, in case a prompt takes its place."""
UPLOAD_TRIES = 8
"""With the pauses between them, about 16 s."""
_LOOK_AGAIN_SECS = 0.05
_JITTER_SECS = 0.02  # So that two edits do not arrive closer together than they left.

OnReceipt = Callable[[str, Seen, Sequence[Choice]], Awaitable[None]]
"""Is given the id of a receipt's message, what it is about, and its buttons."""


class SentFile(NamedTuple):
    """What became of a file."""

    arrived: bool
    warning: str = ""
    """What the room was told, which the model should know too."""


class Reply:
    """All that cauce writes in answer to one message. Whoever answers that message owns it."""

    def __init__(
        self,
        limited: RateLimitedChannel,
        policy: OutputPolicy,
        address: Address,
        outbox: Outbox | None = None,
        stored: Sequence[bytes] = (),
        streams: bool = True,
        on_receipt: OnReceipt | None = None,
        on_written: OnWritten | None = None,
        is_held: bool = False,
        trigger: str = "",
        speaking: Speaking = nullcontext,
    ) -> None:
        """`stored` is the outbox of an earlier try. `streams` is false if the model cannot.

        Without `on_receipt` nobody would take a press, so a receipt gets no buttons. One that
        `is_held` shows nothing before its end or a prompt, not even the typing sign.
        """
        self.trigger = trigger
        """What began its conversation, if that is a firing's."""
        self._on_receipt = on_receipt
        self.channel = channel = limited.channel
        self._limited = limited
        self._policy = policy = paced(policy)
        self._pacer = policy.pacer
        self._address = address
        self._mode = channel.stream_mode
        if is_held or (self._mode == "partial" and not streams):
            self._mode = "off"
        self._unit = channel.message_unit if self._mode == "multi_message" else None
        self._folder = ""
        self._gate = self._new_gate()
        self._fits = partial(channel.fits, address)
        # Only a terminal is not durable, and what it has printed cannot be changed.
        self._layout = Layout(self._fits, policy, self._unit, rewrites=channel.durable)
        self._patient_until = 0.0
        """When a call that no prompt has followed gets its line. Zero once that has passed."""
        self._pending: deque[SessionEvent] = deque()
        self._through = self._shown_before = 0
        self._sealed = False
        self._news = asyncio.Event()
        self._composing = asyncio.Lock()
        self._settling: asyncio.Task[None] | None = None
        self._writing = asyncio.Lock()
        self._now = asyncio.get_running_loop().time
        self._began = self._now()
        self.typing_sign = TypingSign(limited, address, is_wanted=not is_held)
        self._delivery = Delivery(
            limited, address, outbox, stored, on_written, bool(trigger), speaking
        )
        self._stored_pages = self._delivery.pages
        self._cadence = Cadence()
        self._uploads = Deadline(None)
        self._board: Cleared | None = None
        self.redact_data = policy.redact_data

    @property
    def policy(self) -> OutputPolicy:
        """For whoever must mask a text before it shortens it."""
        return self._policy

    @property
    def is_asking(self) -> bool:
        """A prompt is on its way, and may be in the room already."""
        return self._delivery.is_asking

    @property
    def waits_for_the_end(self) -> bool:
        """What is added to it is not shown while its turn runs, unless a prompt follows."""
        return self._mode == "off"

    @property
    def written(self) -> str:
        """The text of its messages so far, those of an earlier try included."""
        return "\n\n".join(page.text for page in self._delivery.pages)

    @property
    def last_arrived(self) -> str:
        """The text of the last message that the platform has taken."""
        return self._delivery.last_arrived

    def before_each_message(self, callback: Callable[[], None]) -> None:
        self._delivery.on_new_message = callback

    def store_every_edit(self) -> None:
        """The turn can no longer be run again, so a restart must know what the room shows."""
        self._delivery.store_every_edit()

    def show_paths_from(self, folder: str) -> None:
        """Tool lines show the paths within `folder` as relative to it."""
        self._folder = folder
        self._gate.show_paths_from(folder)

    @asynccontextmanager
    async def live(self) -> AsyncIterator[None]:
        """Draft while the block runs. Once it has called `seal`, deliver everything."""
        cadence.set(self._cadence)
        try:
            async with asyncio.TaskGroup() as tasks:
                typing = tasks.create_task(self.typing_sign.keep_showing())
                drafting = tasks.create_task(self._keep_drafting())
                yield
                typing.cancel()
                await self.deliver()
                drafting.cancel()
        except asyncio.CancelledError:
            await self._abandon()
            raise
        await self.typing_sign.hide()
        if written := self._delivery.first_written_at:
            self._limited.monitor.first_text(self.channel.name, written - self._began)

    def add(self, event: SessionEvent) -> None:
        if event.seq > self._shown_before or not event.seq:
            self._pending.append(event)
            if type(event) is TextDelta:
                if self._unit is None or "\n" in event.text:
                    self._news.set()
            elif not isinstance(event, Usage):
                self._news.set()
                if isinstance(event, PreExecutedToolCall | PreExecutedToolResult):
                    self._expect_prompt()

    async def show_board(self, wordings: Sequence[str]) -> None:
        """A draft that is rewritten whole, until `remove_board`. It is the first that fits."""
        if self.channel.stream_mode == "off":
            return
        for each in wordings:
            if self._fits(text := await self._policy.line(each)):
                self._board = text
                self._news.set()
                return

    async def remove_board(self) -> None:
        """So that what follows is a new message, of which a phone gives notice."""
        self._board = None
        await self.deliver()

    async def seal(self, receipt: Receipt | None = None) -> list[Page]:
        """The whole reply, and then the receipt. It waits for no platform."""
        async with self._composing:
            await self._settle(is_last=True)
            took = self._now() - self._began
            if receipt and (pages := await self._receipt_pages(receipt)):
                self._layout.complete += pages
            elif took > LONG_TURN_SECS and self.channel.remote and self._ends_in_an_edit:
                await self._append(f"✅ Finished after {wording.duration(took)}.")
            self._sealed = True
            return self._layout.complete

    async def seal_empty(self) -> list[Page]:
        """In place of `seal`, for a reply that is held: none of it is to be sent."""
        async with self._composing:
            self._layout.complete, self._sealed = [], True
            return []

    async def deliver(self, pages: list[Page] | None = None) -> None:
        """What is sealed or settled; or the `pages` that an earlier process sealed."""
        if pages is not None:
            self._layout.complete, self._sealed = pages, True
        async with self._writing:
            await self._delivery.show(list(self._layout.complete), self._sealed)
        if self._sealed and self._layout.complete:
            await self._open_buttons(len(self._layout.complete) - 1)

    async def keep_stored(self, note: str, everything: bool) -> None:
        """Go on below an earlier process's messages: all, or those up to its last prompt."""
        pages, cleared = self._stored_pages, await self._policy.line(note)
        if everything:
            kept, self._shown_before = len(pages), 0
        else:
            kept = max((number for number, page in enumerate(pages, 1) if page.through), default=0)
            self._shown_before = max((page.through for page in pages), default=0)
        self._layout.go_on_below(
            [
                page.noted(cleared, self._fits) if page.choices or not page.complete else page
                for page in pages[:kept]
            ]
        )

    async def ask(self, request: Request) -> tuple[int, str]:
        """Deliver the narration so far, then the prompt. Returns its place and its message's id.

        Raises `Withheld` if it could not be shown whole.
        """
        async with self._composing:
            await self._settle()
            through = max(self._through, request.seq)
            pages = await request_pages(request, self._policy, through, self._fits)
            first = len(self._layout.complete)
            call_id = request.call if isinstance(request, ApprovalRequest) else ""
            self._layout.add_prompt(pages, call_id)
            places = range(first, first + len(pages))
        await self.typing_sign.hide()
        try:
            await self.deliver()
        finally:
            self._delivery.end_asking()
        ids = [self._delivery.id_of(place) for place in places]
        if not all(ids):
            await self.close_prompt(places[-1], "⚠ This could not be shown whole, and was denied.")
            raise Withheld("A request could not be shown, and was denied.")
        return places[-1], str(ids[-1])

    def asked_at(self, place: int) -> Moment:
        """When the prompt at that place reached the room. `ask` returns some time after that."""
        return self._delivery.asked_at(place)

    async def offer(self, place: int, message_id: str) -> None:
        """Put a prompt's reactions under it. It waits out any limit, so cancel it on an answer."""
        choices = self._layout.complete[place].choices
        await offer_on_prompt(self._limited, self._address, message_id, choices)

    async def close_prompt(self, place: int, outcome: str) -> None:
        """`outcome` begins with `prompts.ALLOWED_MARK` if the request was allowed."""
        await self._layout.close_prompt(place, outcome)
        self._expect_prompt()
        self._news.set()

    async def interject(self, text: str) -> None:
        """A message of its own, now."""
        async with self._composing:
            await self._settle()
            await self._append(text)
        await self.deliver()

    async def send_file(self, file: FileSent, key: str = "") -> SentFile:
        """The room is told if it was altered, or could not be sent."""
        if 0 < file.seq <= self._shown_before:
            return SentFile(arrived=True)
        try:
            cleared = await self._policy.file(file, asyncio.to_thread)
            async with self._composing:
                await self._settle()
            await self.deliver()
            send = partial(self.channel.send_file, self._address, cleared, key or uuid.uuid4().hex)
            self._uploads.check()
            await self._uploads.within(
                self._limited.retry(self._address.room, send, max_failures=UPLOAD_TRIES)
            )
            sent = SentFile(True, wording.altered(cleared))
        except Withheld as refusal:
            sent = SentFile(False, str(refusal))
        except TurnInterrupted:
            sent = SentFile(False, "A file was not sent, as the turn ended first.")
        except ChannelError as error:
            sent = SentFile(False, f"A file could not be sent: {str(error).rstrip('.')}.")
        if sent.warning:
            self.add(Notice(f"⚠ {sent.warning}"))
        return sent

    async def pass_over(self, file: FileSent, sent: SentFile) -> None:
        """An earlier process sent it. The pages break and warn as they did then."""
        if file.seq > self._shown_before:
            async with self._composing:
                await self._settle()
            if sent.warning:
                self.add(Notice(f"⚠ {sent.warning}"))

    def abandon_uploads(self) -> None:
        """The one that is under way, and any that follow."""
        self._uploads.stop()

    @property
    def _is_drafting(self) -> bool:
        """In `multi_message`, only a run of tool calls is a draft."""
        return self._mode == "partial" or self._delivery.has_draft

    @property
    def _ends_in_an_edit(self) -> bool:
        return self._delivery.is_editing and len(self._layout.complete) <= len(self._delivery.pages)

    def _expect_prompt(self) -> None:
        if self.channel.remote:
            self._patient_until = self._now() + PROMPT_MAY_FOLLOW_SECS

    async def _receipt_pages(self, receipt: Receipt) -> list[Page]:
        """Empty if the hook cancels it."""
        word = partial(wording.receipt, receipt, self.redact_data)
        text = await self._pacer.run(len(receipt.output), word)
        choices = receipt_choices(receipt.commands) if self._on_receipt else ()
        if choices and not self.channel.has_forms:
            text += "\n\nAs a reply to this: " if self.trigger else "\n\n"
            text += " · ".join(f"{each.emoji} `{each.key}`" for each in choices)
        if not (cleared := await self._policy.line(text)).strip():
            return []
        form: Form = "race" if receipt.seen and is_race_id(receipt.seen.turn) else "receipt"
        *earlier, last = await prompt_pages(cleared, choices, 0, self._fits, self._pacer, form)
        return [*earlier, replace(last, seen=receipt.seen if choices else None)]

    async def _open_buttons(self, place: int) -> None:
        """Those of a receipt, if that page is one."""
        page = self._layout.complete[place]
        if page.seen and self._on_receipt and (message_id := self._delivery.id_of(place)):
            self._delivery.end_asking()
            await self._on_receipt(message_id, page.seen, page.choices)
            await offer_on_receipt(self._limited, self._address, message_id, page.choices)

    async def _abandon(self) -> None:
        """End the work on a long text, so that no task outlives a cancelled turn."""
        if self._settling and self._settling.cancel():
            await asyncio.wait([self._settling])
            self._drop_unfinished_text()

    def _drop_unfinished_text(self) -> None:
        """Some was lost to a cancellation, and what follows it could be half of a secret."""
        self._pending.clear()
        self._gate = self._new_gate()
        self._layout.drop_draft()

    def _new_gate(self) -> Gate:
        hook_unit: Unit = "reply" if self._mode == "off" else self._unit or "paragraph"
        show_reasoning = self.channel.settings.show_reasoning
        tools: Tools = "steps" if self.channel.shows_steps else "calls"
        gate = Gate(self._policy, hook_unit, show_reasoning, tools=tools)
        gate.show_paths_from(self._folder)
        return gate

    async def _append(self, text: str) -> None:
        if not (line := await self._policy.line(text)):
            return
        if self._fits(line):
            self._layout.complete.append(Page(line))
        else:
            self._layout.complete += await prompt_pages(line, (), 0, self._fits, self._pacer)

    async def _settle(self, is_last: bool = False) -> None:
        """What there is becomes complete. Later events go in a new message.

        Stopped at one of its pauses, that work would lose text, and with it the first half of a
        secret. So if the caller is cancelled it runs on, and the next caller waits for it.
        """
        await self._wait_for_settling()
        self._settling = asyncio.create_task(self._complete_pages(is_last))
        await asyncio.shield(self._settling)

    async def _wait_for_settling(self) -> None:
        """Call it with `_composing` held, before any work on the gate or the layout."""
        if self._settling and not self._settling.done():
            await asyncio.shield(self._settling)
        self._pacer.restart()

    async def _complete_pages(self, is_last: bool) -> None:
        await self._take_pending()
        await self._transcribe(await self._gate.pause())
        await self._layout.settle(is_last)

    async def _draft_pages(self) -> list[Page]:
        await self._wait_for_settling()
        try:
            await self._take_pending()
            if self._delivery.needs_new_message:
                await self._layout.roll()
            return await self._layout.pages(patient=bool(self._patient_until))
        except asyncio.CancelledError:
            self._drop_unfinished_text()
            raise

    async def _take_pending(self) -> None:
        """Only what has come by now, or a quick model would keep a draft from ever being shown."""
        events, self._pending = self._pending, deque()
        if events:
            self._through = max(self._through, events[-1].seq)
        # Each is let go of as it is read. Freeing millions at once would hold the loop.
        await self._transcribe(await self._gate.take(events.popleft() for _ in range(len(events))))

    async def _transcribe(self, shown: list[Shown]) -> None:
        for each in shown:
            await self._layout.add(each)

    async def _keep_drafting(self) -> None:
        while True:
            await is_set_within(self._news, self._next_draft_in())
            if self._is_drafting:
                await self._limited.draft_turn(self._address.room)
            self._news.clear()
            try:
                wrote = await self._draft()
            except RateLimited:
                self._news.set()
                continue
            if wrote and self._is_drafting:
                await self._wait_for_next_edit()
            elif self._delivery.has_begun:
                await asyncio.sleep(_LOOK_AGAIN_SECS)

    async def _wait_for_next_edit(self) -> None:
        interval, now = self.channel.edit_interval(self._address), self._now()
        due_at = min(self._delivery.called_at + _JITTER_SECS, now) + interval
        self._cadence.due_at, self._cadence.interval_secs = due_at, interval
        await asyncio.sleep(due_at - now)

    def _next_draft_in(self) -> float | None:
        """Seconds until the pages may change, or need writing, even with no news."""
        refresh = self._delivery.due_in
        if not self._patient_until:
            return refresh
        patience = max(self._patient_until - self._now(), 0)
        return patience if refresh is None else min(refresh, patience)

    async def _draft(self) -> bool:
        async with self._writing:
            async with self._composing:
                if self._now() >= self._patient_until:
                    self._patient_until = 0.0
                if self._sealed:
                    return False
                if self._board:
                    if self._delivery.needs_new_message:
                        await self._delivery.show(list(self._layout.complete))
                    board = Page(self._board, complete=False, form="race")
                    pages = [*self._layout.complete, board]
                elif self._mode == "off":
                    pages = list(self._layout.complete)
                else:
                    pages = await self._draft_pages()
            return await self._delivery.show(pages)
