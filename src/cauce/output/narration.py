"""The model's text and reasoning between two tool calls, as one text for the reader."""

from functools import partial

import msgspec

from cauce.core.channel import Cleared
from cauce.core.hook import Kind
from cauce.output.fences import closing
from cauce.output.passage import Passage, PassageRecord
from cauce.output.policy import OutputPolicy
from cauce.output.shown import Shown, Unsaid, Words
from cauce.output.split import search_page


class _Section(msgspec.Struct, frozen=True, gc=False):
    """How one passage is laid out. Reasoning is a quotation."""

    kind: Kind
    lead: str
    """What parts it from the passage above."""

    def render(self, text: str, is_start: bool) -> str:
        if not text:
            return ""
        opening = self.lead
        if self.kind == "reasoning":
            opening, text = f"{opening}> ", text.replace("\n", "\n> ")
        return opening + text if is_start else text


class _Finished(msgspec.Struct, frozen=True, gc=False):
    """A passage above the one that is being written."""

    section: _Section
    record: PassageRecord


class Narration:
    """Begins a passage at each change between text and reasoning. A `Gate` owns it.

    It lasts for the turn: after `end`, it goes on with the next narration.
    """

    def __init__(
        self, policy: OutputPolicy, answer_kind: Kind, by_paragraph: bool, out: list[Shown]
    ) -> None:
        """`answer_kind` is what the hook is told that the text is. `out` gets what may be shown."""
        self._policy = policy
        self._answer_kind = answer_kind
        self._by_paragraph = by_paragraph
        self._out = out
        self._finished: list[_Finished] = []
        self._passage: Passage | None = None
        self._section = _Section("answer", "")
        self._context: dict[Kind, str] = {"answer": "", "reasoning": ""}
        """The end of the last passage of each kind, since a secret may run on into the next."""

    async def add(self, kind: Kind, text: str) -> None:
        if not text:
            return
        if self._passage is None or self._section.kind != kind:
            await self._finish(more_may_follow=True, cut_short=False)
            self._section = _Section(kind, await self._lead())
            self._passage = self._new_passage(self._context[kind])
        for piece in await self._policy.slices(text):
            is_start = not self._passage.has_shown
            self._say(self._section.render(await self._passage.add(piece), is_start))

    async def end(self, more_may_follow: bool = False, cut_short: bool = False) -> None:
        """Give out what was held back. Nothing before this can be withdrawn."""
        await self._finish(more_may_follow, cut_short)
        self._finished = []

    async def withdraw(self, chars: int, reasoning_chars: int) -> int:
        """Returns how many characters of the text were withdrawn."""
        owed: dict[Kind, int] = {"answer": chars, "reasoning": reasoning_chars}
        while passage := self._passage_to_withdraw(owed):
            await self._policy.pacer.before(0)
            kind = self._section.kind
            taken = min(owed[kind], passage.length)
            owed[kind] -= taken
            revision = await passage.withdraw(taken)
            old = self._section.render(revision.removed, revision.removes_all)
            new = self._section.render(revision.added, revision.removes_all)
            same = len(new) if old.startswith(new) else 0
            if len(old) > same:
                self._out.append(Unsaid(len(old) - same))
            self._say(new[same:])
            if not passage.length:
                self._passage = None
        return chars - owed["answer"]

    def _passage_to_withdraw(self, owed: dict[Kind, int]) -> Passage | None:
        """The last one, opened again if it was finished. None if nothing of its kind is owed."""
        if self._passage is not None:
            return self._passage if owed[self._section.kind] else None
        if not self._finished or not owed[self._finished[-1].section.kind]:
            return None
        last = self._finished.pop()
        self._section = last.section
        self._context[last.section.kind] = last.record.before
        self._passage = self._new_passage(last.record.before)
        self._passage.restore(last.record)
        return self._passage

    def _new_passage(self, before: str) -> Passage:
        kind = self._answer_kind if self._section.kind == "answer" else self._section.kind
        return Passage(self._policy, kind, before, self._by_paragraph)

    async def _finish(self, more_may_follow: bool, cut_short: bool) -> None:
        if (passage := self._passage) is None:
            return
        is_start = not passage.has_shown
        self._say(self._section.render(await passage.finish(more_may_follow, cut_short), is_start))
        self._context[self._section.kind] = passage.context
        self._finished.append(_Finished(self._section, passage.record()))
        self._passage = None

    async def _lead(self) -> str:
        """What closes any code block that the last passage left open, and a blank line."""
        if not self._finished:
            return ""
        last = self._finished[-1]
        above = last.section.render(last.record.shown, is_start=True)
        if not above and not last.section.lead:
            return ""
        return await search_page(above, partial(closing, above), self._policy.pacer) + "\n\n"

    def _say(self, text: str) -> None:
        if text:
            self._out.append(Words(Cleared(text)))
