"""The search SQL for SQLite and for PostgreSQL. Each has a `chat_search` table, keyed by message id."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.db import connection

from chat.search.words import Phrase

Condition = tuple[str, Any]
UNCHANGED_MESSAGE_SQL = "FROM chat_message WHERE id = %s AND revision = %s"


@dataclass(frozen=True)
class Scan:
    """A query plan that reads candidates, newest first. `source` must alias the message table as `m`."""

    source: str
    id_expression: str
    conditions: Sequence[Condition] = ()


class SqliteEngine:
    CONTAINS_SQL = "instr(m.text, %s)"
    UPSERT_SQL = f"INSERT OR REPLACE INTO chat_search (words, rowid) SELECT %s, id {UNCHANGED_MESSAGE_SQL}"

    def build_columns(self, words: list[str]) -> tuple[str, ...]:
        return (" ".join(words),)

    def build_scans(self, phrases: Sequence[Phrase], before: int | None) -> Iterator[Scan]:
        match_query = " ".join(f'"{" ".join(phrase.words)}"' + "*" * phrase.is_prefix for phrase in phrases)
        # The index must drive the join: it yields rows newest first, so the scan stops at the LIMIT.
        source = "chat_search s CROSS JOIN chat_message m ON m.id = s.rowid"
        yield Scan(source, "s.rowid", [("chat_search MATCH %s", match_query)])


class PostgresqlEngine:
    """Indexes word prefixes, because PostgreSQL's text search loses word positions in a long text."""

    CONTAINS_SQL = "strpos(m.text, %s) > 0"
    UPSERT_SQL = (
        "INSERT INTO chat_search (words, starts, rowid) "
        f"SELECT %s, string_to_array(%s, ' '), id {UNCHANGED_MESSAGE_SQL} "
        "ON CONFLICT (rowid) DO UPDATE SET words = excluded.words, starts = excluded.starts"
    )
    MAX_PREFIX_CHARACTERS = 8
    RECENT_ROW_COUNT = 2_000

    def build_columns(self, words: list[str]) -> tuple[str, ...]:
        prefixes = {
            word[:length] for word in set(words) for length in range(1, self.MAX_PREFIX_CHARACTERS + 1)
        }
        return f" {' '.join(words)} ", " ".join(prefixes)

    def build_scans(self, phrases: Sequence[Phrase], before: int | None) -> Iterator[Scan]:
        """The index must find all matches before sorting, so first scan recent rows for common words."""
        phrase_conditions = [
            ("strpos(s.words, %s) > 0", f" {' '.join(phrase.words)}" + " " * (not phrase.is_prefix))
            for phrase in phrases
        ]
        join_sql = "s JOIN chat_message m ON m.id = s.rowid"
        before_sql = f"WHERE rowid < {before:d}" if before else ""
        recent_rows_sql = (
            f"(SELECT rowid, words FROM chat_search {before_sql} "
            f"ORDER BY rowid DESC LIMIT {self.RECENT_ROW_COUNT})"
        )
        yield Scan(f"{recent_rows_sql} {join_sql}", "s.rowid", phrase_conditions)
        prefixes = [word[: self.MAX_PREFIX_CHARACTERS] for phrase in phrases for word in phrase.words]
        # `+ 0` prevents the planner from scanning the whole table in `rowid` order.
        yield Scan(
            f"chat_search {join_sql}",
            "s.rowid + 0",
            [("s.starts @> %s::text[]", prefixes), *phrase_conditions],
        )


def get_engine() -> SqliteEngine | PostgresqlEngine:
    return SqliteEngine() if connection.vendor == "sqlite" else PostgresqlEngine()
