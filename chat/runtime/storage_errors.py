"""Transient storage errors, such as a full disk or a locked database. Recovery needs no restart."""

import errno
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from django.db import Error, OperationalError, connection
from django.utils.translation import gettext as _

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
SHORT_LOCK_TIMEOUT_MS = 250


class _ThreadState(threading.local):
    has_lock_timed_out = False


_thread_state = _ThreadState()


def is_storage_error(error: BaseException | None) -> bool:
    return isinstance(error, OperationalError) or (
        isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS
    )


def describe_storage_error(error: BaseException) -> str:
    """Return a message that is safe to show to any user, unlike `str(error)`."""
    if isinstance(error, OSError) or _get_sqlite_error_name(error).startswith(
        ("SQLITE_FULL", "SQLITE_IOERR")
    ):
        return _("Superchat's disk is full or cannot be written.")
    if _is_lock_timeout(error):
        return _("Superchat's database is locked by another program.")
    return _("Superchat's database is unavailable.")


def describe_failed_write(error: BaseException) -> str:
    return _("Not stored. %s Try again later.") % describe_storage_error(error)


@contextmanager
def use_short_lock_timeout() -> Iterator[None]:
    """Wrap a write. After a lock timeout, this thread uses `SHORT_LOCK_TIMEOUT_MS` until a write succeeds.

    Otherwise the full timeouts of the writes queued on a shared thread would add up to minutes.
    """
    try:
        with _shorten_lock_timeout() if _thread_state.has_lock_timed_out else nullcontext():
            yield
    except OperationalError as error:
        _thread_state.has_lock_timed_out |= _is_lock_timeout(error)
        raise
    _thread_state.has_lock_timed_out = False


@contextmanager
def _shorten_lock_timeout() -> Iterator[None]:
    """Restores the timeout on exit, because another thread may reuse a pooled connection."""
    is_sqlite = connection.vendor == "sqlite"
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA busy_timeout" if is_sqlite else "SHOW lock_timeout")
        previous_timeout = cursor.fetchone()[0]
        set_timeout_sql = "PRAGMA busy_timeout = '{}'" if is_sqlite else "SET lock_timeout = '{}'"
        cursor.execute(set_timeout_sql.format(SHORT_LOCK_TIMEOUT_MS))
        try:
            yield
        finally:
            with suppress(Error):  # A lost connection has no setting to restore.
                cursor.execute(set_timeout_sql.format(previous_timeout))


def _is_lock_timeout(error: BaseException) -> bool:
    timed_out_on_postgresql = getattr(error.__cause__, "sqlstate", "") == "55P03"
    return timed_out_on_postgresql or _get_sqlite_error_name(error).startswith("SQLITE_BUSY")


def _get_sqlite_error_name(error: BaseException) -> str:
    return getattr(error.__cause__, "sqlite_errorname", "")


def strip_storage_traceback(record: logging.LogRecord) -> bool:
    """A logging filter that drops storage errors' tracebacks, so that client retries do not flood the log."""
    if record.exc_info and is_storage_error(error := record.exc_info[1]):
        record.msg, record.args, record.exc_info = f"{record.getMessage()} ({error})", None, None
    return True
