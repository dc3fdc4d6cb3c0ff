"""What the output policy lets through, on its way to a transcript."""

from dataclasses import dataclass

from cauce.core.channel import Cleared


@dataclass(frozen=True)
class Words:
    """More narration."""

    text: Cleared


@dataclass(frozen=True)
class Unsaid:
    """The last `chars` characters of `Words` are withdrawn."""

    chars: int


@dataclass(frozen=True)
class Status:
    """A line of its own: a tool ran, or cauce has something to say."""

    text: Cleared


Shown = Words | Unsaid | Status
