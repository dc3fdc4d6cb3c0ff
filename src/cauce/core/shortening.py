"""Shortening a text that the redactor has yet to see. It would not know half of a secret."""

import re

MAX_ERROR_CHARS = 64 * 1024
"""Of an error from outside. The output policy masks it, and only then shortens it further."""

_LONGEST_WORD = 1000
_SPACE = re.compile(r"\s")
_UP_TO_LAST_SPACE = re.compile(r"(?s).*\s")
_UP_TO_LAST_SEPARATOR = re.compile(r"""(?s).*["',;]""")


def start_of(text: str, limit: int) -> str:
    """About `limit` characters, ending between two words."""
    if len(text) <= limit:
        return text
    earliest = max(limit - _LONGEST_WORD, 0)
    if before := _UP_TO_LAST_SPACE.match(text, earliest, limit + 1):
        return text[: before.end() - 1]
    if after := _SPACE.search(text, limit, limit + _LONGEST_WORD):
        return text[: after.start()]
    if len(text) <= limit + _LONGEST_WORD:
        return text
    separator = _UP_TO_LAST_SEPARATOR.match(text, earliest, limit)
    return text[: separator.end() if separator else limit]


def without_cut_line(text: str) -> str:
    """For a text whose start was cut off. A value goes with the name that stood before it."""
    for separator in (r"\n", r"""[\s"',;]"""):
        if found := re.search(separator, text[: len(text) // 2]):
            return text[found.end() :]
    return text


def error_text(output: bytes) -> str:
    """The end of what a failed program printed."""
    text = output[-MAX_ERROR_CHARS:].decode(errors="replace")
    return (without_cut_line(text) if len(output) >= MAX_ERROR_CHARS else text).strip()
