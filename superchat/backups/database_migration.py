"""Migrating from SQLite to PostgreSQL. Unlike a restore, this keeps pending work."""

import shutil
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.db import DatabaseError, connection, transaction
from django.utils.translation import gettext as _

from chat.machines.actions import assign_database_to_local_machine
from chat.models import Agent, Machine, Message
from chat.search.index import index_pending_messages
from chat.utils.errors import InvalidRequestError
from superchat.backups import attachments
from superchat.backups.archive import KEY_FILE_NAME
from superchat.backups.tables import check_no_other_connections, copy_to_postgresql, open_sqlite
from superchat.conf.backends import SQLITE_FILE_NAME
from superchat.home.cluster_checks import join_cluster
from superchat.home.lock import acquire_exclusive_lock
from superchat.home.upgrades import (
    find_integrity_error,
    format_current_time,
    get_backup_directory,
    migrate_if_needed,
)


def move_database(source: Path) -> Path:
    """Return the path of the archived SQLite file."""
    if not settings.IS_CLUSTERED:
        raise InvalidRequestError(
            _("Set SUPERCHAT_DATABASE_URL to the PostgreSQL database that it should move to.")
        )
    if not source.is_file():
        raise InvalidRequestError(_("There is no such file. Name the SQLite database."))
    if not acquire_exclusive_lock(settings.HOME):
        raise InvalidRequestError(_("Superchat is using %s. Stop it first.") % settings.HOME)
    check_secret_key(settings.HOME / KEY_FILE_NAME)
    migrate_if_needed()
    check_no_other_connections()
    if _has_data():
        raise InvalidRequestError(
            _("The PostgreSQL database already has an owner, agents or messages. Use an empty one.")
        )
    with open_sqlite(source):
        check_superchat_database()
        migrate_if_needed()
    if attachments.is_storage_external():
        attachments.upload_files(settings.HOME / attachments.DIRECTORY_NAME)
    with transaction.atomic():
        copy_to_postgresql(source)
        Machine.objects.all().delete()  # Rows left by a restored backup.
        assign_database_to_local_machine()
    archived_path = shutil.move(source, get_backup_directory() / f"moved-{format_current_time()}.sqlite3")
    join_cluster()
    index_pending_messages()
    connection.cursor().execute("ANALYZE")  # Otherwise the planner uses statistics of empty tables.
    return Path(archived_path)


def check_sqlite_data_moved() -> None:
    """Refuse to start on an empty PostgreSQL while the SQLite file exists, which looks like data loss."""
    if (sqlite_path := settings.HOME / SQLITE_FILE_NAME).exists() and not _has_data():
        raise InvalidRequestError(
            _("PostgreSQL is empty, and your data is in %s. Run move_database, or remove that file.")
            % sqlite_path
        )


def check_secret_key(key_file: Path) -> None:
    if key_file.exists() and key_file.read_text().strip() != settings.SECRET_KEY:
        raise InvalidRequestError(
            _("SUPERCHAT_SECRET_KEY is not the key of its saved secrets. Unset it for now.")
        )


def check_superchat_database() -> None:
    if Message._meta.db_table not in connection.introspection.table_names():
        raise InvalidRequestError(
            _("It is not a Superchat backup. For dsh-super-chat's files, use import_chat.")
        )
    if integrity_error := find_integrity_error():
        raise DatabaseError(integrity_error)


def _has_data() -> bool:
    return User.objects.exists() or Agent.objects.exists() or Message.objects.exists()
