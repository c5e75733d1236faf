"""Change notifications. They have no payload: a notified listener queries the database."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from django.db import DatabaseError, connection

from chat.runtime import counters
from chat.runtime.counters import ChangeType
from chat.utils.text import collapse_whitespace

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.05
RELAYED_POLL_INTERVAL_SECONDS = 0.5  # Only detects changes that bypass the relay, as a command's do.

publish_remote: Callable[[list[str], int], None] | None = None  # Set while the relay is connected.


class Listener:
    def __init__(self, change_types: Collection[ChangeType] = ()) -> None:
        self.change_types = frozenset(change_types)
        self.loop = asyncio.get_running_loop()
        self._notified: set[ChangeType] = set()
        self._event = asyncio.Event()

    def wake(self, *change_types: ChangeType) -> None:
        self._notified.update(change_types)
        self._event.set()

    async def wait(self, timeout_seconds: float | None = None) -> set[ChangeType]:
        """Return the change types notified since the last call, or an empty set after `timeout_seconds`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                await self._event.wait()
        self._event.clear()
        notified_types, self._notified = self._notified, set()
        return notified_types


_lock = threading.Lock()
_listeners: set[Listener] = set()
_last_notified: dict[ChangeType, int] = {}
_poller_thread: threading.Thread | None = None


@contextmanager
def subscribe(*change_types: ChangeType) -> Iterator[Listener]:
    """Yield a listener for commits by any process. Subscribe before querying, so that no change is missed."""
    global _poller_thread
    listener = Listener(change_types)
    with _lock:
        _listeners.add(listener)
        if not _poller_thread:
            _poller_thread = threading.Thread(target=_poll_counters, name="counter-poller", daemon=True)
            _poller_thread.start()
    try:
        yield listener
    finally:
        with _lock:
            _listeners.remove(listener)


def notify_all(change_types: Collection[ChangeType], change_number: int) -> None:
    notify_local(change_types, change_number)
    if publish := publish_remote:
        publish(list(map(str, change_types)), change_number)


def notify_local(change_types: Collection[ChangeType], change_number: int) -> None:
    with _lock:
        _last_notified.update(dict.fromkeys(change_types, change_number))
        for listener in _listeners:
            if matching_types := listener.change_types.intersection(change_types):
                listener.loop.call_soon_threadsafe(listener.wake, *matching_types)


def _poll_counters() -> None:
    global _poller_thread
    previous_counters: dict[str, int] = {}
    is_failing = False
    while True:
        with _lock:
            if not _listeners:
                _poller_thread = None
                break
        try:
            counter_values = counters.read_values()
        except DatabaseError as error:
            if not is_failing:
                logger.warning("Cannot read the database, and will retry: %s", collapse_whitespace(error))
            is_failing = True
            connection.close()
            time.sleep(RELAYED_POLL_INTERVAL_SECONDS)
            continue
        if is_failing:
            logger.info("The database is reachable again.")
        is_failing = False
        for change_type in ChangeType:
            if counter_values[change_type] not in (
                previous_counters.get(change_type, 0),
                _last_notified.get(change_type),
            ):
                notify_local([change_type], counter_values[change_type])
        previous_counters = counter_values
        time.sleep(RELAYED_POLL_INTERVAL_SECONDS if publish_remote else POLL_INTERVAL_SECONDS)
    connection.close()
