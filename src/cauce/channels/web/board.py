"""The state that the page shows."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from cauce.channels.web.listing import Listing
from cauce.channels.web.watcher import Watcher
from cauce.core.errors import CauceError
from cauce.core.overview import Overview, RoomSummary
from cauce.store.web import WebMessage, WebStore

T = TypeVar("T")


class Board:
    """Writes the rooms' messages, and tells each open page. The `Web` channel owns it."""

    def __init__(self, store: WebStore, overview: Overview) -> None:
        self.store = store
        self.overview = overview
        self.listing = Listing(store, overview)
        self._watchers: set[Watcher] = set()
        self._marked_unread: set[str] = set()
        """So that a draft's every edit does not store the mark again."""
        self._under_way: dict[asyncio.Task[Any], str] = {}
        """The messages and the deletions that are under way, each with its room."""
        self._deletions: dict[str, asyncio.Task[list[str]]] = {}
        overview.follow(self._note_changed)

    @contextmanager
    def watching(self, room: str) -> Iterator[Watcher]:
        self._watchers.add(watcher := Watcher(room))
        try:
            yield watcher
        finally:
            self._watchers.discard(watcher)

    async def rooms(self) -> list[RoomSummary]:
        return await self.store.rooms(leaving_out=await self.overview.rooms_elsewhere())

    async def add(self, room: str, message: WebMessage) -> None:
        await self._write(room, message)
        if message.author == "agent":
            await self._mark_unread(room)
        self._note_changed(room)

    async def edit(self, room: str, message: WebMessage) -> None:
        await self._write(room, message)
        if room not in self._marked_unread:
            await self._mark_unread(room)
            self._note_changed(room)

    async def delete(self, room: str, message_id: str) -> None:
        await self.store.delete(room, message_id)
        self._tell(room, message_id, None)
        self._note_changed(room)

    async def mark_read(self, room: str) -> None:
        self._marked_unread.discard(room)
        await self.store.mark(room, is_unread=False)
        self._note_changed(room)

    async def rename(self, room: str, title: str) -> None:
        await self.store.rename(room, title)
        self._note_changed(room)

    async def take_in(self, room: str, arrival: Coroutine[Any, Any, None]) -> None:
        """Run `arrival`, which stores a message or a file, after any deletion of its room."""

        async def after_any_deletion() -> None:
            if deletion := self._deletions.get(room):
                await asyncio.wait([deletion])
            await arrival

        await asyncio.shield(self._begin(room, after_any_deletion()))

    async def delete_room(self, room: str) -> list[str]:
        """Returns the branches that still hold its work."""
        if room in self._under_way.values():
            raise CauceError("Something is just arriving in this conversation. Try again.")
        self._deletions[room] = deletion = self._begin(room, self._delete_room(room))
        deletion.add_done_callback(lambda _: self._deletions.pop(room))
        return await asyncio.shield(deletion)

    async def finish(self) -> None:
        """Wait for the messages and the deletions that are under way."""
        await asyncio.gather(*self._under_way, return_exceptions=True)

    def _begin(self, room: str, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """In a task of its own, so that a tab which closes does not cut it in half."""
        task = asyncio.create_task(work)
        self._under_way[task] = room
        task.add_done_callback(self._under_way.pop)
        return task

    async def _delete_room(self, room: str) -> list[str]:
        shown = await self.store.times(room)
        branches = await self.overview.delete(room)
        await self.store.forget(room)
        for message_id in shown:
            self._tell(room, message_id, None)
        self._note_changed(room)
        return branches

    async def _write(self, room: str, message: WebMessage) -> None:
        await self.store.put(room, message)
        self._tell(room, message.id, message)

    async def _mark_unread(self, room: str) -> None:
        self._marked_unread.add(room)
        await self.store.mark(room, is_unread=True)

    def _note_changed(self, room: str) -> None:
        self.listing.note_changed(room)
        for watcher in self._watchers:
            watcher.news.set()

    def _tell(self, room: str, message_id: str, message: WebMessage | None) -> None:
        for watcher in self._watchers:
            if watcher.room == room:
                watcher.note(message_id, message)
