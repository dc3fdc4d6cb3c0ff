"""Lengths of time as people write them: `90s`, `1h30m`, `2 hours`."""

import re

_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}
_SECONDS |= {"w": 7 * 86400, "week": 7 * 86400}
_SPAN = re.compile(rf"(\d{{1,12}}(?:\.\d{{1,6}})?) ?({'|'.join(_SECONDS)})s?(?![^\W\d]) ?", re.I)
_LARGEST_FIRST = {"d": 86400, "h": 3600, "min": 60, "s": 1}


def split_duration(text: str) -> tuple[float | None, str]:
    """The seconds that the text begins with, if any, and what follows them."""
    seconds, end = 0.0, 0
    while found := _SPAN.match(text, end):
        seconds += float(found[1]) * _SECONDS[found[2].casefold()]
        end = found.end()
    return (seconds, text[end:]) if end else (None, text)


def read_duration(text: str) -> float | None:
    """None unless all of the text is a length of time."""
    seconds, rest = split_duration(text.strip())
    return None if rest else seconds


def spell_duration(seconds: float, parts: int = 4) -> str:
    """As in `1 d 6 h`, with at most so many `parts`."""
    spelt, left = [], round(seconds)
    for unit, length in _LARGEST_FIRST.items():
        count, left = divmod(left, length)
        if count:
            spelt.append(f"{count} {unit}")
    return " ".join(spelt[:parts]) or "0 s"
