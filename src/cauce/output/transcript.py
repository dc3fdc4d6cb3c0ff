"""A reply as the reader should see it now: narration and status lines, cut into messages.

Only the last message is ever measured again, so the cost of an update does not grow with the
length of the reply.
"""

from dataclasses import dataclass
from typing import Literal

import msgspec

from cauce.core.channel import Choice, Cleared
from cauce.output.fences import Paragraphs, closing, open_fence
from cauce.output.shown import Shown, Status, Unsaid, Words
from cauce.output.split import Fits, cut, framed, seam

_UNMEASURED_CHARS = 500
_OUTCOME_CHARS = 200


class Page(msgspec.Struct, frozen=True, omit_defaults=True):
    """The text of one message. The outbox stores it, so its fields are part of that format."""

    text: Cleared
    complete: bool = True
    closer: int = 0
    """How much of the text only closes a code block that is still being written."""
    choices: tuple[Choice, ...] = ()
    through: int = 0
    """For a prompt: the last event of the turn that the pages above it show."""

    @property
    def unclosed(self) -> Cleared:
        return Cleared(self.text[: len(self.text) - self.closer])

    def noted(self, note: Cleared, fits: Fits) -> "Page":
        """Complete and without choices, with a line below it if there is room."""
        text = Cleared(f"{self.text}\n\n{note}") if note else self.text
        return Page(text if fits(text) else self.text, through=self.through)


def prompt_pages(
    text: Cleared, choices: tuple[Choice, ...], through: int, fits: Fits
) -> list[Page]:
    """With room left for the outcome."""
    transcript = Transcript(lambda page: fits(Cleared(f"{page}\n\n{'x' * _OUTCOME_CHARS}")))
    transcript.add(Words(text))
    *earlier, last = transcript.pages(complete=True)
    return [*earlier, Page(last.text, choices=choices, through=through)]


@dataclass(frozen=True)
class _Full:
    opener: str
    source: str
    visible: bool


class Transcript:
    def __init__(self, fits: Fits, unit: Literal["paragraph", "narration"] | None = None) -> None:
        """With a `unit`, each is a message of its own, given only once it is complete."""
        self._fits = fits
        self._unit = unit
        self._full: list[_Full] = []
        self._pages: list[Page] = []
        self._opener = ""
        self._tail: list[str] = []
        self._last: type[Shown] | None = None
        self._measured = 0

    def add(self, shown: Shown) -> None:
        if isinstance(shown, Unsaid):
            self._withdraw(shown.chars)
            return
        if self._unit and self._last is not type(shown):
            self._lay_out(complete=True)
        elif self._last is Status:
            self._tail.append("\n" if isinstance(shown, Status) else "\n\n")
        elif self._last is Words and isinstance(shown, Status):
            above = self._opener + "".join(self._tail)
            gap = "\n\n"[len(above[-2:]) - len(above[-2:].rstrip("\n")) :]
            self._tail.append(f"{closer}\n\n" if (closer := closing(above)) else gap)
        self._tail.append(shown.text)
        self._last = type(shown)

    def pages(self, complete: bool) -> list[Page]:
        """Every message of the reply. `complete` says that nothing more will be added."""
        self._lay_out(complete or (self._unit is not None and self._last is Status))
        if self._unit or not self._tail[0].strip():
            return list(self._pages)
        text = framed(self._opener, self._tail[0])
        closer = len(closing((self._opener + self._tail[0]).rstrip()))
        return [*self._pages, Page(text, False, closer)]

    def roll(self) -> None:
        """End the open message, at a good place. The reply goes on in another."""
        self._lay_out(complete=False)
        text = self._tail[0]
        end = seam(self._opener, text, " ") if text else 0
        if self._fits(framed(self._opener, text[:end])):
            self._set_aside(text[:end])
            self._tail = [text[end:]]

    def _lay_out(self, complete: bool) -> None:
        text = "".join(self._tail)
        if self._unit == "paragraph" and self._last is Words and "\n" in text:
            paragraphs = Paragraphs(self._opener)
            for paragraph in paragraphs.feed(text):
                self._set_aside(self._overflow(paragraph))
            text = paragraphs.flush()
        if complete or not self._unit or abs(len(text) - self._measured) > _UNMEASURED_CHARS:
            text = self._overflow(text)
            self._measured = len(text)
        if complete:
            self._set_aside(text)
            self._opener = text = ""
        self._tail = [text]

    def _overflow(self, text: str) -> str:
        """Sets full messages aside, and returns the rest."""
        start = 0
        while (end := cut(text, start, self._opener, self._fits)) < len(text):
            self._set_aside(text[start:end])
            start = end
        return text[start:]

    def _set_aside(self, source: str) -> None:
        if not source:
            return
        fence = open_fence(self._opener + source)
        only_closes = self._opener and not fence and not source.strip(" \n>`~")
        self._full.append(
            full := _Full(self._opener, source, bool(source.strip() and not only_closes))
        )
        if full.visible:
            self._pages.append(Page(framed(self._opener, source)))
        self._opener = fence.opener if fence else ""

    def _withdraw(self, chars: int) -> None:
        pieces = ["".join(self._tail)]
        held = len(pieces[0])
        while held < chars and self._full:
            full = self._full.pop()
            if full.visible:
                self._pages.pop()
            self._opener = full.opener
            pieces.append(full.source)
            held += len(full.source)
        self._tail = ["".join(reversed(pieces))[: max(held - chars, 0)]]
