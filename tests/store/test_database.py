import sqlite3
from contextlib import closing

import pytest

from cauce.core.errors import StoreError
from cauce.store.database import Database


async def test_only_the_owner_can_read_it(tmp_path):
    async with Database(tmp_path / "state"):
        paths = [tmp_path / "state", *(tmp_path / "state").iterdir()]
        assert len(paths) == 5 and not any(path.stat().st_mode & 0o077 for path in paths)


async def test_a_newer_format_is_refused_and_left_as_it_is(tmp_path):
    with closing(sqlite3.connect(tmp_path / "cauce.db")) as db:
        db.execute("PRAGMA user_version = 99")
    before = (tmp_path / "cauce.db").read_bytes()
    with pytest.raises(StoreError, match="Upgrade cauce"):
        await Database(tmp_path).__aenter__()
    assert (tmp_path / "cauce.db").read_bytes() == before


async def test_a_file_that_is_no_database_is_a_clear_error(tmp_path):
    (tmp_path / "cauce.db").write_text("not a database " * 100)
    with pytest.raises(StoreError, match="cannot use the store"):
        await Database(tmp_path).__aenter__()
