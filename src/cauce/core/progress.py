"""What a turn has said and done so far, so that it has a true record however it ends."""

import logging
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing

import msgspec

from cauce.core.errors import CauceError
from cauce.core.events import (
    ApprovalRequest,
    Final,
    FinishReason,
    Notice,
    Retract,
    SessionEvent,
    Steered,
    TextDelta,
    Usage,
)
from cauce.core.messages import Message, Part, PreExecutedToolCall, PreExecutedToolResult, TextPart

log = logging.getLogger(__name__)

BUG = "cauce hit a bug. Its log has the details."
NO_FINAL = "The model's session ended without finishing the turn."
_INTERRUPTED = "[This turn was interrupted. Any call above with no result may or may not have run.]"
_NEVER_ALLOWED = "Not run: the turn was interrupted before anyone allowed it."


class Step(msgspec.Struct):
    """A tool call, and what is known of it."""

    call: PreExecutedToolCall
    said_before: str = ""
    awaits_approval: bool = False
    result: PreExecutedToolResult | None = None
    taken_in: list[Message] = []
    """The messages that joined the turn after it."""


class Progress:
    """Follows the events of one turn. Whoever reads those events owns it."""

    def __init__(self, steps: Iterable[Step] = (), spent: Usage | None = None) -> None:
        self.steps = list(steps)
        self.spent = spent or Usage()
        self.repeated_failures = 0
        """How many of the latest results in a row are failures of one and the same call."""
        self._said: list[str] = []
        self._unfinished: dict[str, Step] = {}
        self._asked: dict[str, Step] = {}
        self._last_failure: object = None
        self._chars = self._reasoning_chars = 0

    @property
    def is_empty(self) -> bool:
        """Nothing has been said or called."""
        return not self.steps and not any(self._said)

    @property
    def ends_in_words(self) -> bool:
        """Something has been said since the last call."""
        return any(each.strip() for each in self._said)

    @property
    def retraction(self) -> Retract:
        """What would withdraw all the text that can still be withdrawn."""
        return Retract(self._chars, self._reasoning_chars)

    def note(self, event: SessionEvent) -> Step | None:
        """Returns the step that the event began or changed, if any."""
        match event:
            case TextDelta():
                self._said.append(event.text)
                self._chars += len(event.text)
                self._reasoning_chars += len(event.reasoning)
            case Retract():
                said = "".join(self._said)
                self._said = [said[: len(said) - event.chars]]
                self._chars -= event.chars
                self._reasoning_chars -= event.reasoning_chars
            case Notice():
                self._chars = self._reasoning_chars = 0
            case Usage():
                self.spent += event
            case PreExecutedToolCall():
                return self._begin(event)
            case ApprovalRequest() if step := self._unfinished.get(event.call):
                step.awaits_approval = True
                self._asked[event.id] = step
                return step
            case PreExecutedToolResult() if step := self._unfinished.pop(event.id, None):
                self._finish(step, event)
                return step
            case Steered() if self.steps:
                self.steps[-1].taken_in.append(event.message)
                return self.steps[-1]
        return None

    def allow(self, request_id: str) -> Step | None:
        """Returns the step that may now run, if the request was about one."""
        step = self._asked.pop(request_id, None)
        if step:
            step.awaits_approval = False
        return step

    def ended(self, reason: FinishReason) -> Final:
        """The end of a turn that the model has brought to a close."""
        earlier, parts = self._record()
        last = [Message("assistant", parts)] if parts else []
        return Final("".join(self._said), reason, self.spent, messages=[*earlier, *last])

    def cut_short(
        self, error: str | None, reason: FinishReason = "error", shown: str = ""
    ) -> Final:
        """The end of a turn whose session gave none. `shown` is what the room was left with."""
        earlier, parts = self._record()
        if shown:
            parts.append(TextPart(f"[The user saw this much of the turn:]\n\n{shown}"))
        if not (earlier or parts):
            return Final("", reason, self.spent, error)
        record = Message("assistant", [*parts, TextPart(_INTERRUPTED)])
        return Final("".join(self._said), reason, self.spent, error, messages=[*earlier, record])

    def _record(self) -> tuple[list[Message], list[Part]]:
        """The messages up to the last one that joined the turn, and the parts since."""
        earlier: list[Message] = []
        parts: list[Part] = []
        for step in self.steps:
            if step.said_before:
                parts.append(TextPart(step.said_before))
            parts.append(step.call)
            if step.result:
                parts.append(step.result)
            elif step.awaits_approval:
                parts.append(PreExecutedToolResult(step.call.id, _NEVER_ALLOWED, True))
            if step.taken_in:
                earlier += [Message("assistant", parts), *step.taken_in]
                parts = []
        if said := "".join(self._said):
            parts.append(TextPart(said))
        return earlier, parts

    def _begin(self, call: PreExecutedToolCall) -> Step:
        step = Step(call, "".join(self._said))
        self._said = []
        self._chars = self._reasoning_chars = 0
        self.steps.append(step)
        self._unfinished[call.id] = step
        return step

    def _finish(self, step: Step, result: PreExecutedToolResult) -> None:
        step.result, step.awaits_approval = result, False
        failure = (step.call.name, step.call.arguments) if result.is_error else None
        if failure is None:
            self.repeated_failures = 0
        elif failure == self._last_failure:
            self.repeated_failures += 1
        else:
            self.repeated_failures = 1
        self._last_failure = failure


async def ensure_final(
    events: AsyncGenerator[SessionEvent, None], progress: Progress
) -> AsyncGenerator[SessionEvent, None]:
    """A session's events, ending in exactly one `Final` whatever goes wrong with it.

    The caller notes each event in `progress`, from which a missing `Final` is made.
    """
    final = None
    try:
        async with aclosing(events):
            async for event in events:
                if type(event) is Final:
                    final = event
                    break
                yield event
    except CauceError as error:
        final = final or msgspec.structs.replace(progress.cut_short(str(error)), fault="down")
    except Exception:
        log.exception("the turn failed")
        final = final or progress.cut_short(BUG)
    yield final or progress.cut_short(NO_FINAL)
