"""What the harness reads in cauce's store, which is alone on a disk that it can fill."""

import json
import sqlite3
from contextlib import closing


class Store:
    def __init__(self, state_dir, disk):
        self._file = disk.folder / "cauce.db"
        state_dir.mkdir()
        (state_dir / "cauce.db").symlink_to(self._file)

    def query(self, sql, *values):
        """Read-only, so that it is cauce that recovers the file after a kill."""
        with closing(sqlite3.connect(f"file:{self._file}?mode=ro", uri=True, timeout=30)) as db:
            return db.execute(sql, values).fetchall()

    def has_work(self):
        return bool(self.query("SELECT 1 FROM inbox WHERE message IS NOT NULL LIMIT 1"))

    def matrix_positions(self):
        sql = "SELECT DISTINCT channel FROM channel_values WHERE channel LIKE 'matrix:%'"
        return len(self.query(sql))

    def messages(self):
        """By room and id, whether each is still to be answered."""
        rows = self.query("SELECT room, id, message IS NOT NULL FROM inbox")
        return {(room, message_id): bool(is_open) for room, message_id, is_open in rows}

    def outboxes(self):
        """By room, the records of the messages that cauce was writing there."""
        records = {}
        for room, slot in self.query("SELECT room, slot FROM outbox JOIN inbox ON job = number"):
            records.setdefault(room, []).append(json.loads(slot))
        return records

    def rooms_with_a_known_upload(self):
        """Those whose open turn has stored what became of a file."""
        return {
            room
            for (room,) in self.query(
                "SELECT room FROM inbox JOIN conversations USING (channel, room) WHERE message"
                " IS NOT NULL AND instr(json_extract(CAST(state AS TEXT), '$.uploads'), turn)"
            )
        }

    def give_back_spare_room(self):
        """SQLite writes over its old log, and so would meet a full disk only much later."""
        with closing(sqlite3.connect(self._file, timeout=1)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
