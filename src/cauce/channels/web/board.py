"""The state that the page shows."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from cauce.channels.web.watcher import Watcher
from cauce.core.overview import Entry, KeptRoom, Overview
from cauce.store.web import Found, WebMessage, WebStore

MAX_FOUND = 50


class Board:
    """Writes the rooms' messages, keeps the list, and tells each open page. `Web` owns it."""

    def __init__(self, store: WebStore, overview: Overview) -> None:
        self.store = store
        self.overview = overview
        self._watchers: set[Watcher] = set()
        self._marked_unread: set[str] = set()
        """So that a draft's every edit does not store the mark again."""
        self._entries: list[Entry] = []
        self._list_is_stale = True
        self._listing = asyncio.Lock()
        overview.follow(self.note_list_changed)

    @contextmanager
    def watching(self, room: str) -> Iterator[Watcher]:
        self._watchers.add(watcher := Watcher(room))
        self._list_is_stale = True  # Another process may have pruned the store.
        try:
            yield watcher
        finally:
            self._watchers.discard(watcher)

    def note_list_changed(self) -> None:
        self._list_is_stale = True
        for watcher in self._watchers:
            watcher.news.set()

    async def rooms(self) -> list[KeptRoom]:
        return await self.store.rooms(leaving_out=await self.overview.rooms_elsewhere())

    async def entries(self) -> list[Entry]:
        """It is read once for all the pages that are open."""
        async with self._listing:
            if self._list_is_stale:
                self._list_is_stale = False
                try:
                    self._entries = await self.overview.entries(await self.rooms())
                except BaseException:
                    self._list_is_stale = True
                    raise
            return self._entries

    async def search(self, words: str) -> list[Found]:
        found = []
        for room in await self.rooms():
            if match := await self.store.search(words, room.id):
                found.append(match)
            if len(found) == MAX_FOUND:
                break
        return found

    async def put(self, room: str, message: WebMessage, is_edit: bool = False) -> None:
        await self.store.put(room, message)
        self._tell(room, message.id, message)
        if message.author == "agent" and room not in self._marked_unread:
            self._marked_unread.add(room)
            await self.store.mark(room, is_unread=True)
        elif is_edit:
            return
        self.note_list_changed()

    async def delete(self, room: str, message_id: str) -> None:
        await self.store.delete(room, message_id)
        self._tell(room, message_id, None)

    async def mark_read(self, room: str) -> None:
        self._marked_unread.discard(room)
        await self.store.mark(room, is_unread=False)
        self.note_list_changed()

    async def rename(self, room: str, title: str) -> None:
        await self.store.rename(room, title)
        self.note_list_changed()

    async def delete_room(self, room: str) -> list[str]:
        """Returns the branches that still hold its work."""
        shown = await self.store.times(room)
        branches = await self.overview.delete(room)
        await self.store.forget(room)
        self._marked_unread.discard(room)
        for message_id in shown:
            self._tell(room, message_id, None)
        self.note_list_changed()
        return branches

    def _tell(self, room: str, message_id: str, message: WebMessage | None) -> None:
        for watcher in self._watchers:
            if watcher.room == room:
                watcher.note(message_id, message)
