"""A turn's events in; what may be shown of them out."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from typing import Literal

from cauce.core.channel import Cleared
from cauce.core.events import Final, Notice, Receipt, Retract, SessionEvent, TextDelta
from cauce.core.hook import Kind
from cauce.core.messages import PreExecutedToolCall, PreExecutedToolResult
from cauce.output import wording
from cauce.output.fences import code_block
from cauce.output.narration import Narration
from cauce.output.pacing import size_of
from cauce.output.policy import OutputPolicy
from cauce.output.shown import Shown, Status, Words
from cauce.output.transcript import Transcript

Unit = Literal["paragraph", "narration", "reply"]
"""What the hook is given at a time."""

_DELTAS_AT_ONCE = 1000


class Gate:
    """Passes one turn's events through the hook and redaction. A `Reply` or a printer owns it.

    Its methods pause as the policy's pacer says. One call must end before the next begins.
    """

    def __init__(
        self,
        policy: OutputPolicy,
        unit: Unit,
        show_reasoning: bool = False,
        kind: Kind = "answer",
        steps: bool = False,
    ) -> None:
        """`kind` is what the hook is told that the text is."""
        self._steps = steps
        self._policy = policy
        self._pacer = policy.pacer
        self._show_reasoning = show_reasoning
        self._out: list[Shown] = []
        self._narration = Narration(policy, kind, unit == "paragraph", self._out)
        self._heard = 0
        """How much text has come in deltas. With none, the `Final` gives the answer."""
        self._hooks_whole_reply = unit == "reply" and policy.hook is not None
        if self._hooks_whole_reply:
            self._waiting: list[SessionEvent] = []
            self._raw = Gate(OutputPolicy(None, pacer=policy.pacer), "narration", show_reasoning)
            self._unhooked = Gate(replace(policy, hook=None), "narration", show_reasoning)

    async def take(self, events: Iterable[SessionEvent]) -> list[Shown]:
        if self._hooks_whole_reply:
            events = iter(events)
            while batch := list(islice(events, _DELTAS_AT_ONCE)):
                await self._pacer.before(len(batch))
                self._waiting += batch
            return []
        for kind, run in groupby(events, _delta_kind):
            if kind is None:
                for event in run:
                    await self._pacer.before(0)
                    await self._event(event)
            else:
                while batch := list(islice(run, _DELTAS_AT_ONCE)):
                    await self._pacer.before(len(batch))
                    await self._deltas([each for each in batch if isinstance(each, TextDelta)])
        return self._drain()

    async def pause(self) -> list[Shown]:
        """All that was held back, because a prompt or the end of the reply comes next."""
        if self._hooks_whole_reply:
            return await self._as_one_unit()
        await self._narration.end(more_may_follow=True)
        return self._drain()

    async def _deltas(self, deltas: list[TextDelta]) -> None:
        if self._show_reasoning:
            await self._narration.add("reasoning", "".join([each.reasoning for each in deltas]))
        await self._add_answer("".join([each.text for each in deltas]))

    async def _event(self, event: SessionEvent) -> None:
        match event:
            case Retract():
                reasoning_chars = event.reasoning_chars if self._show_reasoning else 0
                self._heard -= await self._narration.withdraw(event.chars, reasoning_chars)
            case PreExecutedToolCall():
                await self._narration.end(more_may_follow=True)
                line = await self._describe(wording.tool_line, event)
                if self._steps:
                    line += f"\n{await self._describe(wording.step, event)}"
                await self._status(line, "tool")
            case PreExecutedToolResult() if self._steps:
                await self._narration.end(more_may_follow=True)
                await self._status(await self._describe(wording.step, event), "tool")
            case Receipt():
                await self._narration.end(more_may_follow=True)
                await self._status(await self._describe(wording.receipt, event), "notice")
            case Notice():
                await self._narration.end(more_may_follow=True)
                await self._status(event.text, "notice")
            case Final():
                if not self._heard:
                    await self._add_answer(event.content)
                await self._narration.end(cut_short=event.finish_reason != "stop")
                if ending := wording.ending(event):
                    await self._ending(ending)
                if self._steps and event.usage.input:
                    await self._status(code_block(wording.spend(event.usage), "usage"), "notice")

    async def _describe(self, describe: Callable[..., str], event: SessionEvent) -> str:
        """A tool's arguments and its result are masked whole, and may be megabytes long."""
        work = partial(describe, event, self._policy.redact_data)
        return await self._pacer.run(size_of(event), work)

    async def _add_answer(self, text: str) -> None:
        self._heard += len(text)
        await self._narration.add("answer", text)

    async def _status(self, text: str, kind: Kind) -> None:
        if line := await self._policy.line(text, kind):
            self._out.append(Status(line))

    async def _ending(self, text: str) -> None:
        """An error can quote pages of a program's output. It is shortened once it is masked."""
        if line := await self._policy.line(text):
            self._out.append(Status(Cleared(wording.abridged(line))))

    async def _as_one_unit(self) -> list[Shown]:
        events, self._waiting = self._waiting, []
        transcript = Transcript(lambda text: True, self._pacer)
        for each in await self._raw.take(events) + await self._raw.pause():
            await transcript.add(each)
        raw = "".join(page.text for page in await transcript.pages(complete=True))
        shown = await self._unhooked.take(events) + await self._unhooked.pause()
        if not raw or (passed := await self._policy.consult(raw, "answer")) == raw:
            return shown
        return [Words(await self._policy.redact_paced(passed))] if passed else []

    def _drain(self) -> list[Shown]:
        shown = list(self._out)
        self._out.clear()
        return shown


def _delta_kind(event: SessionEvent) -> Kind | None:
    """None if it is no delta. Deltas of one kind that stand together are scanned together."""
    if type(event) is not TextDelta:
        return None
    return "answer" if event.text else "reasoning"
