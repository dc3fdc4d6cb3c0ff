"""Markdown as Discord reads it. No I/O."""

import re
from functools import lru_cache

from cauce.channels.utf16 import utf16_length
from cauce.output.dialect import JOINER, Dialect, Rewriter

MAX_UNITS = 2000

# Discord shows any sign that follows a backslash as it is.
_SPECIAL = re.compile(
    r"""[\\*_~`]                      # Emphasis, which it also finds inside words, and code.
    | \|(?=\|) | (?<=\|)\|            # Spoilers.
    | <(?!\s)                         # Mentions, emoji, times and addresses.
    | (?<=\])\( | \[(?![^\[\]]*+\])   # Links.
    | :(?=\d{0,9}[a-z][\w+-]{0,40}:)  # The names of emoji, as in `std::thread::id`.""",
    re.VERBOSE,
)
_EVERYONE = re.compile(r"@(?=everyone|here)")


def _prose(text: str) -> str:
    return _EVERYONE.sub(f"@{JOINER}", _SPECIAL.sub(r"\\\g<0>", text))


_rewrite = Rewriter(Dialect(_prose, code=str, has_tables=False))


@lru_cache(maxsize=16)
def render(text: str) -> str:
    return _rewrite(text)


def fits(text: str) -> bool:
    if len(text) > MAX_UNITS or not _rewrite.is_affordable(text):
        return False
    return utf16_length(render(text)) <= MAX_UNITS
