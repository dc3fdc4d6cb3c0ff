"""The state that the page shows."""

from collections.abc import Awaitable, Callable

from cauce.channels.web.watcher import Watcher
from cauce.core.wire import Json
from cauce.store.web import WebMessage, WebStore

Status = Callable[[], Awaitable[Json]]
Unlisted = Callable[[], Awaitable[set[str]]]
"""Gives the rooms that belong to another folder."""


class Board:
    """Writes the rooms' messages, and tells each open page. The `Web` channel owns it."""

    def __init__(self, store: WebStore, agent: str, status: Status, unlisted: Unlisted) -> None:
        self.store = store
        self._first_agent = agent
        self.status = status
        self._unlisted = unlisted
        self.watchers: set[Watcher] = set()
        self.working: set[str] = set()

    async def rooms(self) -> list[tuple[str, str]]:
        return await self.store.rooms(leaving_out=await self._unlisted())

    async def agent_in(self, room: str) -> str:
        return await self.store.chosen_agent(room) or self._first_agent

    async def put(self, room: str, message: WebMessage) -> None:
        await self.store.put(room, message)
        self._tell(room, message.id, message)

    async def delete(self, room: str, message_id: str) -> None:
        await self.store.delete(room, message_id)
        self._tell(room, message_id, None)

    def set_working(self, room: str, active: bool) -> None:
        if active:
            self.working.add(room)
        else:
            self.working.discard(room)
        for watcher in self.watchers:
            watcher.news.set()

    def _tell(self, room: str, message_id: str, message: WebMessage | None) -> None:
        for watcher in self.watchers:
            if watcher.room == room:
                watcher.note(message_id, message)
