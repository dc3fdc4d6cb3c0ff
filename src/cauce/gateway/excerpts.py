"""A few words by which a person knows one of their messages again."""

import re
import textwrap
from collections.abc import Callable

from cauce.core.messages import Message, retell
from cauce.core.shortening import start_of
from cauce.output.fences import literal
from cauce.output.wording import inert

Redact = Callable[[str], str]

_QUOTED_BACK_CHARS = 80
# What `MessageReader` puts before a person's words: the speaker, quotations, the attachments.
_NOT_TYPED = re.compile(
    r"\[(?:From|In reply to|Forwarded|Earlier in this thread|Attached|The attached|Voice note"
    r"|Also sent|Trigger)\b.*\]|>.*"
)


def opening_words(message: Message, redact: Redact, width: int) -> str:
    """The start of what the person typed, masked, and on one line."""
    lines = [line for line in retell(message.parts[-1]).splitlines() if line.strip()]
    line = next((line for line in lines if not _NOT_TYPED.fullmatch(line.strip())), "")
    words = " ".join(inert(redact(start_of(line, 10 * width))).split())
    shortened = textwrap.shorten(words, width, placeholder="…")
    if shortened == "…":  # Its first word alone is too long, as in a script with no spaces.
        return f"{words[: width - 1]}…"
    return shortened


def quotation(message: Message, redact: Redact) -> str:
    """Markdown by which the room knows a message again."""
    words = opening_words(message, redact, _QUOTED_BACK_CHARS)
    return f"“{literal(words)}”" if words else "your message"
