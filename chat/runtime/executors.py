"""Thread pools for blocking calls from async code. Their threads keep their database connections open."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

from django.db import Error, OperationalError, connection
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from chat.utils.languages import bind_language

RECONNECT_DELAY_SECONDS = 0.2

_database_executor = ThreadPoolExecutor(1, "database")
_read_executor = ThreadPoolExecutor(4, "read")
_index_executor = ThreadPoolExecutor(1, "indexing")
_git_executor = ThreadPoolExecutor(3, "git")
_heartbeat_executor = ThreadPoolExecutor(1, "heartbeat")


@receiver(connection_created)
def _keep_savepoints_in_memory(connection: BaseDatabaseWrapper, **_: object) -> None:
    """Avoid a temporary file per channel message. Other threads' transactions may be too large for memory."""
    if connection.vendor == "sqlite" and threading.current_thread().name.startswith("database"):
        connection.connection.execute("PRAGMA temp_store=MEMORY")


async def run_in_database_thread[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run an action or a fast query. All callers share one thread, so `function` must not be slow."""
    return await _run_in_executor(_database_executor, partial(function, *args, **kwargs))


async def run_in_read_pool[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a large query, Markdown rendering or file I/O without delaying writes."""
    return await _run_in_executor(_read_executor, partial(function, *args, **kwargs))


async def run_in_index_thread[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run search indexing on one thread, because each indexing thread retains megabytes of cache and heap."""
    return await _run_in_executor(_index_executor, partial(function, *args, **kwargs))


async def run_in_heartbeat_thread[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a heartbeat write on a dedicated thread, so that it never queues behind other calls."""
    return await _run_in_executor(_heartbeat_executor, partial(function, *args, **kwargs))


async def run_in_git_pool[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a merge or discard, which can take minutes and records its progress in the database."""
    return await _run_in_executor(_git_executor, partial(function, *args, **kwargs))


async def run_in_thread[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, but keeps the active language. `function` must not use the database."""
    return await _run_in_executor(None, partial(function, *args, **kwargs))


def is_connection_lost(error: Error) -> bool:
    """Only PostgreSQL errors have `sqlstate`, which is None if the server sent no response."""
    if (code := getattr(error.__cause__, "sqlstate", "")) is None:
        return isinstance(error, OperationalError)
    # Connection exception, server shutdown, or idle-in-transaction timeout.
    return code.startswith(("08", "57P", "25P03"))


async def _run_in_executor[T](executor: ThreadPoolExecutor | None, call: Callable[[], T]) -> T:
    """Retry `call` after a lost connection, so that services and turns survive a PostgreSQL restart."""
    loop = asyncio.get_running_loop()
    while True:
        try:
            return await loop.run_in_executor(
                executor, copy_context().run, _call_with_connection_reset, bind_language(call)
            )
        except Error as error:
            if not is_connection_lost(error):
                raise
        await asyncio.sleep(RECONNECT_DELAY_SECONDS)


def _call_with_connection_reset[T](call: Callable[[], T]) -> T:
    try:
        return call()
    except Error as error:
        if is_connection_lost(error):
            connection.close()
        raise
