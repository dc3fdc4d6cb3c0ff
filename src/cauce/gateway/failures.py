"""The rooms and threads of one channel whose latest turn has failed."""

import asyncio
import logging

from cauce.core.errors import StoreError
from cauce.core.incoming import Address
from cauce.store.database import Change, Database
from cauce.store.failures import FailedTurn, StoredFailures

log = logging.getLogger(__name__)


class Failures:
    """Keeps each place's failure until a turn there ends well. The channel's `Gateway` owns it.

    It holds a copy of its rows, so that a turn which ends well need not go to the store, and so
    that a failure is known while the disk is full. It never raises for the store's sake.
    """

    def __init__(self, db: Database, channel: str) -> None:
        self._db = db
        self._channel = channel
        self._stored = StoredFailures(db, channel)
        self._by_place: dict[Address, FailedTurn] = {}
        self._is_loaded = False
        self._lock = asyncio.Lock()

    async def rooms(self) -> set[str]:
        """Those whose latest turn failed, in the room itself or in one of its threads."""
        return {failed.place.room for failed in await self.all()}

    async def all(self) -> list[FailedTurn]:
        """Read anew, since `cauce history prune` deletes conversations from another process."""
        async with self._lock:
            if not self._db.failure:  # While writes are held, the store lags behind the copy.
                self._is_loaded = False
            await self._load_if_needed()
            return list(self._by_place.values())

    async def record(self, failed: FailedTurn) -> None:
        async with self._lock:
            await self._load_if_needed()
            self._by_place[failed.place] = failed
            await self._write(self._stored.saving(failed))

    async def clear(self, place: Address) -> None:
        """A turn there has ended well, or its conversation has been left."""
        async with self._lock:
            await self._load_if_needed()
            if self._by_place.pop(place, None):
                await self._write(self._stored.removing(place))

    async def forget(self, room: str) -> None:
        """The failures of the room and of its threads."""
        for failed in await self.all():
            if failed.place.room == room:
                await self.clear(failed.place)

    async def _load_if_needed(self) -> None:
        if self._is_loaded:
            return
        try:
            self._by_place = {each.place: each for each in await self._stored.all()}
            self._is_loaded = True
        except StoreError as error:
            log.debug("%s: failed turns cannot be read: %s", self._channel, error)

    async def _write(self, change: Change) -> None:
        try:
            await self._db.write(change)
        except StoreError as error:
            log.warning("%s: how a turn ended is not stored: %s", self._channel, error)
