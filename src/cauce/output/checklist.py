"""The agent's checklist: through the hook and redaction, and then as Markdown."""

from functools import partial

from cauce.core.channel import Cleared
from cauce.core.events import Checklist, ChecklistItem
from cauce.output import wording
from cauce.output.policy import OutputPolicy
from cauce.output.shown import Listed

MAX_ITEMS = 10
_MARKS = {"completed": "☑️", "in_progress": "▶️", "pending": "⬜"}


class ChecklistFilter:
    """Clears the items that will be shown. A `Gate` owns it."""

    def __init__(self, policy: OutputPolicy) -> None:
        self._policy = policy
        self._cleared: dict[str, Cleared] = {}
        """By the model's text. The whole list comes each time, and the hook sees an item once."""

    async def clear(self, checklist: Checklist) -> Listed:
        everything = checklist.items
        shown = []
        for item in _around_current(everything):
            if item.text not in self._cleared:
                self._cleared[item.text] = await self._clear_text(item.text)
            if text := self._cleared[item.text]:
                shown.append(ChecklistItem(text, item.status))
        kept = {item.text for item in everything} & self._cleared.keys()
        self._cleared = {text: self._cleared[text] for text in kept}
        done = sum(item.status == "completed" for item in everything)
        return Listed(shown, done, len(everything))

    async def _clear_text(self, text: str) -> Cleared:
        word = partial(wording.checklist_item, text, self._policy.redact_data)
        line = await self._policy.pacer.run(len(text), word)
        return await self._policy.line(line, "tool") if line else Cleared("")


def wordings(listed: Listed) -> list[Cleared]:
    """Ways to show it, longest first: with its items, with the current one, and as a count."""
    if not listed.items:
        return [Cleared("📋 The checklist is empty.")]
    heading = f"📋 **{listed.done:,} of {listed.total:,} done**"
    lines = [f"{_MARKS[item.status]} {item.text}" for item in listed.items]
    if hidden := listed.total - len(lines):
        lines.append(f"… and {hidden:,} more")
    current = lines[_current(listed.items)]
    texts = ["\n".join([heading, *lines]), f"{heading}\n{current}", heading]
    return [Cleared(text) for text in texts]


def _current(items: list[ChecklistItem]) -> int:
    """The place of the item in progress; or else of the next, or of the last."""
    for status in ("in_progress", "pending"):
        for place, item in enumerate(items):
            if item.status == status:
                return place
    return len(items) - 1


def _around_current(items: list[ChecklistItem]) -> list[ChecklistItem]:
    start = max(min(_current(items) - 2, len(items) - MAX_ITEMS), 0)
    return items[start : start + MAX_ITEMS]
