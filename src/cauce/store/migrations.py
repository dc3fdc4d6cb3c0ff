"""The store's format. Its version is SQLite's `user_version`: the number of steps applied.

A released step never changes. To change the format, add one.
"""

import sqlite3

from cauce.core.errors import StoreError

STEPS: list[list[str]] = [
    [
        """CREATE TABLE conversations (
            id TEXT PRIMARY KEY,
            channel TEXT NOT NULL,
            room TEXT NOT NULL,
            thread TEXT NOT NULL,
            agent TEXT NOT NULL,
            current INTEGER NOT NULL DEFAULT 1,  -- 0 once `new` has replaced it
            state TEXT NOT NULL DEFAULT '{}',    -- JSON: the session's checkpoints, merged
            title TEXT NOT NULL DEFAULT '',      -- the start of its first message
            created REAL NOT NULL
        )""",
        "CREATE INDEX conversations_by_place ON conversations (channel, room, thread)",
        """CREATE UNIQUE INDEX conversations_current
            ON conversations (channel, room, thread, agent) WHERE current""",
        """CREATE TABLE turns (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
            model TEXT NOT NULL,
            message TEXT NOT NULL,  -- JSON: the person's Message
            final TEXT,             -- JSON: the Final; NULL until the turn ends
            started REAL NOT NULL,
            ended REAL
        )""",
        "CREATE INDEX turns_of_conversation ON turns (conversation, number)",
        """CREATE TABLE intents (  -- the tools that a turn has begun, until it ends
            turn TEXT NOT NULL REFERENCES turns (id) ON DELETE CASCADE,
            seq INTEGER NOT NULL,
            call TEXT NOT NULL,  -- JSON: the PreExecutedToolCall
            PRIMARY KEY (turn, seq)
        )""",
        """CREATE TABLE inbox (
            number INTEGER PRIMARY KEY,
            channel TEXT NOT NULL,
            room TEXT NOT NULL,
            id TEXT NOT NULL,
            received REAL NOT NULL,
            message BLOB,  -- JSON: the Incoming; NULL once it is dealt with
            tries INTEGER NOT NULL DEFAULT 0,
            turn TEXT,
            pages BLOB,    -- JSON: the whole reply, once it is known
            UNIQUE (channel, room, id)
        )""",
        "CREATE INDEX inbox_by_age ON inbox (received)",
        """CREATE TABLE outbox (
            job INTEGER NOT NULL REFERENCES inbox ON DELETE CASCADE,
            place INTEGER NOT NULL,
            slot BLOB NOT NULL,  -- JSON: a message's key, id and latest page
            PRIMARY KEY (job, place)
        )""",
        """CREATE TABLE spend (
            day TEXT NOT NULL,
            agent TEXT NOT NULL,
            model TEXT NOT NULL,
            conversation TEXT NOT NULL,
            turn TEXT NOT NULL,
            seq INTEGER NOT NULL,
            input INTEGER NOT NULL,
            output INTEGER NOT NULL,
            cache_read INTEGER NOT NULL,
            cache_write INTEGER NOT NULL,
            cost_usd REAL NOT NULL,
            unpriced INTEGER NOT NULL,
            PRIMARY KEY (conversation, turn, seq)
        )""",
        "CREATE INDEX spend_by_day ON spend (day, agent)",
        """CREATE TABLE approvals (
            at REAL NOT NULL,
            conversation TEXT NOT NULL,
            turn TEXT NOT NULL,
            person TEXT NOT NULL,
            outcome TEXT NOT NULL,
            tool TEXT NOT NULL,
            detail TEXT NOT NULL
        )""",
        """CREATE TABLE web_messages (
            number INTEGER PRIMARY KEY,
            channel TEXT NOT NULL,
            room TEXT NOT NULL,
            id TEXT NOT NULL,
            at REAL NOT NULL,
            message TEXT NOT NULL,  -- JSON: the WebMessage
            UNIQUE (channel, room, id)
        )""",
        """CREATE TABLE web_files (
            id TEXT PRIMARY KEY,
            channel TEXT NOT NULL,
            room TEXT NOT NULL,
            data BLOB NOT NULL
        )""",
        """CREATE TRIGGER forget_web_room AFTER DELETE ON conversations WHEN NOT EXISTS (
            SELECT 1 FROM conversations JOIN turns ON conversation = conversations.id
            WHERE channel = old.channel AND room = old.room
        ) BEGIN
            DELETE FROM web_messages WHERE channel = old.channel AND room = old.room;
            DELETE FROM web_files WHERE channel = old.channel AND room = old.room;
        END""",
        """CREATE TABLE channel_values (
            channel TEXT NOT NULL,
            key TEXT NOT NULL,
            value TEXT NOT NULL,
            PRIMARY KEY (channel, key)
        )""",
    ],
    [
        """CREATE TABLE lasting_grants (
            agent TEXT NOT NULL,  -- whose conversations it holds in
            grant TEXT NOT NULL,  -- JSON: the Grant
            PRIMARY KEY (agent, grant)
        )""",
    ],
    ["ALTER TABLE spend ADD COLUMN estimated INTEGER NOT NULL DEFAULT 0"],
    [
        "ALTER TABLE inbox ADD COLUMN thread TEXT",
        "ALTER TABLE inbox ADD COLUMN brought_thread INTEGER NOT NULL DEFAULT 0",
    ],
    [
        "ALTER TABLE conversations ADD COLUMN firing TEXT NOT NULL DEFAULT ''",
        "DROP INDEX conversations_current",
        """CREATE UNIQUE INDEX conversations_current
            ON conversations (channel, room, thread, agent, firing) WHERE current""",
        "CREATE INDEX conversations_of_firing ON conversations (firing) WHERE firing != ''",
        """CREATE TABLE firings (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            channel TEXT NOT NULL,
            room TEXT NOT NULL,
            thread TEXT NOT NULL,
            origin TEXT NOT NULL,  -- its trigger
            agent TEXT NOT NULL,
            outcome TEXT           -- NULL until its answer is delivered
        )""",
        "CREATE INDEX firings_of_trigger ON firings (channel, origin, number)",
        "CREATE INDEX firings_by_outcome ON firings (channel, origin, outcome, number)",
        """CREATE TABLE firing_messages (  -- those to which a reply goes on with a firing
            room TEXT NOT NULL,
            message TEXT NOT NULL,
            firing TEXT NOT NULL REFERENCES firings (id) ON DELETE CASCADE,
            PRIMARY KEY (room, message, firing)
        )""",
        "CREATE INDEX firing_messages_of_firing ON firing_messages (firing)",
        """CREATE TRIGGER forget_firing AFTER DELETE ON conversations
        WHEN old.firing != '' AND NOT EXISTS (
            SELECT 1 FROM conversations WHERE firing = old.firing AND firing != ''
        ) BEGIN
            -- One that has posted stays, or a reply to it would reach the room's own conversation.
            DELETE FROM firings WHERE id = old.firing AND outcome IS NOT NULL
                AND NOT EXISTS (SELECT 1 FROM firing_messages WHERE firing = old.firing);
        END""",
        """CREATE TABLE schedules (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            channel TEXT NOT NULL,
            spec TEXT NOT NULL,  -- JSON: the ScheduleSpec
            due REAL,            -- its next time; NULL while it is paused
            failures_after INTEGER NOT NULL DEFAULT 0  -- no firing up to this number counts
        )""",
    ],
    [
        """CREATE TABLE races (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
            race TEXT NOT NULL  -- JSON: the Race
        )""",
        "CREATE INDEX races_of_conversation ON races (conversation)",
    ],
    [
        """CREATE TABLE web_rooms (
            channel TEXT NOT NULL,
            room TEXT NOT NULL,
            title TEXT NOT NULL DEFAULT '',  -- the one that a person gave it
            unread INTEGER NOT NULL DEFAULT 0,
            PRIMARY KEY (channel, room)
        )""",
        """CREATE TRIGGER forget_web_title AFTER DELETE ON web_messages WHEN NOT EXISTS (
            SELECT 1 FROM web_messages WHERE channel = old.channel AND room = old.room
        ) BEGIN
            DELETE FROM web_rooms WHERE channel = old.channel AND room = old.room;
        END""",
        """CREATE TABLE failed_turns (  -- the latest turn of a room or thread, if it failed
            channel TEXT NOT NULL,
            room TEXT NOT NULL,
            thread TEXT NOT NULL,
            ending TEXT NOT NULL,
            cause TEXT NOT NULL,
            at REAL NOT NULL,
            conversation TEXT NOT NULL,  -- '' if none could be loaded
            origin TEXT NOT NULL,        -- its trigger, or ''
            PRIMARY KEY (channel, room, thread)
        )""",
        """CREATE TRIGGER forget_failed_turn AFTER DELETE ON conversations BEGIN
            DELETE FROM failed_turns
            WHERE channel = old.channel AND room = old.room AND thread = old.thread
                AND (conversation = old.id OR NOT EXISTS (
                    SELECT 1 FROM conversations
                    WHERE channel = old.channel AND room = old.room AND thread = old.thread
                ));
        END""",
    ],
]


def format_version(db: sqlite3.Connection) -> int:
    """Raises if a newer cauce wrote the store, before anything in it is changed."""
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(STEPS):
        raise StoreError(
            f"the store has format {version}, and this cauce reads up to {len(STEPS)}. "
            "Upgrade cauce, or set another `state_dir`."
        )
    return version


def migrate(db: sqlite3.Connection) -> None:
    """Apply the missing steps, all or none."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        for step in STEPS[format_version(db) :]:
            for statement in step:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(STEPS)}")
