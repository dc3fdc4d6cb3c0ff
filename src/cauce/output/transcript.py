"""A reply as the reader should see it now: narration and status lines, cut into messages.

Only the last message is ever measured again, so the cost of an update does not grow with the
length of the reply.
"""

from functools import partial
from typing import Literal

import msgspec

from cauce.core.channel import Choice, Cleared, Form
from cauce.core.work import Seen
from cauce.output.continuation import ELIDED, Continuation
from cauce.output.fences import Paragraphs, closing
from cauce.output.pacing import Pacer, slices
from cauce.output.shown import Break, Status, Text, Unsaid, Words
from cauce.output.split import Fits, cut, framed, seam, search_page

_UNMEASURED_CHARS = 500
_LAY_OUT_AFTER_CHARS = 250_000
"""Even if no draft asks for it, since joining a far longer tail would hold the event loop."""


class Page(msgspec.Struct, frozen=True, omit_defaults=True):
    """The text of one message. The outbox stores it, so its fields are part of that format."""

    text: Cleared
    complete: bool = True
    closer: int = 0
    """How much of the text only closes a code block that is still being written."""
    choices: tuple[Choice, ...] = ()
    through: int = 0
    """For a prompt: the last event of the turn that the pages above it show."""
    seen: Seen | None = None
    """For a receipt: the work that its choices act on."""
    checklist: int = 0
    """How much of the end of a complete page is the reply's checklist."""
    form: Form = ""

    @property
    def unclosed(self) -> Cleared:
        return Cleared(self.text[: len(self.text) - self.closer])

    def noted(self, note: Cleared, fits: Fits) -> "Page":
        """Complete and without choices, with a line below it if there is room."""
        text = Cleared(f"{self.text}\n\n{note}") if note else self.text
        return Page(text if fits(text) else self.text, through=self.through, form=self.form)


class _FullMessage(msgspec.Struct, frozen=True, gc=False):
    """What a complete message was made of, in case the model withdraws it."""

    above: Continuation
    source: str
    visible: bool


