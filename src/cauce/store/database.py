"""One SQLite connection on a thread of its own, so that the disk never stalls the event loop.

A write that meets a full disk is held in memory, and so is every write after it, until the store
takes them all in their order. Whoever must not act before a write is stored waits for `flushed`.
"""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from cauce.core.errors import StoreError, StoreUnavailable
from cauce.store.claims import Claims
from cauce.store.migrations import STEPS, format_version, migrate

log = logging.getLogger(__name__)

T = TypeVar("T")

Change = Callable[[sqlite3.Connection], object]
"""Statements that are stored together, or not at all."""

FILE_NAME = "cauce.db"
RETRY_SECS = 1.0
MAX_HELD_WRITES = 100_000
_LOCK_WAIT_SECS = 30  # `chat` and `run` may share the file with `serve`.
_PASSING_FAILURES = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY}
_PRIMARY_CODE = 0xFF  # The rest of an extended result code only tells its variants apart.


def database_files(state_dir: Path) -> list[Path]:
    return [state_dir / f"{FILE_NAME}{suffix}" for suffix in ("", "-wal", "-shm", "-journal")]


def statement(sql: str, *values: object) -> Change:
    return lambda db: db.execute(sql, values)


def as_json(value: object) -> str:
    """As text and not bytes, which SQLite's JSON functions would refuse."""
    return msgspec.json.encode(value).decode()


class Database:
    """The store of one state folder. The service or the command that opens it owns it."""

    claims: Claims

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        self.failure: StoreUnavailable | None = None
        """Why writes are being held, while any are."""
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="cauce-store")
        self._db: sqlite3.Connection | None = None
        self._held: dict[Hashable, Change] = {}
        """Only the store's thread changes this, and `failure`."""
        self._retrying: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        try:
            await self._on_thread(self._open)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if self._retrying:
            self._retrying.cancel()
            await asyncio.wait([self._retrying])
        await self._on_thread(self._close)
        self._thread.shutdown()

    async def transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` as one transaction, now. It does not see the writes that are held."""
        return await self._on_thread(partial(self._commit, work))

    async def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """Run one statement, now, and return its rows."""
        return await self.transact(lambda db: db.execute(sql, values).fetchall())

    async def write(self, change: Change, key: Hashable = None) -> None:
        """Store the change, or hold it. It replaces a held change with the same `key`."""
        try:
            await self._on_thread(partial(self._commit_or_hold, change, key or change))
        finally:
            self._retry_held()

    def holds(self, key: Hashable) -> bool:
        return key in self._held

    async def flushed(self) -> None:
        """Wait until no write is held."""
        while retrying := self._retry_held():
            await asyncio.wait([retrying])

    async def probe(self) -> None:
        """Raises unless a write would succeed."""
        if self.failure:
            raise StoreUnavailable(str(self.failure))
        await self.query("REPLACE INTO channel_values VALUES ('', 'probe', hex(randomblob(8192)))")
        await self.query("DELETE FROM channel_values WHERE channel = '' AND key = 'probe'")

    def _retry_held(self) -> asyncio.Task[None] | None:
        """The task that stores the held writes. None if there are none."""
        if not self.failure:
            return None
        if self._retrying is None or self._retrying.done():
            self._retrying = asyncio.create_task(self._keep_retrying())
        return self._retrying

    async def _keep_retrying(self) -> None:
        log.error("%s", self.failure)
        while self.failure:
            await asyncio.sleep(RETRY_SECS)
            await self._on_thread(self._commit_held)
        log.info("the store works again")

    async def _on_thread(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except (sqlite3.Error, OSError) as error:
            raise self._explained(error) from error

    def _explained(self, error: sqlite3.Error | OSError) -> StoreError:
        cause = error.strerror if isinstance(error, OSError) else error
        text = (
            f"cannot use the store {self.path}: {cause}. "
            "Check the free space and the permissions, or set another `state_dir`."
        )
        if getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE in _PASSING_FAILURES:
            return StoreUnavailable(text)
        return StoreError(text)

    # What follows runs on the store's thread.

    def _open(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite gives its side files the mode of the database.
        if not self.path.exists():
            self.path.touch(mode=0o600)
        self.path.chmod(0o600)
        self.claims = Claims(self.path.with_name("rooms.lock"))
        db = sqlite3.connect(self.path, timeout=_LOCK_WAIT_SECS, isolation_level="IMMEDIATE")
        self._db = db
        outdated = format_version(db) < len(STEPS)
        db.execute("PRAGMA journal_mode = WAL")
        # Safe against any crash of the process. A power cut can cost the last commits, whole.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = FAST")
        db.execute("PRAGMA foreign_keys = ON")
        if outdated:
            migrate(db)

    def _commit(self, work: Callable[[sqlite3.Connection], T]) -> T:
        assert self._db is not None
        try:
            with self._db:
                return work(self._db)
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def _commit_or_hold(self, change: Change, key: Hashable) -> None:
        if not self.failure:
            try:
                self._commit(change)
                return
            except StoreUnavailable as error:
                self.failure = error
        self._held.pop(key, None)
        if len(self._held) >= MAX_HELD_WRITES:
            raise StoreUnavailable(str(self.failure))
        self._held[key] = change

    def _commit_held(self) -> None:
        for key, change in list(self._held.items()):
            try:
                self._commit(change)
            except StoreUnavailable:
                return
            except StoreError as error:
                log.error("a write that was held is lost: %s", error)
            del self._held[key]
        self.failure = None

    def _close(self) -> None:
        if self._db:
            self._commit_held()
            if self._held:
                log.error("%d writes are lost: %s", len(self._held), self.failure)
            self._db.close()
            self.claims.close()
