"""Builds a SQLite database in the format of dsh-super-chat, for import tests."""

import sqlite3

SCHEMA = """
PRAGMA journal_mode=WAL;
PRAGMA wal_autocheckpoint=0;
CREATE TABLE topic (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, name_key TEXT NOT NULL UNIQUE, created_at TEXT NOT NULL
);
CREATE TABLE message (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, role TEXT NOT NULL, text TEXT NOT NULL,
    at TEXT NOT NULL, kind TEXT, via TEXT
);
CREATE TABLE message_topic (
    message_id TEXT NOT NULL, topic_id TEXT NOT NULL, ordinal INTEGER NOT NULL,
    PRIMARY KEY (message_id, topic_id)
);
"""


def build_topic(id_, name):
    return {"id": id_, "name": name, "createdAt": "2026-01-01T00:00:00.000Z"}


def build_message(id_, role, second, **fields):
    return {
        "id": id_,
        "role": role,
        "text": f"{id_} 你好",
        "at": f"2026-02-03T04:05:{second:02}.678Z",
        **fields,
    }


def open_store(path, topics, messages):
    """Create the database and return its connection. Until that closes, the rows are only in the WAL."""
    database = sqlite3.connect(path)
    database.executescript(SCHEMA)
    database.executemany("INSERT INTO topic VALUES (:id, :name, lower(:name), :createdAt)", topics)
    for row in messages:
        database.execute(
            "INSERT INTO message VALUES (NULL, :id, :role, :text, :at, :kind, :via)",
            {"kind": None, "via": None} | row,
        )
        tags = [(row["id"], tag, ordinal) for ordinal, tag in enumerate(row.get("tags", []))]
        database.executemany("INSERT INTO message_topic VALUES (?, ?, ?)", tags)
    database.commit()
    return database
