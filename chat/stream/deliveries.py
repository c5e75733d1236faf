from django.db.models import QuerySet
from django.utils import timezone

from chat.models import Delivery, Message
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.stream.attention import set_needs_you
from chat.stream.messages import bump_message_revision


@action
def update_deliveries(deliveries: QuerySet[Delivery], **changes: object) -> int:
    """Apply `changes` to `deliveries` and bump their messages' revisions. Return the row count."""
    previous_states = list(deliveries.values_list("message", "state"))
    if message_ids := [message_id for message_id, _state in previous_states]:
        deliveries.update(**changes)
        bump_message_revision(*message_ids)
        if changes.get("state") == Delivery.State.FAILED:
            set_needs_you(Message.objects.filter(pk__in=message_ids), True)
        elif "state" in changes and (
            previously_failed_ids := [pk for pk, state in previous_states if state == Delivery.State.FAILED]
        ):
            set_needs_you(Message.objects.filter(pk__in=previously_failed_ids), False)
    return len(message_ids)


@action
def retry_delivery(delivery_id: int) -> bool:
    """Retry immediately, starting at the first unsent part."""
    unsent_deliveries = Delivery.objects.filter(pk=delivery_id).exclude(state=Delivery.State.SENT)
    record_change(ChangeType.DELIVERIES)
    reset_fields = {
        "state": Delivery.State.PENDING,
        "attempts": 0,
        "rejection_count": 0,
        "due_at": timezone.now(),
        "ended_at": None,
    }
    return bool(update_deliveries(unsent_deliveries, **reset_fields))


@action
def cancel_delivery(delivery_id: int) -> bool:
    open_deliveries = Delivery.objects.filter(pk=delivery_id, state__in=Delivery.OPEN)
    record_change(ChangeType.DELIVERIES)
    return bool(update_deliveries(open_deliveries, state=Delivery.State.CANCELLED, ended_at=timezone.now()))
