"""Markdown as Discord reads it. No I/O."""

import re
from functools import lru_cache

from cauce.output.dialect import JOINER, rewrite

MAX_UNITS = 2000

# Spoilers would hide text; the rest would turn into mentions, emoji, times and small print.
_SPECIAL = re.compile(r"\\.|(\|(?=\|)|(?<=\|)\||<(?=[@#:/]|[at]:)|^-(?=# ))")
_EVERYONE = re.compile(r"@(?=everyone|here)")


@lru_cache(maxsize=16)
def render(text: str) -> str:
    return rewrite(text, _prose, str, tables=False)


def fits(text: str) -> bool:
    return len(text) <= MAX_UNITS and len(render(text).encode("utf-16-le")) <= 2 * MAX_UNITS


def _prose(text: str) -> str:
    escaped = _SPECIAL.sub(lambda found: f"\\{found[1]}" if found[1] else found[0], text)
    return _EVERYONE.sub(f"@{JOINER}", escaped)
