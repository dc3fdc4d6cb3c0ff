"""What a scripted model does in one response. A plain string is text."""

import asyncio
import itertools
from dataclasses import dataclass, field

_ids = itertools.count(1)


@dataclass
class Think:
    text: str


@dataclass
class Call:
    name: str
    arguments: dict | str
    id: str = field(default_factory=lambda: f"call_{next(_ids)}")
    is_free_form: bool = False
    """Its input is a text, as that of a custom tool of the Responses API."""
    namespace: str = ""
    """The group that its tool is in, in the same API."""


@dataclass
class Hold:
    """The stream waits here until `go` is set."""

    reached: asyncio.Event = field(default_factory=asyncio.Event)
    go: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass
class Sleep:
    seconds: float


@dataclass
class Cut:
    """The body ends here, in good order, with no terminal event."""


@dataclass
class Fail:
    """An HTTP failure if it comes first; otherwise an error inside the stream."""

    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)


@dataclass
class RanOut:
    """The response ends at the token limit."""


@dataclass
class StayOpen:
    """The server keeps the connection open after the terminal event."""


def pieces(text, size=4):
    return [text[at : at + size] for at in range(0, len(text), size)]
