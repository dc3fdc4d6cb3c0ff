"""The list of conversations, kept up to date a room at a time.

Reading all of it takes half a second on a large store, and every turn changes it several times.
"""

import asyncio
import time
from itertools import groupby

from cauce.core.overview import Entry, Overview
from cauce.store.web import SHOWN_ROOMS, WebStore

_READ_ANEW_SECS = 60.0
"""For what changes without a word, such as the agent's folder at a reload."""


class Listing:
    """One list for all the pages that are open. The `Board` owns it."""

    def __init__(self, store: WebStore, overview: Overview) -> None:
        self._store = store
        self._overview = overview
        self._by_room: dict[str, list[Entry]] = {}
        self._elsewhere: set[str] = set()
        self._changed: set[str] = set()
        self._version: int | None = None
        self._read_at = 0.0
        self._reading = asyncio.Lock()

    def note_changed(self, room: str) -> None:
        self._changed.add(room)

    async def entries(self) -> list[Entry]:
        """The most recently used room first."""
        async with self._reading:
            version = await self._store.outside_version()
            is_old = time.monotonic() - self._read_at > _READ_ANEW_SECS
            changed, self._changed = self._changed, set()
            try:
                if is_old or version != self._version or changed & self._elsewhere:
                    await self._read_all()
                else:
                    for room in changed:
                        await self._read(room)
            except BaseException:
                self._changed |= changed
                raise
            self._version = version
        rooms = sorted(self._by_room.values(), key=lambda entries: entries[0].at, reverse=True)
        return [entry for entries in rooms[:SHOWN_ROOMS] for entry in entries]

    async def _read_all(self) -> None:
        self._elsewhere = await self._overview.rooms_elsewhere()
        entries = await self._overview.entries(await self._store.rooms(self._elsewhere))
        by_room = groupby(entries, key=lambda entry: entry.room)
        self._by_room = {room: list(its_own) for room, its_own in by_room}
        self._read_at = time.monotonic()

    async def _read(self, room: str) -> None:
        if kept := await self._store.rooms(only=room):
            self._by_room[room] = await self._overview.entries(kept)
        else:
            self._by_room.pop(room, None)
