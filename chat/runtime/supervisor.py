"""Runs long-lived services, restarts them after errors, and bounds their shutdown."""

import asyncio
import logging
import os
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from django.conf import settings
from django.db import OperationalError, connection

from chat.runtime.executors import run_in_database_thread

logger = logging.getLogger(__name__)

Service = Callable[[], Awaitable[None]]

RESTART_DELAY_SECONDS = 1.0
SHUTDOWN_TIMEOUT_SECONDS = 15
AGENT_SHUTDOWN_SECONDS = 4  # Shutdown has killed the agent processes by then, even without a database.


async def supervise_service(service: Service) -> None:
    """Run `service` until cancelled, and restart it whenever it raises."""
    while True:
        try:
            # A separate task, because a failed `TaskGroup` leaves its parent task marked as cancelled.
            await asyncio.ensure_future(service())
        except Exception:
            logger.exception("%s failed and will start again.", getattr(service, "__qualname__", service))
        raise_if_cancelled()
        await asyncio.sleep(RESTART_DELAY_SECONDS)


def raise_if_cancelled() -> None:
    """Re-raise a cancellation that an error during cleanup replaced, or that the Redis client suppressed."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


async def run_with_retry[**P, T](action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run an `action` whose data must not be lost. Retries while the database is locked or the disk full."""
    while True:
        try:
            return await run_in_database_thread(action, *args, **kwargs)
        except OperationalError as error:
            logger.warning("Cannot write to the database, and will try again: %s", error)
            await asyncio.sleep(RESTART_DELAY_SECONDS)


def unwrap_exception_group(error: BaseException) -> BaseException:
    """Return the first leaf exception of `error`, which may be a nested exception group."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


async def cancel_tasks(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel the tasks and wait until they have cleaned up."""
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def run_services(services: Iterable[Service]) -> None:
    async with asyncio.TaskGroup() as group:
        for service in services:
            group.create_task(supervise_service(service))


def start_shutdown_watchdog() -> None:
    """Force an exit after `SHUTDOWN_TIMEOUT_SECONDS`. The next start then runs crash recovery."""

    def exit_after_timeout() -> None:
        started_at = time.monotonic()
        while time.monotonic() < started_at + SHUTDOWN_TIMEOUT_SECONDS:
            time.sleep(1)
            if settings.IS_CLUSTERED and not _is_database_reachable():
                time.sleep(max(0, started_at + AGENT_SHUTDOWN_SECONDS - time.monotonic()))
                logger.error("The database is unreachable. Exiting without a clean shutdown.")
                os._exit(1)
        logger.error("Shutdown timed out after %d seconds. Exiting anyway.", SHUTDOWN_TIMEOUT_SECONDS)
        os._exit(1)

    threading.Thread(target=exit_after_timeout, name="shutdown-watchdog", daemon=True).start()


def _is_database_reachable() -> bool:
    try:
        connection.ensure_connection()
    except OperationalError:
        return False
    connection.close()
    return True


def run_until_signalled(*services: Service) -> None:
    """Run `services` in a new event loop, and shut them down on SIGINT or SIGTERM."""

    async def main() -> None:
        task = asyncio.create_task(run_services(services))

        def handle_signal() -> None:
            start_shutdown_watchdog()
            task.cancel()

        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, handle_signal)
        await asyncio.wait([task])

    asyncio.run(main())
