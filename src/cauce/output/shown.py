"""What the output policy lets through, on its way to a transcript."""

import msgspec

from cauce.core.channel import Cleared


class Words(msgspec.Struct, frozen=True, gc=False):
    """More narration."""

    text: Cleared


class Unsaid(msgspec.Struct, frozen=True, gc=False):
    """The last `chars` characters of `Words` are withdrawn."""

    chars: int


class Status(msgspec.Struct, frozen=True, gc=False):
    """A line of its own: a tool ran, or cauce has something to say."""

    text: Cleared


Shown = Words | Unsaid | Status
