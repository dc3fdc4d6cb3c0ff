"""One SQLite connection on a thread of its own, so that the disk never stalls the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from cauce.core.errors import StoreError
from cauce.store.migrations import STEPS, format_version, migrate

T = TypeVar("T")

FILE_NAME = "cauce.db"
_LOCK_WAIT_SECS = 30  # `chat` and `run` may share the file with `serve`.


def database_files(state_dir: Path) -> list[Path]:
    return [state_dir / f"{FILE_NAME}{suffix}" for suffix in ("", "-wal", "-shm", "-journal")]


class Database:
    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="cauce-store")
        self._db: sqlite3.Connection | None = None

    async def __aenter__(self) -> Self:
        try:
            await self._on_thread(self._open)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._on_thread(self._close)
        self._thread.shutdown()

    async def transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` as one transaction."""

        def run() -> T:
            assert self._db is not None
            with self._db:
                return work(self._db)

        return await self._on_thread(run)

    async def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """Run one statement and return its rows."""
        return await self.transact(lambda db: db.execute(sql, values).fetchall())

    async def probe(self) -> None:
        """Raises unless a write would succeed."""
        await self.query("REPLACE INTO channel_values VALUES ('', 'probe', hex(randomblob(8192)))")
        await self.query("DELETE FROM channel_values WHERE channel = '' AND key = 'probe'")

    def _open(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite gives its side files the mode of the database.
        if not self.path.exists():
            self.path.touch(mode=0o600)
        self.path.chmod(0o600)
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

    def _close(self) -> None:
        if self._db:
            self._db.close()

    async def _on_thread(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except (sqlite3.Error, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise StoreError(
                f"cannot use the store {self.path}: {cause}. "
                "Check the free space and the permissions, or set another `state_dir`."
            ) from error
