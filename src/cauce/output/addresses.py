"""Finds the web addresses that stand bare in a text, in linear time."""

import re
from collections.abc import Iterator

_ENDS_AN_ADDRESS = (
    r"""\s<>"'`|\\()\[\]{}"""
    r"\x00-\x1f\x7f-\xbf\u061c"  # Controls, and signs such as «.
    r"\u2000-\u2bff\u3000-\u303f\ufe00-\uffff"  # Curly and wide punctuation, and unseen marks.
    r"\U0001f000-\U0001faff"  # Emoji.
)
_CHAR = rf"(?:[^{_ENDS_AN_ADDRESS}]|'(?=\w))"
_ENDS_A_SENTENCE = ".,:;!?*~"


def _or_in_brackets(part: str) -> str:
    """A pattern for one character, or for any number of `part` in a pair of brackets."""
    return rf"(?:{_CHAR}|\({part}*+\)|\[{part}*+\]|\{{{part}*+\}})"


# Brackets nest only two deep, so those that never close cause no text to be read more than thrice.
_PART = _or_in_brackets(_or_in_brackets(_CHAR))
_ADDRESS = re.compile(rf"(?<![A-Za-z0-9])(?ai:https?)://(?=[\w\[]){_PART}++")


def bare_addresses(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each, without the punctuation or the unpaired bracket after it."""
    for found in _ADDRESS.finditer(text):
        yield found.start(), found.start() + len(found[0].rstrip(_ENDS_A_SENTENCE))
