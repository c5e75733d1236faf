"""Migrating the database, with a backup beforehand."""

import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone
from django.utils.translation import gettext as _
from filelock import FileLock

from chat.utils.errors import InvalidRequestError
from chat.utils.text import collapse_whitespace

logger = logging.getLogger(__name__)

BACKUP_DIRECTORY_NAME = "backups"  # Relative to the home directory.
MAX_MIGRATION_BACKUPS = 5
STARTUP_LOCK_ID = 0x5C4A7  # An arbitrary PostgreSQL advisory lock id.


@contextmanager
def acquire_startup_lock() -> Iterator[None]:
    """Serialize the startup of all processes that use this database."""
    if connection.vendor == "sqlite":
        with FileLock(settings.HOME / "locks" / "migrate.lock"):
            yield
        return
    with connection.cursor() as cursor:
        # Poll, since a migration may take longer than `lock_timeout`.
        while cursor.execute("SELECT pg_try_advisory_lock(%s)", [STARTUP_LOCK_ID]).fetchone() != (True,):
            time.sleep(0.1)
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [STARTUP_LOCK_ID])


def _check_encoding() -> None:
    with connection.cursor() as cursor:
        (encoding,) = cursor.execute("SHOW server_encoding").fetchone()
    if encoding != "UTF8":
        raise InvalidRequestError(
            _("The database's encoding is %s. Make one with the encoding UTF8.") % encoding
        )


def migrate_if_needed() -> None:
    if connection.vendor == "postgresql":
        _check_encoding()
    with acquire_startup_lock():
        executor = MigrationExecutor(connection)
        loader = executor.loader
        applied_migrations = loader.applied_migrations or {}
        if any(
            key[0] in loader.migrated_apps and key not in loader.graph.nodes for key in applied_migrations
        ):
            raise InvalidRequestError(
                _("The database is from a newer Superchat. Upgrade, or restore an older backup.")
            )
        if executor.migration_plan(loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False)


def get_database_path() -> Path:
    return Path(connection.settings_dict["NAME"])


def find_integrity_error() -> str:
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA quick_check(1)")
        check_result = collapse_whitespace(cursor.fetchone()[0])
    return "" if check_result == "ok" else check_result


def get_backup_directory() -> Path:
    directory = Path(settings.HOME, BACKUP_DIRECTORY_NAME)
    directory.mkdir(exist_ok=True)
    return directory


def format_current_time() -> str:
    return timezone.now().strftime("%Y%m%dT%H%M%SZ")


def copy_sqlite(target: Path) -> None:
    target.touch(mode=0o600)
    with (
        closing(sqlite3.connect(get_database_path())) as source,
        closing(sqlite3.connect(target)) as target_connection,
    ):
        source.backup(target_connection)
        target_connection.execute("PRAGMA journal_mode=DELETE")


def back_up_before_migration(plan: Sequence[object], **kwargs: Any) -> None:
    """Skipped on PostgreSQL, whose backup requires the tables to match the models."""
    applied_migrations = MigrationRecorder(connection).applied_migrations()
    if not (plan and applied_migrations and connection.vendor == "sqlite"):
        return
    schema_hash = sha256(repr(sorted(applied_migrations)).encode()).hexdigest()[:8]
    temporary_path = get_backup_directory() / "unfinished.sqlite3"
    backup_path = temporary_path.with_stem(f"before-migration-{format_current_time()}-{schema_hash}")
    try:
        temporary_path.unlink(missing_ok=True)
        copy_sqlite(temporary_path)
        temporary_path.replace(backup_path)
    except (OSError, sqlite3.Error) as error:
        temporary_path.unlink(missing_ok=True)
        params = {"directory": temporary_path.parent, "error": error}
        raise CommandError(
            _("Not migrated: no copy could be made in %(directory)s: %(error)s.") % params
        ) from None
    # Keep one backup per schema, or a failing upgrade in a restart loop would evict the good backup.
    older_backups = sorted(
        set(backup_path.parent.glob("before-migration-*.sqlite3")) - {backup_path}, reverse=True
    )
    retained_backups = [path for path in older_backups if not path.stem.endswith(schema_hash)][
        : MAX_MIGRATION_BACKUPS - 1
    ]
    for expired_backup in set(older_backups) - set(retained_backups):
        expired_backup.unlink()
    logger.info("The database is copied to %s before it is migrated.", backup_path)
