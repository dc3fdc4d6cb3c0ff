"""Searching the rooms' messages, for the page's list."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from cauce.core.overview import Overview, RoomSummary
from cauce.store.web import WebStore

MAX_FOUND = 50
_BEFORE_MATCH_CHARS = 30
_EXCERPT_CHARS = 120
_FENCE = re.compile(r"```\S*")


class Found(NamedTuple):
    """The latest message of a room that holds what was searched for. Its excerpt is masked."""

    room: str
    message: str
    excerpt: str


async def search(
    words: str, rooms: Iterable[RoomSummary], store: WebStore, overview: Overview
) -> list[Found]:
    """In any letter case."""
    pattern = re.compile(re.escape(words), re.IGNORECASE)
    found = []
    for room in rooms:
        if message := await store.latest_with(pattern, room.id):
            text = message.text
            if message.author == "person":  # The agent's were masked before they were stored.
                text = await overview.redact(text)
            found.append(Found(room.id, message.id, _excerpt(text, pattern)))
        if len(found) == MAX_FOUND:
            break
    return found


def _excerpt(text: str, pattern: re.Pattern[str]) -> str:
    """Around the match, or from the start if the match has been masked."""
    match = pattern.search(text)
    start = max(match.start() - _BEFORE_MATCH_CHARS, 0) if match else 0
    around = _FENCE.sub("", text[start : start + _EXCERPT_CHARS])
    line = " ".join(around.split())
    return f"…{line}" if start else line
