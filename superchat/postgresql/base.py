"""Accepts every value that SQLite accepts, so that no message fails only on PostgreSQL."""

import json
import threading
from typing import Any

import psycopg
from django.db.backends.postgresql import base, operations
from psycopg.abc import Buffer
from psycopg.types.string import StrDumperUnknown
from psycopg_pool import ConnectionPool, PoolTimeout

from chat.utils.text import sanitize_text
from superchat.conf.backends import LOCK_TIMEOUT_SECONDS

# A process that hangs in a write transaction would block the others, which all lock one counter row.
SET_TIMEOUTS_SQL = (
    f"SET lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'; SET idle_in_transaction_session_timeout = '10s'"
)

_pool_semaphores: dict[ConnectionPool, threading.Semaphore] = {}


class _SanitizingTextDumper(StrDumperUnknown):
    def dump(self, obj: str) -> Buffer | None:
        return super().dump(sanitize_text(obj) if "\0" in obj else obj)


def _sanitize_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {_sanitize_json(key): _sanitize_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_sanitize_json, value))
    return sanitize_text(value) if isinstance(value, str) else value


class _Operations(operations.DatabaseOperations):
    def adapt_json_value(self, value: Any, encoder: type[json.JSONEncoder] | None) -> Any:
        return super().adapt_json_value(_sanitize_json(value), encoder)


class DatabaseWrapper(base.DatabaseWrapper):
    data_types = {**base.DatabaseWrapper.data_types, "CharField": "varchar"}  # No length limit.
    ops_class = _Operations

    def get_connection_params(self) -> dict[str, Any]:
        parameters = super().get_connection_params()
        parameters["context"].register_dumper(str, _SanitizingTextDumper)
        return parameters

    def _configure_connection(self, connection: Any) -> bool:
        """Use SET, because PgBouncer rejects startup options and the URL's options would override them."""
        super()._configure_connection(connection)  # type: ignore[misc]
        connection.execute(SET_TIMEOUTS_SQL)
        return True  # Tells Django to commit.

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """Bursts wait on the semaphore, so that the pool's short timeout indicates only a server outage."""
        if not self.pool:
            return super().get_new_connection(conn_params)
        if not self._pool_semaphore.acquire(timeout=LOCK_TIMEOUT_SECONDS):
            raise psycopg.OperationalError("Every connection of this process is busy.")
        try:
            return self._get_healthy_connection(conn_params)
        except BaseException:
            self._pool_semaphore.release()
            raise

    def _close(self) -> None:
        is_pooled = self.connection is not None and self.pool
        try:
            super()._close()  # type: ignore[misc]
        finally:
            if is_pooled:
                self._pool_semaphore.release()

    @property
    def _pool_semaphore(self) -> threading.Semaphore:
        return _pool_semaphores.setdefault(self.pool, threading.Semaphore(self.pool.max_size))

    def _get_healthy_connection(self, conn_params: dict[str, Any]) -> Any:
        try:
            connection = super().get_new_connection(conn_params)
        except PoolTimeout:
            psycopg.connect(**conn_params).close()  # Raises the connection error that the pool hides.
            raise
        try:
            ConnectionPool.check_connection(connection)
        except psycopg.OperationalError:
            # After a server restart all connections are stale, and the pool's check backs off after each.
            self.pool.putconn(connection)
            self.pool.check()
            return self._get_healthy_connection(conn_params)
        return connection
