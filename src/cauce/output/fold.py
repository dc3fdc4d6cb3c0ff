"""A run of tool calls with no narration between them, as a line or two.

It keeps counts and a few lines, so a call costs the same however many came before it.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import count, islice

from cauce.core.channel import Cleared
from cauce.output.shown import Called, Outcome
from cauce.output.wording import OUTCOME_MARKS, TOOL_MARK, marked

_UNFOLDED_CALLS = 2
_NAMED_TOOLS = 3
_COUNTED_TOOLS = 50


@dataclass
class _Step:
    """A call, and its place among the others."""

    number: int
    call: Called
    outcome: Outcome | None = None

    @property
    def line(self) -> str:
        return marked(self.call.line, self.outcome or "worked")


class Fold:
    """The calls that are not yet written for good. A `Layout` owns it.

    A call stays here until it has an outcome, so no line is written that may turn out untrue.
    """

    def __init__(self) -> None:
        self._numbers = count()
        self._running: dict[str, _Step] = {}
        # What is kept of the calls that have ended.
        self._latest: list[_Step] = []
        self._outcomes: Counter[Outcome] = Counter()
        self._last_with: dict[Outcome, _Step] = {}
        self._tools: Counter[str] = Counter()

    @property
    def has_ended_calls(self) -> bool:
        return bool(self._latest)

    def begin(self, call: Called) -> None:
        self.end(call.id, "unfinished")  # A model may use an id again.
        self._running[call.id] = _Step(next(self._numbers), call)

    def end(self, call_id: str, outcome: Outcome) -> bool:
        """False if no such call is running."""
        if (step := self._running.pop(call_id, None)) is None:
            return False
        step.outcome = outcome
        self._outcomes[outcome] += 1
        self._last_with[outcome] = step
        self._latest = [*self._latest, step][-_UNFOLDED_CALLS:]
        if step.call.tool in self._tools or len(self._tools) < _COUNTED_TOOLS:
            self._tools[step.call.tool] += 1
        return True

    def remove(self, call_id: str) -> Called | None:
        """Take out a call that is running."""
        step = self._running.pop(call_id, None)
        return step.call if step else None

    def text(self) -> Cleared:
        """The run as it stands. Empty if it has no calls."""
        newest = list(islice(reversed(self._running.values()), _COUNTED_TOOLS))
        return self._text(newest, len(self._running))

    def close(self) -> Cleared:
        """The text of the calls that have ended. Those that still run begin the next run."""
        text = self._text([], 0)
        for kept in (self._latest, self._outcomes, self._last_with, self._tools):
            kept.clear()
        return text

    def _text(self, newest_running: list[_Step], running: int) -> Cleared:
        total = self._outcomes.total() + running
        if total <= _UNFOLDED_CALLS:
            steps = sorted(self._latest + newest_running, key=lambda step: step.number)
            return Cleared("\n".join(step.line for step in steps))
        latest = newest_running[0] if newest_running else self._latest[-1]
        tools = self._tools + Counter(step.call.tool for step in newest_running)
        summary = " · ".join([_count_of(total, tools), *self._troubles(latest)])
        return Cleared(f"{summary}\n{latest.line}")

    def _troubles(self, latest: _Step) -> list[str]:
        """For each way to go wrong: how many did, and the last, unless the next line shows it."""
        troubles = []
        for outcome, (mark, words) in OUTCOME_MARKS.items():
            if not (number := self._outcomes[outcome]):
                continue
            trouble, last = f"{mark} {number:,} {words}", self._last_with[outcome]
            if last is not latest:
                joint = ":" if number == 1 else ", last"
                trouble += f"{joint} {last.call.line.removeprefix(f'{TOOL_MARK} ')}"
            troubles.append(trouble)
        return troubles


def _count_of(total: int, tools: Counter[str]) -> str:
    del tools[""]
    commonest = tools.most_common(_NAMED_TOOLS)
    if not commonest:
        return f"{TOOL_MARK} {total:,} steps"
    parts = [f"{number:,} {tool}" for tool, number in commonest]
    if others := total - sum(number for _, number in commonest):
        parts.append(f"{others:,} more")
    return f"{TOOL_MARK} {total:,} steps ({', '.join(parts)})"
