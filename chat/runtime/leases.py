"""Liveness checks for lease holders: the processes that own a session or a channel connection.

A holder on this machine is checked by its file lock, and a holder on another machine by its heartbeat row.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db.models import DateTimeField, Func, QuerySet
from django.db.models.functions import Greatest, Now
from django.db.models.lookups import GreaterThan
from filelock import BaseFileLock, FileLock, Timeout

from chat.models import Heartbeat

LEASE_TIMEOUT = timedelta(seconds=15)


@contextmanager
def create_holder() -> Iterator[str]:
    """Yield a new holder id and hold its file lock, which the OS releases even if the process crashes."""
    holder = settings.MACHINE_ID + secrets.token_hex(10)
    with _create_lock(holder):
        try:
            yield holder
        finally:
            _get_lock_path(holder).unlink(missing_ok=True)


def is_holder_alive(holder: str) -> bool:
    if settings.IS_CLUSTERED and not holder.startswith(settings.MACHINE_ID):
        return has_live_heartbeat(Heartbeat.objects.filter(holder=holder))
    try:
        with _create_lock(holder):
            _get_lock_path(holder).unlink(missing_ok=True)
    except Timeout:
        return True
    return False


def has_live_heartbeat(heartbeats: QuerySet[Heartbeat]) -> bool:
    """Deletes expired `heartbeats`, so False is final. Their holder detects that at its next heartbeat."""
    if heartbeats.filter(_build_liveness_condition()).exists():
        return True
    delete_expired_heartbeats(heartbeats)
    return heartbeats.exists()


def delete_expired_heartbeats(heartbeats: QuerySet[Heartbeat]) -> None:
    heartbeats.exclude(_build_liveness_condition()).delete()


def get_live_heartbeats() -> QuerySet[Heartbeat]:
    return Heartbeat.objects.filter(_build_liveness_condition())


def _build_liveness_condition() -> GreaterThan:
    """No heartbeat is written while PostgreSQL is down, so the timeout restarts when the server starts."""
    server_started_at = Func(function="pg_postmaster_start_time", output_field=DateTimeField())
    return GreaterThan(Greatest("at", server_started_at), Now() - LEASE_TIMEOUT)


def _get_lock_path(holder: str) -> Path:
    return Path(settings.HOME, "locks", f"holder-{holder}.lock")


def _create_lock(holder: str) -> BaseFileLock:
    return FileLock(_get_lock_path(holder), blocking=False, thread_local=False)
