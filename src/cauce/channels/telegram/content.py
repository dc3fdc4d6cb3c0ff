"""The text of a message that is sent. No I/O.

Text goes with a list of entities and no markup, so nothing in it can be misread.
"""

import re
from bisect import bisect_left, bisect_right
from itertools import pairwise

from cauce.channels.telegram.links import with_refused_links_spelled
from cauce.channels.utf16 import utf16_length
from cauce.core.wire import Json
from cauce.output.dialect import JOINER
from cauce.output.fences import unescaped
from cauce.output.styled import Mark, render_styled, styled_blocks

MAX_UNITS = 4096
MAX_ENTITIES = 100  # Later ones are ignored.

_TYPES = {"link": "text_link", "quote": "blockquote"}
_MENTION = re.compile(r"(?<!\w)@(?=[A-Za-z]\w{2})")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


def rendered(source: str, plain: bool = False) -> Json:
    text, marks = ("", []) if plain else with_refused_links_spelled(render_styled(source))
    if not text.strip():
        text, marks = unescaped(source), []
    marks = sorted(marks, key=lambda mark: (mark.start, -mark.end))
    breaks = _mention_breaks(text, marks)
    # An entity counts UTF-16 units. Each of these characters takes two: an emoji by itself, and an
    # `@` with the joiner that is put after it.
    at_signs = [at - 1 for at in breaks]
    doubled = sorted([*at_signs, *(found.start() for found in _ASTRAL.finditer(text))])

    def in_units(at: int) -> int:
        return at + bisect_left(doubled, at)

    entities = [
        _entity(mark, in_units(mark.start), in_units(mark.end))
        for mark in _without_inner_quotes(marks)
    ]
    pieces = [text[start:end] for start, end in pairwise([0, *breaks, len(text)])]
    return {"text": JOINER.join(pieces), "entities": entities}


def fits(source: str) -> bool:
    """As rendered, and as the plain text that is sent if that is refused."""
    if len(source) > MAX_UNITS or not styled_blocks.is_affordable(source):
        return False
    return all(
        utf16_length(each["text"]) <= MAX_UNITS and len(each["entities"]) <= MAX_ENTITIES
        for each in (rendered(source), rendered(source, plain=True))
    )


def _mention_breaks(text: str, marks: list[Mark]) -> list[int]:
    """The place after each `@` of a name. Outside code, Telegram would notify that person."""
    code = [mark for mark in marks if mark.style in ("code", "pre")]
    return [found.end() for found in _MENTION.finditer(text) if not _is_in(code, found.start())]


def _is_in(marks: list[Mark], at: int) -> bool:
    """The marks are in order, and do not overlap."""
    index = bisect_right(marks, at, key=lambda mark: mark.start)
    return index > 0 and at < marks[index - 1].end


def _without_inner_quotes(marks: list[Mark]) -> list[Mark]:
    """Quotes cannot be nested. The marks are in order, with outer ones first."""
    kept, quoted_to = [], 0
    for mark in marks:
        if mark.style == "quote":
            if mark.start < quoted_to:
                continue
            quoted_to = mark.end
        kept.append(mark)
    return kept


def _entity(mark: Mark, start: int, end: int) -> Json:
    entity = {"type": _TYPES.get(mark.style, mark.style), "offset": start, "length": end - start}
    if mark.detail:
        entity["url" if mark.style == "link" else "language"] = mark.detail
    return entity
