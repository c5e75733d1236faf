"""Copying the whole database. A copy is always a SQLite file, so backups have one format."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

from django.apps import apps
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.utils import ConnectionHandler
from django.utils.translation import gettext as _

from chat.feed.replay import open_snapshot
from chat.models import CommitRecord, Counter
from chat.search.index import INDEXED_CHANGE_COUNTER
from chat.utils.errors import InvalidRequestError
from superchat.conf import backends
from superchat.home.upgrades import copy_sqlite

SQLITE_ALIAS = "file"  # The alias of the SQLite side of a copy.
BATCH_SIZE = 500


@contextmanager
def open_sqlite(path: Path, alias: str = DEFAULT_DB_ALIAS) -> Iterator[BaseDatabaseWrapper]:
    """Use the SQLite file at `path` as the connection `alias` in this thread."""
    sqlite_connection = ConnectionHandler(
        {DEFAULT_DB_ALIAS: {}, alias: backends.build_sqlite_settings(path)}
    )[alias]
    default_connection = connections[DEFAULT_DB_ALIAS]
    connections[alias] = sqlite_connection
    try:
        yield sqlite_connection
    finally:
        sqlite_connection.close()
        del connections[alias]
        connections[DEFAULT_DB_ALIAS] = default_connection


def save_database(target: Path) -> None:
    """Write a consistent snapshot to `target`, without blocking writers."""
    if connection.vendor == "sqlite":
        copy_sqlite(target)
        return
    target.touch(mode=0o600)
    with open_sqlite(target):
        call_command("migrate", verbosity=0, interactive=False)
    with open_sqlite(target, SQLITE_ALIAS), open_snapshot():
        _copy_tables(DEFAULT_DB_ALIAS, SQLITE_ALIAS)
    with closing(sqlite3.connect(target)) as target_connection:
        target_connection.execute("PRAGMA journal_mode=DELETE")


def copy_to_postgresql(source: Path) -> None:
    """Atomically replace PostgreSQL's data with that of `source`. Both must be fully migrated."""
    with open_sqlite(source, SQLITE_ALIAS):
        _copy_tables(SQLITE_ALIAS, DEFAULT_DB_ALIAS)


def check_no_other_connections() -> None:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT application_name FROM pg_stat_activity WHERE datname = current_database() "
            "AND application_name ^@ 'superchat ' AND application_name <> current_setting('application_name')"
        )
        if other_client := cursor.fetchone():
            raise InvalidRequestError(
                _("Superchat is using this database (%s). Stop it on every machine.") % other_client[0]
            )


def get_last_ids(database: BaseDatabaseWrapper) -> dict[str, int]:
    """Return the last allocated id of each table, even if its row has been deleted."""
    with database.cursor() as cursor:
        cursor.execute(
            "SELECT name, seq FROM sqlite_sequence"
            if database.vendor == "sqlite"
            else "SELECT left(sequencename, -length('_id_seq')), last_value FROM pg_sequences "
            "WHERE schemaname = current_schema() AND last_value > 0"
        )
        return dict(cursor.fetchall())


def advance_sequences(database: BaseDatabaseWrapper, last_ids: Mapping[str, int]) -> None:
    current_ids, tables = get_last_ids(database), database.introspection.django_table_names()
    with database.cursor() as cursor:
        for table in last_ids.keys() & tables:
            if last_ids[table] <= current_ids.get(table, 0):
                continue
            if database.vendor == "sqlite":
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
                cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, last_ids[table]])
            else:
                cursor.execute(
                    "SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [table, last_ids[table]]
                )


def _copy_tables(source_alias: str, target_alias: str) -> None:
    """The search index is vendor-specific, so it is cleared and rebuilt later."""
    target_connection = connections[target_alias]
    with transaction.atomic(target_alias):
        if target_connection.vendor == "postgresql":
            target_connection.cursor().execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        tables = [*target_connection.introspection.django_table_names(), "chat_search"]
        target_connection.ops.execute_sql_flush(target_connection.ops.sql_flush(no_style(), tables))
        for model in set(apps.get_models(include_auto_created=True)) - {CommitRecord}:
            rows = model._base_manager.using(source_alias).order_by("pk").iterator(BATCH_SIZE)
            while batch := list(islice(rows, BATCH_SIZE)):
                model._base_manager.using(target_alias).bulk_create(batch)
        Counter.objects.using(target_alias).filter(name=INDEXED_CHANGE_COUNTER).delete()
        advance_sequences(target_connection, get_last_ids(connections[source_alias]))
