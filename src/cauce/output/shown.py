"""What the output policy lets through, on its way to a layout or a printer."""

from typing import Literal

import msgspec

from cauce.core.channel import Cleared
from cauce.core.events import ChecklistItem

Outcome = Literal["worked", "failed", "denied", "unfinished"]
"""What came of a tool call. It is `unfinished` if the turn ended before its result."""


class Words(msgspec.Struct, frozen=True, gc=False):
    """More narration."""

    text: Cleared


class Unsaid(msgspec.Struct, frozen=True, gc=False):
    """The last `chars` characters of `Words` are withdrawn."""

    chars: int


class Status(msgspec.Struct, frozen=True, gc=False):
    """A line of its own: a tool ran, or cauce has something to say."""

    text: Cleared


class Break(msgspec.Struct, frozen=True, gc=False):
    """The narration ends at something that has no line. Later words begin a paragraph."""


class Called(msgspec.Struct, frozen=True, gc=False):
    """A tool call has begun."""

    id: str
    line: Cleared
    tool: str = ""
    """Its name, as Markdown. Empty if the hook rewrote the line, and may have hidden it."""


class Ended(msgspec.Struct, frozen=True, gc=False):
    """What came of the call with that id."""

    id: str
    outcome: Outcome
    has_line: bool = True
    """False if the call was not shown, so that only its prompt may tell of this."""


class Listed(msgspec.Struct, frozen=True):
    """The agent's checklist, in place of any earlier one."""

    items: list[ChecklistItem]
    """Those that are shown. Each text is cleared Markdown."""
    done: int = 0
    total: int = 0


Text = Words | Unsaid | Status | Break
"""What a transcript takes."""

Shown = Text | Called | Ended | Listed
