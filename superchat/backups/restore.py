"""Restoring a backup. It is extracted, validated and its pending work cancelled before any replacement."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connection, connections, transaction
from django.utils.translation import gettext as _
from dotenv import dotenv_values, set_key, unset_key

from chat.machines.actions import assign_database_to_local_machine
from chat.models import Machine, Ticket
from chat.runtime import counters
from chat.tickets.worktrees.backup import restore_worktrees
from chat.transfer.sources import SQLITE_HEADER
from chat.utils.errors import InvalidRequestError
from superchat.backups import attachments
from superchat.backups.archive import DATABASE_NAME, ENV_FILE_NAME, KEY_FILE_NAME, extract_archive
from superchat.backups.contents import list_home_paths
from superchat.backups.database_migration import check_secret_key, check_superchat_database
from superchat.backups.pending_work import advance_numbering, cancel_pending_work
from superchat.backups.tables import (
    check_no_other_connections,
    copy_to_postgresql,
    get_last_ids,
    open_sqlite,
    save_database,
)
from superchat.conf.environment import get_secret_key
from superchat.home.cluster_checks import write_storage_marker
from superchat.home.lock import acquire_exclusive_lock
from superchat.home.upgrades import (
    format_current_time,
    get_backup_directory,
    get_database_path,
    migrate_if_needed,
)

# The backup's values could point to resources that another home is using.
PRESERVED_SETTINGS = (
    "SUPERCHAT_DATABASE_URL",
    "SUPERCHAT_REDIS_URL",
    "SUPERCHAT_STORAGE",
    "SUPERCHAT_MACHINE",
)


def restore_backup(path: Path) -> list[str]:
    """`path` is a backup archive or a copy of the database alone. Return report lines for the user."""
    if not acquire_exclusive_lock(settings.HOME):
        raise InvalidRequestError(_("Superchat is using %s. Stop it, then restore.") % settings.HOME)
    if settings.IS_CLUSTERED:
        check_no_other_connections()
        migrate_if_needed()
    with path.open("rb") as file:
        is_full_backup = file.read(len(SQLITE_HEADER)) != SQLITE_HEADER
    with TemporaryDirectory(prefix="restoring-", dir=get_backup_directory()) as temporary_directory:
        staging_directory = Path(temporary_directory)
        if is_full_backup:
            extract_archive(path, staging_directory)
            _preserve_local_settings(staging_directory / ENV_FILE_NAME)
            if os.environ.get("SUPERCHAT_SECRET_KEY"):
                check_secret_key(staging_directory / KEY_FILE_NAME)
        elif Path(f"{path}-wal").exists():
            raise InvalidRequestError(
                _("It is a database in use, with a -wal file beside it. Restore a backup instead.")
            )
        else:
            shutil.copyfile(path, staging_directory / DATABASE_NAME)
        lines = _prepare_database(staging_directory / DATABASE_NAME, is_full_backup)
        if attachments.is_storage_external():
            attachments.upload_files(staging_directory / attachments.DIRECTORY_NAME)
            shutil.rmtree(staging_directory / attachments.DIRECTORY_NAME, ignore_errors=True)
        old_home = _replace_home(staging_directory, is_full_backup)
    if settings.IS_CLUSTERED:
        # The key or the storage may differ from those of the machines in the backup.
        write_storage_marker(get_secret_key(settings.HOME))
    if is_full_backup:
        lines += restore_worktrees(old_home / "tickets")
    return [
        _("Restored. What was here before is in %s.") % old_home,
        *lines,
        _("Passwords, tokens and senders are as they were then. Revoke again any that you revoked since."),
    ]


def _preserve_local_settings(env_path: Path) -> None:
    local_values = dotenv_values(settings.HOME / ENV_FILE_NAME, encoding="utf-8-sig", interpolate=False)
    backup_values = dotenv_values(env_path, encoding="utf-8-sig", interpolate=False)
    for name in PRESERVED_SETTINGS:
        if (local_value := local_values.get(name)) and local_value != backup_values.get(name):
            set_key(env_path, name, local_value, encoding="utf-8-sig")
        elif backup_values.get(name) and not local_value:
            unset_key(env_path, name, encoding="utf-8-sig")


def _prepare_database(database_path: Path, is_full_backup: bool) -> list[str]:
    sequences = _read_current_sequences()
    try:
        with open_sqlite(database_path):
            check_superchat_database()
            migrate_if_needed()
            advance_numbering(*sequences)
            if is_full_backup:
                # A backup omits the files that the preparation command installed.
                Ticket.objects.update(is_prepared=False)
                if Machine.objects.count() == 1:
                    # That machine made the backup, so its session directories are now in this home.
                    Machine.objects.all().delete()
            return cancel_pending_work()
    except DatabaseError as error:
        raise InvalidRequestError(_("Its database is damaged: %s.") % error) from error


def _read_current_sequences() -> tuple[int, dict[str, int]]:
    """The database that is being replaced may be missing or damaged."""
    if settings.IS_CLUSTERED or get_database_path().exists():
        with suppress(DatabaseError):
            return counters.read_values()[counters.CHANGE_NUMBER], get_last_ids(connections[DEFAULT_DB_ALIAS])
    return 0, {}


def _replace_home(staging_directory: Path, is_full_backup: bool) -> Path:
    """Remove the SQLite file first and install it last, so that a crash never pairs it with the wrong key."""
    old_home = Path(mkdtemp(prefix=f"replaced-{format_current_time()}-", dir=get_backup_directory()))
    moves = []
    if is_full_backup:
        moves += [(path, old_home / path.name) for path in list_home_paths(settings.HOME)]
        moves += [(path, settings.HOME / path.name) for path in list_home_paths(staging_directory)]
    if settings.IS_CLUSTERED:
        save_database(old_home / DATABASE_NAME)
        with transaction.atomic():
            copy_to_postgresql(staging_directory / DATABASE_NAME)
            assign_database_to_local_machine()
            _move_with_rollback(moves)
    else:
        connection.close()
        database_path = get_database_path().resolve()
        database_moves = [
            (Path(f"{database_path}{suffix}"), old_home / f"{DATABASE_NAME}{suffix}")
            for suffix in ("", "-wal", "-shm")
        ]
        _move_with_rollback([*database_moves, *moves, (staging_directory / DATABASE_NAME, database_path)])
    return old_home


def _move_with_rollback(moves: list[tuple[Path, Path]]) -> None:
    os.sync()
    completed_moves: list[tuple[Path, Path]] = []
    try:
        for source, target in moves:
            if os.path.lexists(source):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(source, target)
                completed_moves.append((source, target))
    except BaseException:
        for source, target in reversed(completed_moves):
            shutil.move(target, source)
        raise
