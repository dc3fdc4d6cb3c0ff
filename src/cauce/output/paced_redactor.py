"""Redacts a text of any length without holding the event loop."""

import copy
from collections.abc import Iterator
from functools import partial

from cauce.output.pacing import SLICE_CHARS, Pacer, slices
from cauce.output.redactor import Redactor
from cauce.output.scanner import Scanner


async def slices_to_redact(text: str, scanner: Scanner | None, pacer: Pacer) -> Iterator[str]:
    """A redactor holds back one word, so no slice ends inside a pattern's match of several."""
    if len(text) <= SLICE_CHARS or scanner is None or not scanner.has_patterns:
        return slices(text)
    matches = await pacer.run(len(text), partial(scanner.pattern_matches, text))
    return slices(text, unbroken=matches)


class PacedRedactor:
    """A `Redactor` that is fed in slices. It lives for one narration, and a `Passage` owns it.

    What the redactor holds back must be scanned whole, or a long secret could be missed. When
    that is much, the scan is done on a thread.
    """

    def __init__(self, scanner: Scanner, pacer: Pacer, before: str = "") -> None:
        self._redactor = Redactor(scanner, before)
        self._scanner = scanner
        self._pacer = pacer

    @property
    def context(self) -> str:
        return self._redactor.context

    @property
    def backlog(self) -> int:
        return self._redactor.backlog

    def copy(self) -> "PacedRedactor":
        twin = copy.copy(self)
        twin._redactor = self._redactor.copy()
        return twin

    async def feed(self, text: str) -> str:
        """What may be shown now."""
        redactor, shown = self._redactor, []
        for piece in await slices_to_redact(text, self._scanner, self._pacer):
            chars = len(piece)
            if redactor.would_scan(piece):
                chars += redactor.backlog
            shown.append(await self._pacer.run(chars, partial(redactor.feed, piece)))
        return "".join(shown)

    async def finish(self, more_may_follow: bool = False, cut_short: bool = False) -> str:
        finish = partial(self._redactor.finish, more_may_follow, cut_short)
        return await self._pacer.run(self._redactor.backlog, finish)