class Transcript:
    """Cuts text into messages. A `Layout` owns one for each stretch between prompts.

    Its methods pause as they work. One call must end before the next begins.
    """

    def __init__(
        self, fits: Fits, pacer: Pacer, unit: Literal["paragraph", "narration"] | None = None
    ) -> None:
        """With a `unit`, each is a message of its own, given only once it is complete."""
        self._fits = fits
        self._pacer = pacer
        self._unit = unit
        self._full: list[_FullMessage] = []
        self._pages: list[Page] = []
        self._above = Continuation()
        """What the complete messages have left open."""
        self._tail: list[str] = []
        """The text that is in no complete message yet."""
        self._closed_pieces = 0
        """No code block is open after this many pieces of the tail. Zero if that is not known."""
        self._last: type[Text] | None = None
        self._measured = 0
        self._added = 0
        """Characters since the tail was last laid out."""

    async def add(self, shown: Text) -> None:
        await self._pacer.before(0)
        if isinstance(shown, Unsaid):
            await self._withdraw(shown.chars)
            return
        if isinstance(shown, Break):
            await self._break()
            return
        if self._unit and self._last is not type(shown):
            await self._lay_out(complete=True)
        elif self._last is Status:
            self._tail.append("\n" if isinstance(shown, Status) else "\n\n")
        elif self._last is Words and isinstance(shown, Status):
            await self._end_words()
        self._tail.append(shown.text)
        self._last = type(shown)
        self._added += len(shown.text)
        if self._added > max(_LAY_OUT_AFTER_CHARS, len(self._tail[0])):
            await self._lay_out(complete=False)

    async def pages(self, complete: bool) -> list[Page]:
        """Every message of the reply. `complete` says that nothing more will be added."""
        await self._lay_out(complete or (self._unit is not None and self._last is Status))
        text = self._tail[0]
        if self._unit or not text.strip():
            return list(self._pages)
        draft = await search_page(text, partial(_draft_page, self._above, text), self._pacer)
        return [*self._pages, draft]

    async def roll(self) -> None:
        """End the open message, at a good place. The reply goes on in another."""
        await self._lay_out(complete=False)
        if not (text := self._tail[0]):
            return
        end = await search_page(text, partial(seam, self._above, text, " "), self._pacer)
        await self._pacer.before(end)
        if self._fits(framed(self._above, text[:end])):
            await self._set_aside(text[:end])
            self._restart_tail(text[end:])

    async def _break(self) -> None:
        if self._unit:
            await self._lay_out(complete=True)
            self._last = None
        elif self._last is Words:
            await self._end_words()
            self._last = None

    async def _end_words(self) -> None:
        """Close any code block and leave a blank line, so that a status line stands apart."""
        above = Continuation() if self._closed_pieces else self._above
        text = "".join(self._tail[self._closed_pieces :])
        if closer := await search_page(text, lambda: closing(above.resumed(text)), self._pacer):
            self._tail.append(f"{closer}\n\n")
        elif not text.endswith("\n\n"):
            self._tail.append("\n" if text.endswith("\n") else "\n\n")
        self._closed_pieces = len(self._tail)

    async def _lay_out(self, complete: bool) -> None:
        text = "".join(self._tail)
        self._added = 0
        if self._unit == "paragraph" and self._last is Words and "\n" in text:
            text = await self._set_paragraphs_aside(text)
        if complete or not self._unit or abs(len(text) - self._measured) > _UNMEASURED_CHARS:
            text = await self._overflow(text)
            self._measured = len(text)
        if complete:
            await self._set_aside(text)
            self._above, text = Continuation(), ""
        self._restart_tail(text)

    async def _set_paragraphs_aside(self, text: str) -> str:
        """Returns the paragraph that is still being written."""
        paragraphs = Paragraphs(self._above.fence)
        for piece in slices(text):
            await self._pacer.before(len(piece))
            for paragraph in paragraphs.feed(piece):
                await self._set_aside(await self._overflow(paragraph))
        return paragraphs.flush()

    async def _overflow(self, text: str) -> str:
        """Sets full messages aside, and returns the rest."""
        start = likely = 0
        while True:
            end = await cut(text, start, self._above, self._fits, self._pacer, likely)
            if end == len(text):
                break
            await self._set_aside(text[start:end])
            start, likely = end, end - start
        return text[start:]

    async def _set_aside(self, source: str) -> None:
        if not source:
            return
        page, below = await search_page(
            source, partial(_full_page, self._above, source), self._pacer
        )
        self._full.append(_FullMessage(self._above, source, visible=page is not None))
        if page:
            self._pages.append(page)
        if below == self._above:
            return  # Messages share it. One for each would make the garbage collector pause.
        self._above = below if self._leaves_room(below) else below.only_code()

    def _leaves_room(self, above: Continuation) -> bool:
        """Whether what would be repeated of a table or a list takes at most half a message."""
        if not (above.header or above.items):
            return True
        repeated = above.header + "".join(f"{item.margin}{ELIDED}\n\n" for item in above.items)
        return self._fits(Cleared(f"{repeated}\n{repeated}"))

    async def _withdraw(self, chars: int) -> None:
        while chars and (self._tail or self._full):
            await self._pacer.before(0)
            if not self._tail:
                self._reopen_last_message()
            piece = self._tail.pop()
            if len(self._tail) < self._closed_pieces:
                self._closed_pieces = 0
            if len(piece) > chars:
                self._tail.append(piece[:-chars])
            chars = max(chars - len(piece), 0)

    def _reopen_last_message(self) -> None:
        full = self._full.pop()
        if full.visible:
            self._pages.pop()
        self._above = full.above
        self._restart_tail(full.source)

    def _restart_tail(self, text: str) -> None:
        self._tail, self._closed_pieces = [text], 0


def _draft_page(above: Continuation, source: str) -> Page:
    closer = closing(above.resumed(source).rstrip())
    return Page(framed(above, source), complete=False, closer=len(closer))


def _full_page(above: Continuation, source: str) -> tuple[Page | None, Continuation]:
    """The page, unless it would show nothing; and what it leaves open."""
    below = above.after(source)
    only_closes = above.fence and not below.fence and not source.strip(" \n>`~")
    page = Page(framed(above, source)) if source.strip() and not only_closes else None
    return page, below
