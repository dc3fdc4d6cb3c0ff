"""What the user's `on_message_sending` is told about a text."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["answer", "reasoning", "tool", "notice", "approval", "file"]


@dataclass(frozen=True)
class SendContext:
    """What the `on_message_sending` hook is told of the text that it is given."""

    kind: Kind = "answer"
    channel: str = ""
    agent: str = ""
    room: str = ""
    thread: str = ""
