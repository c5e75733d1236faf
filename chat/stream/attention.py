"""Actions that set the `unread` and `needs_you` flags of messages."""

from django.db.models import QuerySet

from chat.models import Message
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType


@action
def mark_read(messages: QuerySet[Message]) -> None:
    if messages.filter(unread=True).update(unread=False):
        record_change(ChangeType.ATTENTION)


@action
def set_needs_you(messages: QuerySet[Message], needs_you: bool) -> None:
    if messages.filter(needs_you=not needs_you).update(needs_you=needs_you):
        record_change(ChangeType.ATTENTION)
