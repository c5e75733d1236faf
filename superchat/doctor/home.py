"""Checks of the home directory and the database."""

import os
import shutil
from collections.abc import Iterator
from tempfile import TemporaryFile

from django.conf import settings
from django.contrib.auth.models import User
from django.core.files.storage import default_storage
from django.core.management import CommandError
from django.db import DatabaseError
from django.utils.translation import gettext as _

from chat.models import Attachment, Delivery, Message, Secret, UnreadableSecretError
from chat.utils.errors import InvalidRequestError
from chat.utils.text import collapse_whitespace
from superchat.backups.database_migration import check_sqlite_data_moved
from superchat.doctor.results import CheckResult, report_error, report_note, report_ok
from superchat.home.upgrades import (
    BACKUP_DIRECTORY_NAME,
    find_integrity_error,
    get_database_path,
    migrate_if_needed,
)

MIN_FREE_BYTES = 100 * 2**20


def check_home() -> Iterator[CheckResult]:
    home = settings.HOME
    try:
        with TemporaryFile(dir=home) as probe_file:
            probe_file.write(b"probe")
    except OSError as error:
        params = {"path": home, "reason": error.strerror}
        yield report_error(
            _("Cannot write to %(path)s: %(reason)s. Fix that, or set SUPERCHAT_HOME.") % params
        )
        return
    free_bytes = shutil.disk_usage(home).free
    params = {"path": home, "free": f"{free_bytes // 2**20:,}"}
    if free_bytes < MIN_FREE_BYTES:
        yield report_error(_("%(path)s has only %(free)s MiB free. Make room on its disk.") % params)
    else:
        yield report_ok(_("%(path)s is writable, with %(free)s MiB free.") % params)
    for path in sorted(home.iterdir()):
        if not os.access(path, os.R_OK | os.W_OK if path.is_dir() else os.R_OK):
            yield report_error(
                _("This user cannot use %s. Fix its owner and mode with chown and chmod.") % path
            )
    if not shutil.which("git"):
        yield report_note(_("git is not on PATH. Install it, so that tickets get branches."))


def check_database() -> CheckResult:
    """If this check returns an error, the checks of stored data are skipped."""
    if settings.IS_CLUSTERED:
        return _check_postgresql()
    path = get_database_path()
    try:
        if integrity_error := find_integrity_error():
            raise DatabaseError(integrity_error)
        migrate_if_needed()
    except (InvalidRequestError, CommandError) as error:
        return report_error(str(error))
    except DatabaseError as error:
        return report_error(
            _("Cannot use %(path)s: %(error)s.") % {"path": path, "error": error},
            _("If it is damaged, run restore with a backup, or with a copy from %s.")
            % (settings.HOME / BACKUP_DIRECTORY_NAME),
        )
    if not os.access(path, os.W_OK):
        return report_error(_("This user cannot use %s. Fix its owner and mode with chown and chmod.") % path)
    params = {"path": path, "count": Message.objects.count()}
    return report_ok(_("%(path)s is intact and up to date. Messages: %(count)d.") % params)


def _check_postgresql() -> CheckResult:
    try:
        migrate_if_needed()
        check_sqlite_data_moved()
    except (InvalidRequestError, CommandError) as error:
        return report_error(str(error))
    except DatabaseError as error:
        params = {"path": "PostgreSQL", "error": collapse_whitespace(error)}
        return report_error(_("Cannot use %(path)s: %(error)s.") % params, _("Check SUPERCHAT_DATABASE_URL."))
    return report_ok(_("PostgreSQL is up to date. Messages: %d.") % Message.objects.count())


def check_contents() -> Iterator[CheckResult]:
    if unreadable_count := sum(not _can_decrypt(secret) for secret in Secret.objects.all()):
        yield report_error(
            _("Saved secrets that secret.key cannot read: %d.") % unreadable_count,
            _("Put back the key that belongs with this database, or enter them again in the admin."),
        )
    keys = Attachment.objects.values_list("key", flat=True).iterator()
    if missing_count := sum(not default_storage.exists(key) for key in keys):
        yield report_error(
            _("Attachments that are missing from %(path)s: %(count)d.")
            % {
                "path": getattr(default_storage, "location", "") or "SUPERCHAT_STORAGE",
                "count": missing_count,
            },
            _("Copy them back from a backup, or delete their messages."),
        )
    if not User.objects.filter(is_superuser=True, is_active=True).exists():
        yield report_note(_("There is no owner yet. Run serve, and open the link that it prints."))
    if failed_count := Delivery.objects.filter(state=Delivery.State.FAILED).count():
        yield report_note(
            _("Failed deliveries: %d. Retry them under Deliveries in the admin.") % failed_count
        )


def _can_decrypt(secret: Secret) -> bool:
    try:
        secret.decrypt()
    except UnreadableSecretError:
        return False
    return True
