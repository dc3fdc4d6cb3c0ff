"""A turn's events in; what may be shown of them out."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from typing import Literal

from cauce.core.channel import Cleared
from cauce.core.events import (
    CHECKLIST_TOOL,
    Checklist,
    Final,
    Notice,
    Receipt,
    Retract,
    SessionEvent,
    TextDelta,
)
from cauce.core.hook import Kind
from cauce.core.messages import PreExecutedToolCall, PreExecutedToolResult
from cauce.output import wording
from cauce.output.checklist import ChecklistFilter
from cauce.output.fences import code_block
from cauce.output.narration import Narration
from cauce.output.pacing import size_of
from cauce.output.policy import OutputPolicy
from cauce.output.shown import Break, Called, Ended, Listed, Shown, Status, Words
from cauce.output.transcript import Transcript

Unit = Literal["paragraph", "narration", "reply"]
"""What the hook is given at a time."""
Tools = Literal["lines", "calls", "steps"]
"""What is given out about tools.

| Value   | For           | Gives                                                          |
|---------|---------------|----------------------------------------------------------------|
| `lines` | a pipe        | a `Status` for each call, and nothing else                     |
| `calls` | a room        | `Called` and `Ended`, to be folded; the checklist              |
| `steps` | `shows_steps` | a `Status` for each input and output; the checklist; the cost  |
"""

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
        tools: Tools = "lines",
    ) -> None:
        """`kind` is what the hook is told that the text is."""
        self._tools = tools
        self._folder = ""
        self._running: dict[str, bool] = {}
        """For the id of each call with no result yet, whether it was given a line."""
        self._checklist = ChecklistFilter(policy)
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
            inner = partial(Gate, unit="narration", show_reasoning=show_reasoning)
            inner_tools: Tools = "lines" if tools == "lines" else "calls"
            self._raw = inner(OutputPolicy(None, pacer=policy.pacer), tools=inner_tools)
            self._unhooked = inner(replace(policy, hook=None), tools=inner_tools)

    def show_paths_from(self, folder: str) -> None:
        """From now on, tool lines show the paths within `folder` as relative to it."""
        self._folder = folder
        if self._hooks_whole_reply:
            self._raw.show_paths_from(folder)
            self._unhooked.show_paths_from(folder)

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
                await self._call(event)
            case PreExecutedToolResult() if self._tools != "lines":
                await self._result(event)
            case Checklist() if self._tools != "lines":
                await self._narration.end(more_may_follow=True)
                self._out.append(await self._checklist.clear(event))
            case Receipt():
                await self._narration.end(more_may_follow=True)
                await self._status(await self._describe(wording.receipt, event), "notice")
            case Notice():
                await self._narration.end(more_may_follow=True)
                await self._status(event.text, "notice")
            case Final():
                await self._final(event)

    async def _call(self, call: PreExecutedToolCall) -> None:
        if self._tools == "lines":
            await self._status(await self._tool_text(call), "tool")
            return
        line = Cleared("")
        if call.name != CHECKLIST_TOOL:
            line = await self._policy.line(await self._tool_text(call), "tool")
        self._running[call.id] = bool(line)
        if not line:
            self._out.append(Break())
        elif self._tools == "steps":
            self._out.append(Status(line))
        else:
            name = wording.tool_name(call, self._policy.redact_data)
            is_named = f"{line} ".startswith(f"{wording.TOOL_MARK} {name} ")
            self._out.append(Called(call.id, line, name if is_named else ""))

    async def _tool_text(self, call: PreExecutedToolCall) -> str:
        line = await self._describe(partial(wording.tool_line, folder=self._folder), call)
        if self._tools == "steps":
            line += f"\n{await self._describe(wording.step, call)}"
        return line

    async def _result(self, result: PreExecutedToolResult) -> None:
        has_line = self._running.pop(result.id, True)  # Its call may have come before a restart.
        if self._tools == "calls":
            self._out.append(Ended(result.id, wording.outcome_of(result), has_line))
        elif has_line:
            await self._narration.end(more_may_follow=True)
            await self._status(await self._describe(wording.step, result), "tool")

    async def _final(self, final: Final) -> None:
        if not self._heard:
            await self._add_answer(final.content)
        await self._narration.end(cut_short=final.finish_reason != "stop")
        unfinished, self._running = self._running, {}
        for call_id, has_line in unfinished.items():
            await self._pacer.before(0)
            if self._tools == "calls":
                self._out.append(Ended(call_id, "unfinished", has_line))
            elif has_line:
                await self._status(wording.unfinished_step(call_id), "tool")
        if ending := wording.ending(final):
            await self._ending(ending)
        if self._tools == "steps" and final.usage.input:
            await self._status(code_block(wording.spend(final.usage), "usage"), "notice")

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
        """The checklist is no part of that unit, since it is rewritten after the rest is sent."""
        events, self._waiting = self._waiting, []
        checklists = [event for event in events if isinstance(event, Checklist)]
        events = [event for event in events if not isinstance(event, Checklist)]
        raw = await self._unfolded(await self._raw.take(events) + await self._raw.pause())
        shown = await self._unhooked.take(events) + await self._unhooked.pause()
        if raw and (passed := await self._policy.consult(raw, "answer")) != raw:
            shown = _ends_of_earlier_calls(shown)
            if passed:
                shown.append(Words(await self._policy.redact_paced(passed)))
        if checklists and self._tools != "lines":
            shown.append(await self._checklist.clear(checklists[-1]))
        return shown

    async def _unfolded(self, shown: list[Shown]) -> str:
        """As one text, with a line for every call."""
        outcomes = {each.id: each.outcome for each in shown if isinstance(each, Ended)}
        transcript = Transcript(lambda text: True, self._pacer)
        for each in shown:
            if isinstance(each, Called):
                line = wording.marked(each.line, outcomes.get(each.id, "worked"))
                await transcript.add(Status(Cleared(line)))
            elif not isinstance(each, Ended | Listed):
                await transcript.add(each)
        return "".join(page.text for page in await transcript.pages(complete=True))

    def _drain(self) -> list[Shown]:
        shown = list(self._out)
        self._out.clear()
        return shown


def _ends_of_earlier_calls(shown: list[Shown]) -> list[Shown]:
    begun = {each.id for each in shown if isinstance(each, Called)}
    return [each for each in shown if isinstance(each, Ended) and each.id not in begun]


def _delta_kind(event: SessionEvent) -> Kind | None:
    """None if it is no delta. Deltas of one kind that stand together are scanned together."""
    if type(event) is not TextDelta:
        return None
    return "answer" if event.text else "reasoning"
