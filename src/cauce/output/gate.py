"""A turn's events in; what may be shown of them out."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal

from cauce.core.channel import Cleared
from cauce.core.events import Final, Notice, Retract, SessionEvent, TextDelta
from cauce.core.hook import Kind
from cauce.core.messages import PreExecutedToolCall, PreExecutedToolResult
from cauce.output import wording
from cauce.output.fences import closing, code_block
from cauce.output.passage import Passage
from cauce.output.policy import OutputPolicy
from cauce.output.shown import Shown, Status, Unsaid, Words
from cauce.output.transcript import Transcript

Unit = Literal["paragraph", "narration", "reply"]
"""What the hook is given at a time."""


@dataclass
class _Stretch:
    """Text or reasoning, up to a change from one to the other."""

    passage: Passage
    kind: Kind
    lead: str
    shown: list[str] = field(default_factory=list)
    finished: bool = False

    def render(self, text: str) -> str:
        quoted = self.kind == "reasoning"
        if text and not self.shown:
            self.shown.append(self.lead + "> " * quoted)
            return self.shown[0] + self.render(text)
        self.shown += [text := text.replace("\n", "\n> ") if quoted else text] if text else []
        return text


class Gate:
    def __init__(
        self,
        policy: OutputPolicy,
        unit: Unit,
        show_reasoning: bool = False,
        kind: Kind = "answer",
        steps: bool = False,
    ) -> None:
        """`kind` is what the hook is told that the text is."""
        self._kind = kind
        self._steps = steps
        self._policy = policy
        self._unit = unit
        self._show_reasoning = show_reasoning
        self._stretches: list[_Stretch] = []
        self._context: dict[Kind, str] = {"answer": "", "reasoning": ""}
        self._waiting: list[SessionEvent] = []
        self._out: list[Shown] = []
        self._heard = 0
        self._whole = unit == "reply" and policy.hook is not None
        if self._whole:
            self._raw = Gate(OutputPolicy(None), "narration", show_reasoning)
            self._unhooked = Gate(replace(policy, hook=None), "narration", show_reasoning)

    async def take(self, events: Iterable[SessionEvent]) -> list[Shown]:
        if self._whole:
            self._waiting += events
            return []
        for kind, run in groupby(events, _kind_of):
            if kind is None:
                for event in run:
                    await self._event(event)
            else:
                await self._deltas([each for each in run if isinstance(each, TextDelta)])
        return self._drain()

    async def pause(self) -> list[Shown]:
        """All that was held back, because a prompt or the end of the reply comes next."""
        if self._whole:
            return await self._as_one_unit()
        await self._end_narration(more_may_follow=True)
        return self._drain()

    async def _deltas(self, deltas: list[TextDelta]) -> None:
        if self._show_reasoning:
            await self._add("reasoning", "".join([each.reasoning for each in deltas]))
        await self._add("answer", "".join([each.text for each in deltas]))

    async def _event(self, event: SessionEvent) -> None:
        match event:
            case Retract():
                await self._withdraw(event)
            case PreExecutedToolCall():
                await self._end_narration(more_may_follow=True)
                line = wording.tool_line(event, self._policy.redact_data)
                detail = f"\n{wording.step(event, self._policy.redact_data)}" if self._steps else ""
                await self._status(line + detail, "tool")
            case PreExecutedToolResult() if self._steps:
                await self._end_narration(more_may_follow=True)
                await self._status(wording.step(event, self._policy.redact_data), "tool")
            case Notice():
                await self._end_narration(more_may_follow=True)
                await self._status(event.text, "notice")
            case Final():
                if not self._heard:
                    await self._add("answer", event.content)
                await self._end_narration(cut_short=event.finish_reason != "stop")
                if ending := wording.ending(event):
                    await self._ending(ending)
                if self._steps and event.usage.input:
                    await self._status(code_block(wording.spend(event.usage), "usage"), "notice")

    async def _add(self, kind: Kind, text: str) -> None:
        if not text:
            return
        self._heard += len(text) * (kind == "answer")
        last = self._stretches[-1] if self._stretches else None
        if last is None or last.finished or last.kind != kind:
            await self._finish(more_may_follow=True)
            earlier = [each.passage for each in self._stretches if each.kind == kind]
            before = earlier[-1].context if earlier else self._context[kind]
            above = "".join(last.shown) if last else ""
            lead = closing(above) + "\n\n" if any(each.shown for each in self._stretches) else ""
            told = self._kind if kind == "answer" else kind
            last = _Stretch(
                Passage(self._policy, told, before, self._unit == "paragraph"), kind, lead
            )
            self._stretches.append(last)
        self._say(last.render(await last.passage.add(text)))

    async def _finish(self, more_may_follow: bool = False, cut_short: bool = False) -> None:
        if self._stretches and not (last := self._stretches[-1]).finished:
            last.finished = True
            self._say(last.render(await last.passage.finish(more_may_follow, cut_short)))

    async def _end_narration(self, more_may_follow: bool = False, cut_short: bool = False) -> None:
        await self._finish(more_may_follow, cut_short)
        self._context |= {each.kind: each.passage.context for each in self._stretches}
        self._stretches = []

    async def _withdraw(self, retract: Retract) -> None:
        owed = {
            "answer": retract.chars,
            "reasoning": retract.reasoning_chars * self._show_reasoning,
        }
        while self._stretches and owed[(last := self._stretches[-1]).kind]:
            kind, old = last.kind, "".join(last.shown)
            chars = min(owed[kind], last.passage.length)
            owed[kind] -= chars
            self._heard -= chars * (kind == "answer")
            last.shown, last.finished = [], False
            new = last.render(await last.passage.withdraw(chars))
            if not last.passage.length:
                self._stretches.pop()
            same = len(new) if old.startswith(new) else 0
            self._out += [Unsaid(len(old) - same)] * (len(old) > same)
            self._say(new[same:])

    async def _status(self, text: str, kind: Kind) -> None:
        if line := await self._policy.line(text, kind):
            self._out.append(Status(line))

    async def _ending(self, text: str) -> None:
        """An error can quote pages of a program's output. It is shortened once it is masked."""
        if line := await self._policy.line(text):
            self._out.append(Status(Cleared(wording.abridged(line))))

    async def _as_one_unit(self) -> list[Shown]:
        events, self._waiting = self._waiting, []
        transcript = Transcript(lambda text: True)
        for each in await self._raw.take(events) + await self._raw.pause():
            transcript.add(each)
        raw = "".join(page.text for page in transcript.pages(complete=True))
        shown = await self._unhooked.take(events) + await self._unhooked.pause()
        if not raw or (passed := await self._policy.consult(raw, "answer")) == raw:
            return shown
        return [Words(self._policy.redact(passed))] if passed else []

    def _say(self, text: str) -> None:
        self._out += [Words(Cleared(text))] if text else []

    def _drain(self) -> list[Shown]:
        shown, self._out = self._out, []
        return shown


def _kind_of(event: SessionEvent) -> bool | None:
    """Deltas of one kind that stand together are scanned together."""
    return bool(event.text) if type(event) is TextDelta else None
