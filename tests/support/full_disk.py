"""A store that SQLite itself finds full."""

from contextlib import asynccontextmanager

TABLES = ("channel_values", "inbox", "outbox", "web_messages", "web_files")
EVENTS = ("INSERT", "UPDATE", "DELETE")


@asynccontextmanager
async def full_disk(db):
    """The file may not grow, and each write to `TABLES` needs more room than is free inside it."""
    triggers = {f"fill_{table}_{event}": (event, table) for table in TABLES for event in EVENTS}

    def fill(connection):
        connection.execute("CREATE TABLE IF NOT EXISTS ballast (data)")
        for name, (event, table) in triggers.items():
            connection.execute(
                f"CREATE TEMP TRIGGER {name} BEFORE {event} ON {table}"
                " BEGIN INSERT INTO ballast VALUES (zeroblob(1000000)); END"
            )
        connection.execute("PRAGMA max_page_count = 1")

    def free(connection):
        connection.execute("PRAGMA max_page_count = 1000000")
        for name in triggers:
            connection.execute(f"DROP TRIGGER {name}")

    await db.transact(fill)
    yield
    await db.transact(free)
    await db.flushed()
