"""All the pages of a reply: those that are complete, and the draft below them.

What can still change stands at the foot of the draft: the run of tool calls, and the checklist.
Three rules keep a room quiet and true.

1. A call's line is written for good only once its outcome is known.
2. A prompt stands for the line of its call. If the call then goes wrong, the prompt says so.
3. There is one checklist. Once its page is complete, it is rewritten there.
"""

from dataclasses import dataclass
from typing import Literal

from cauce.core.channel import Cleared
from cauce.output import checklist, wording
from cauce.output.fold import Fold
from cauce.output.policy import OutputPolicy
from cauce.output.prompts import ALLOWED_MARK
from cauce.output.shown import Break, Called, Ended, Listed, Shown, Status, Unsaid, Words
from cauce.output.split import Fits
from cauce.output.transcript import Page, Transcript

_UNKNOWN_CALL = Cleared(f"{wording.TOOL_MARK} An earlier step")


@dataclass
class _Asked:
    """A call for which a prompt stands."""

    place: int
    call: Called | None
    allowed: bool = False


class Layout:
    """Turns what the gate lets through into pages. A `Reply` owns it.

    Its methods pause as they work. But for `close_prompt`, one must end before the next begins.
    """

    def __init__(
        self,
        fits: Fits,
        policy: OutputPolicy,
        unit: Literal["paragraph", "narration"] | None,
        rewrites: bool,
    ) -> None:
        """`unit` is as for a `Transcript`. `rewrites` says that a complete page can be changed."""
        self.complete: list[Page] = []
        """The pages above the draft."""
        self._fits = fits
        self._policy = policy
        self._unit = unit
        self._rewrites = rewrites
        self._asked: dict[str, _Asked] = {}
        self._open_prompt: int | None = None
        self._checklist: list[Cleared] = []
        """Its wordings, while it is on no complete page."""
        self._checklist_place: int | None = None
        self.drop_draft()

    def drop_draft(self) -> None:
        self._transcript = Transcript(self._fits, self._policy.pacer, self._unit)
        self._fold = Fold()
        self._shows_fold = False
        self._is_narrating = False
        self._blank: list[str] = []
        """Space that opens a narration. Alone, it parts no run of calls."""

    def go_on_below(self, pages: list[Page]) -> None:
        """These are an earlier process's. A checklist among them stays the reply's only one."""
        self.complete = pages
        places = (place for place, page in enumerate(pages) if page.checklist)
        self._checklist_place = next(places, None)

    async def add(self, shown: Shown) -> None:
        await self._policy.pacer.before(0)
        match shown:
            case Words() | Unsaid():
                await self._narrate(shown)
            case Status():
                await self._write_fold()
                await self._transcript.add(shown)
                self._is_narrating, self._blank = False, []
            case Break():
                await self._end_narration()
            case Called():
                await self._end_narration()
                if asked := self._asked.get(shown.id):
                    asked.call = shown
                else:
                    self._fold.begin(shown)
            case Ended():
                await self._end_call(shown)
            case Listed():
                await self._end_narration()
                await self._update_checklist(shown)

    def add_prompt(self, pages: list[Page], call_id: str) -> None:
        """Call `settle` first. `call_id` is empty if the prompt is about no call."""
        self.complete += pages
        self._open_prompt = place = len(self.complete) - 1
        if call_id:
            earlier = self._asked.get(call_id)
            call = earlier.call if earlier else self._fold.remove(call_id)
            self._asked[call_id] = _Asked(place, call)

    async def close_prompt(self, place: int, outcome: str) -> None:
        note = await self._policy.line(outcome)
        self.complete[place] = self.complete[place].noted(note, self._fits)
        self._open_prompt = None
        for asked in self._asked.values():
            if asked.place == place:
                asked.allowed = outcome.startswith(ALLOWED_MARK)

    async def settle(self, is_last: bool = False) -> None:
        """The draft becomes complete. What comes later goes in a new message."""
        pages = await self._end_draft()
        if self._checklist and (self._rewrites or is_last):
            self._add_checklist_to(pages)
        self.complete += pages

    async def roll(self) -> None:
        """End the open message. The draft goes on in another."""
        if self._fold.has_ended_calls and not self._is_narrating:
            pages = await self._end_draft()
            self.complete += pages
        else:
            await self._transcript.roll()

    async def pages(self, patient: bool) -> list[Page]:
        """Every page, the draft included.

        While `patient`, a call that may yet ask for approval begins no message.
        """
        pages = await self._transcript.pages(complete=False)
        has_message = bool(_draft_of(pages) or self._checklist or self._shows_fold)
        if self._open_prompt is not None and not _draft_of(pages):
            return self.complete + pages
        fold = ""
        if self._unit and self._is_narrating:
            self._shows_fold = False  # The next paragraph needs its place.
        elif has_message or self._fold.has_ended_calls or not (patient or self._asked):
            fold = self._fold.text()
            self._shows_fold = bool(fold)
        if fold or self._checklist:
            pages = await self._with_foot(pages, fold)
        return self.complete + pages

    async def _end_draft(self) -> list[Page]:
        """Its pages, without the checklist."""
        await self._write_fold()
        pages = await self._transcript.pages(complete=True)
        self._transcript = Transcript(self._fits, self._policy.pacer, self._unit)
        self._is_narrating, self._blank = False, []
        return pages

    async def _narrate(self, shown: Words | Unsaid) -> None:
        if self._is_narrating:
            await self._transcript.add(shown)
        elif isinstance(shown, Unsaid):
            self._blank = ["".join(self._blank)[: -shown.chars]]
        elif shown.text.isspace():
            self._blank.append(shown.text)
        else:
            await self._write_fold()
            await self._transcript.add(Words(Cleared("".join([*self._blank, shown.text]))))
            self._is_narrating, self._blank = True, []

    async def _end_narration(self) -> None:
        if self._is_narrating:
            await self._transcript.add(Break())
        self._is_narrating, self._blank = False, []

    async def _write_fold(self) -> None:
        self._shows_fold = False
        if text := self._fold.close():
            await self._transcript.add(Status(text))
            if self._unit:
                await self._transcript.add(Break())

    async def _end_call(self, ended: Ended) -> None:
        asked = self._asked.pop(ended.id, None)
        if self._fold.end(ended.id, ended.outcome) or ended.outcome == "worked":
            return
        if asked and (not asked.allowed or await self._note_on_prompt(asked.place, ended)):
            return
        if ended.has_line:
            call = asked.call if asked else None
            self._fold.begin(call or Called(ended.id, _UNKNOWN_CALL))
            self._fold.end(ended.id, ended.outcome)

    async def _note_on_prompt(self, place: int, ended: Ended) -> bool:
        """False if the prompt cannot take the note."""
        if not self._rewrites:
            return False
        note = await self._policy.line(wording.AFTER_APPROVAL[ended.outcome], "tool")
        before = self.complete[place]
        self.complete[place] = before.noted(note, self._fits)
        return not note or self.complete[place].text != before.text

    async def _update_checklist(self, listed: Listed) -> None:
        wordings = checklist.wordings(listed)
        await self._policy.pacer.before(len(wordings[0]))
        if (place := self._checklist_place) is not None:
            page = self.complete[place]
            self.complete[place] = self._with_checklist(page, wordings) or page
        elif listed.items or self._checklist:
            self._checklist = wordings
            if self._unit:  # There is no draft of text for it to stand under.
                await self.settle()

    def _add_checklist_to(self, pages: list[Page]) -> None:
        """Below the last of these new pages if it fits there whole, or else on its own."""
        if pages and not self._unit:
            shared = self._with_checklist(pages[-1], self._checklist[:1])
        else:
            shared = None
        if shared:
            pages[-1] = shared
        elif alone := self._with_checklist(Page(Cleared("")), self._checklist):
            pages.append(alone)
        else:
            return
        self._checklist, self._checklist_place = [], len(self.complete) + len(pages) - 1

    def _with_checklist(self, page: Page, wordings: list[Cleared]) -> Page | None:
        """With the longest wording that fits, in place of any that it has."""
        above = page.text[: len(page.text) - page.checklist].rstrip("\n")
        for each in wordings:
            if self._fits(text := _joined(above, each)):
                return Page(text, checklist=len(each))
        return None

    async def _with_foot(self, pages: list[Page], fold: str) -> list[Page]:
        feet = [_joined(fold, each) for each in self._checklist] or [Cleared(fold)]
        await self._policy.pacer.before(len(feet[0]))
        # A foot of over half a message would leave the narration too little room.
        foot = next((each for each in feet[:-1] if self._fits(_joined(each, each))), feet[-1])
        if not self._fits(foot):
            return pages
        if not await self._has_room(pages, foot):
            await self._transcript.roll()
            pages = await self._transcript.pages(complete=False)
            if not await self._has_room(pages, foot):
                return pages
        if draft := _draft_of(pages):
            return [*pages[:-1], Page(_joined(draft.text, foot), complete=False)]
        return [*pages, Page(foot, complete=False)]

    async def _has_room(self, pages: list[Page], foot: str) -> bool:
        if (draft := _draft_of(pages)) is None:
            return True
        await self._policy.pacer.before(len(draft.text))
        return self._fits(_joined(draft.text, foot))


def _draft_of(pages: list[Page]) -> Page | None:
    return pages[-1] if pages and not pages[-1].complete else None


def _joined(*paragraphs: str) -> Cleared:
    return Cleared("\n\n".join(each for each in paragraphs if each))
