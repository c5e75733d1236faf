"""Settings of the shared backends: the database, Redis and file storage.

Error messages never include a setting's URL or JSON, since it may contain a password.
"""

import json
import os
import socket
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

SQLITE_FILE_NAME = "superchat.sqlite3"
POSTGRESQL_ENGINE = "superchat.postgresql"
LOCK_TIMEOUT_SECONDS = 20
POSTGRESQL_OPTIONS = {
    "application_name": f"superchat {os.getpid()} on {socket.gethostname()}",
    "connect_timeout": 5,
    # Detect a dead server in seconds. The system's default TCP keepalive takes hours.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 2,
    "tcp_user_timeout": 20_000,
    "pool": {"min_size": 1, "max_size": 20, "timeout": 3, "reconnect_timeout": 1},
}


def build_database_settings(home: Path) -> dict[str, Any]:
    url = os.environ.get("SUPERCHAT_DATABASE_URL", "").strip()
    if not url:
        return build_sqlite_settings(home / SQLITE_FILE_NAME)
    if url.startswith("sqlite:///"):
        path = home / environ.Env.db_url_config(url)["NAME"]
        if not path.parent.is_dir():
            raise ImproperlyConfigured(f"SUPERCHAT_DATABASE_URL: the directory {path.parent} does not exist.")
        return build_sqlite_settings(path)
    if _is_url(url, "postgres", "postgresql") and (url_config := environ.Env.db_url_config(url))["NAME"]:
        return {
            **url_config,
            "ENGINE": POSTGRESQL_ENGINE,
            "OPTIONS": POSTGRESQL_OPTIONS | url_config.get("OPTIONS", {}),
        }
    raise ImproperlyConfigured(
        "SUPERCHAT_DATABASE_URL must look like postgresql://user:password@host/name or "
        "sqlite:////path/to/file.sqlite3. In a password, write / ? # as %2F %3F %23."
    )


def build_sqlite_settings(path: Path) -> dict[str, Any]:
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": path,
        "OPTIONS": {
            # A deferred transaction that upgrades to a write fails at once instead of waiting for the lock.
            "transaction_mode": "IMMEDIATE",
            "timeout": LOCK_TIMEOUT_SECONDS,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
        },
    }


def get_redis_url() -> str:
    url = os.environ.get("SUPERCHAT_REDIS_URL", "").strip()
    if url and not _is_url(url, "redis", "rediss", "unix"):
        raise ImproperlyConfigured("SUPERCHAT_REDIS_URL must look like redis://:password@host:6379/0.")
    return url


def build_storage_settings() -> dict[str, Any]:
    """SUPERCHAT_STORAGE is a directory, or an entry of Django's STORAGES as JSON."""
    default_settings: dict[str, Any] = {"BACKEND": "chat.utils.storage.DurableStorage"}
    if not (value := os.environ.get("SUPERCHAT_STORAGE", "").strip()):
        return default_settings
    if value.startswith(("/", "~/")):
        # Never create the directory: if its disk is unmounted, other machines would not see the files.
        if not (directory := Path(value).expanduser()).is_dir():
            raise ImproperlyConfigured(f"SUPERCHAT_STORAGE: the directory {directory} does not exist.")
        return default_settings | {"OPTIONS": {"location": directory}}
    try:
        entry = json.loads(value)
    except ValueError:
        entry = None
    if isinstance(entry, dict) and isinstance(entry.get("BACKEND"), str):
        return entry
    raise ImproperlyConfigured(
        'SUPERCHAT_STORAGE must be a full path, or JSON such as {"BACKEND": "…", "OPTIONS": {}}.'
    )


def _is_url(url: str, *schemes: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in schemes and parts.port != 0 and not parts.fragment and "@" not in parts.path
    except ValueError:
        return False
