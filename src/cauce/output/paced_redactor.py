"""Redacts a text of any length without holding the event loop."""

import copy
from functools import partial

from cauce.output.pacing import Pacer, slices
from cauce.output.redactor import Redactor
from cauce.output.scanner import Scanner


class PacedRedactor:
    """A `Redactor` that is fed in slices. It lives for one narration, and a `Passage` owns it.

    What the redactor holds back must be scanned whole, or a long secret could be missed. When
    that is much, the scan is done on a thread.
    """

    def __init__(self, scanner: Scanner, pacer: Pacer, before: str = "") -> None:
        self._redactor = Redactor(scanner, before)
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
        for piece in slices(text):
            chars = len(piece)
            if redactor.would_scan(piece):
                chars += redactor.backlog
            shown.append(await self._pacer.run(chars, partial(redactor.feed, piece)))
        return "".join(shown)

    async def finish(self, more_may_follow: bool = False, cut_short: bool = False) -> str:
        finish = partial(self._redactor.finish, more_may_follow, cut_short)
        return await self._pacer.run(self._redactor.backlog, finish)
