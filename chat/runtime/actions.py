"""Every write is an action: one transaction with one change number. Listeners are notified on commit."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps

from django.db import OperationalError, connection, transaction

from chat.runtime import commit_markers, counters, notifications
from chat.runtime.counters import ChangeType
from chat.runtime.storage_errors import use_short_lock_timeout


@dataclass
class _Change:
    number: int = 0
    change_types: set[ChangeType] = field(default_factory=set)

    def notify_commit(self) -> None:
        if self.change_types:
            notifications.notify_all(self.change_types, self.number)


class _ThreadState(threading.local):
    change: _Change | None = None


_thread_state = _ThreadState()


def action[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Run `function` in a transaction. A nested action uses a savepoint and the outer change number."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        if _thread_state.change:
            with transaction.atomic():
                return function(*args, **kwargs)
        change, marker, is_outermost = _Change(), None, not connection.in_atomic_block
        try:
            with use_short_lock_timeout(), transaction.atomic():
                # Incrementing first locks the counter row, so change numbers commit in order.
                counters.increment_values({counters.CHANGE_NUMBER: 1})
                change.number = counters.read_values()[counters.CHANGE_NUMBER]
                _thread_state.change = change
                # Registered first, because a hook that raises skips the later hooks.
                transaction.on_commit(change.notify_commit)
                result = function(*args, **kwargs)
                _thread_state.change = None
                if change.change_types:
                    counters.set_values(dict.fromkeys(change.change_types, change.number))
                if connection.vendor == "postgresql":
                    marker = commit_markers.write_marker(change.number)
        except OperationalError:
            if not (marker and is_outermost and commit_markers.is_committed(marker)):
                raise
            change.notify_commit()
        finally:
            _thread_state.change = None
        return result

    return wrapper


def record_change(*change_types: ChangeType) -> int:
    """Add `change_types` to the running action. Returns its change number, for the rows' `revision`."""
    assert _thread_state.change, "Only an action may write."
    _thread_state.change.change_types.update(change_types)
    return _thread_state.change.number
