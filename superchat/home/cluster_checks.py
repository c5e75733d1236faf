"""Checking that all machines share one secret key and file storage, so each can read the others' data."""

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from chat.machines.actions import register_machine
from chat.models import Machine
from chat.utils.errors import InvalidRequestError
from chat.utils.storage import read_file
from superchat.home.upgrades import acquire_startup_lock

MARKER_FILE_NAME = "superchat-installation"  # A file in the storage that holds an HMAC of the key.
MARKER_SALT = "superchat.joining"  # A stored format: existing markers were made with it.


def join_cluster() -> None:
    with acquire_startup_lock():
        try:
            stored_marker = read_file(MARKER_FILE_NAME) if default_storage.exists(MARKER_FILE_NAME) else None
            if stored_marker != _compute_marker(settings.SECRET_KEY):
                _check_no_other_machines(stored_marker)
                write_storage_marker(settings.SECRET_KEY)
        except InvalidRequestError:
            raise
        except Exception as error:  # Each storage backend raises its own exception types.
            raise InvalidRequestError(_("Cannot use the storage for files: %s.") % error) from error
        register_machine()


def write_storage_marker(secret_key: str) -> None:
    default_storage.delete(MARKER_FILE_NAME)
    default_storage.save(MARKER_FILE_NAME, ContentFile(_compute_marker(secret_key)))


def _compute_marker(secret_key: str) -> bytes:
    return salted_hmac(MARKER_SALT, MARKER_FILE_NAME, secret_key, algorithm="sha256").hexdigest().encode()


def _check_no_other_machines(stored_marker: bytes | None) -> None:
    """Count stopped machines too: after an upgrade, the misconfigured machine may start first."""
    if not (other_machine := Machine.objects.exclude(pk=settings.MACHINE_ID).order_by("name").first()):
        return
    if stored_marker:
        raise InvalidRequestError(
            _("The secret key is not that of the machine “%s”. Set SUPERCHAT_SECRET_KEY.") % other_machine
        )
    raise InvalidRequestError(
        _("The files of the machine “%s” are not in this storage. Set SUPERCHAT_STORAGE.") % other_machine
    )
