"""Actions that record the result of each delivery attempt."""

from collections.abc import Sequence
from datetime import timedelta

from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from bridges.actions.connections import Lease
from bridges.actions.masking import mask_reason
from bridges.models import ChannelPlace, PendingThread, RemoteMessage
from bridges.parts import Part
from chat.models import Approval, Delivery, Message
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.stream.deliveries import update_deliveries
from chat.stream.messages import post_notice
from chat.utils.text import escape_markdown, format_code_span, sanitize_text


def _get_open_deliveries(lease: Lease, *delivery_ids: int) -> QuerySet[Delivery]:
    lease.get_connection()
    return Delivery.objects.filter(pk__in=delivery_ids, state__in=Delivery.OPEN)


@action
def store_parts(lease: Lease, delivery: Delivery, parts: Sequence[Part]) -> bool:
    """Store `parts` before the first send, so stored parts mean that a send may have been attempted."""
    lease.get_connection()
    return bool(
        Delivery.objects.filter(pk=delivery.pk, state__in=Delivery.OPEN).update(parts=list(map(vars, parts)))
    )


@action
def record_post(channel_id: int, address: str, remote_id: str, message_id: int | None = None) -> None:
    """Record a sent message. Needs no lease: the send happened, whichever process holds the lease now."""
    remote_id = sanitize_text(remote_id)[:200]
    place_query = ChannelPlace.objects.filter(channel=channel_id, address=address)
    if (
        place_query.update(
            sent_count_since_received=F("sent_count_since_received") + 1, last_sent_id=remote_id
        )
        and remote_id
    ):
        record_sent_id(channel_id, remote_id, message_id)


@action
def record_sent_id(channel_id: int, remote_id: str, message_id: int | None = None) -> None:
    message = Message.objects.filter(pk=message_id or 0).only("pk").first()
    RemoteMessage.objects.create(
        channel_id=channel_id, remote_id=remote_id[:200], is_outbound=True, message=message
    )


@action
def record_part(
    place: ChannelPlace, delivery: Delivery, part_index: int, part_count: int, remote_id: str
) -> None:
    record_post(place.channel_id, place.address, remote_id, delivery.message_id)
    message = delivery.message
    if (
        message.kind == Message.Kind.TICKET
        and message.ticket_id
        and place.is_default_conversation
        and place.group
    ):
        PendingThread.objects.get_or_create(
            ticket_id=message.ticket_id, defaults={"place": place, "remote_id": remote_id}
        )
    unrecorded_delivery = Delivery.objects.filter(pk=delivery.pk, parts_sent=part_index)
    progress_fields = {"parts_sent": part_index + 1, "attempts": 0, "rejection_count": 0, "error": ""}
    if part_index + 1 == part_count:
        update_deliveries(
            unrecorded_delivery, state=Delivery.State.SENT, ended_at=timezone.now(), **progress_fields
        )
        record_change(ChangeType.PROGRESS)
    elif delivery.error:
        update_deliveries(unrecorded_delivery, **progress_fields)
    else:
        unrecorded_delivery.update(**progress_fields)


@action
def postpone_delivery(lease: Lease, delivery: Delivery, reason: str, delay_seconds: float) -> None:
    update_deliveries(
        _get_open_deliveries(lease, delivery.pk),
        state=Delivery.State.PENDING,
        attempts=F("attempts") + 1,
        error=mask_reason(reason),
        due_at=timezone.now() + timedelta(seconds=delay_seconds),
    )


@action
def hold_deliveries(
    lease: Lease, place: ChannelPlace, delivery_ids: Sequence[int], reason: str, was_rejected: bool
) -> None:
    """Set the deliveries to HELD. `was_rejected` increments their `rejection_count`."""
    if not ChannelPlace.objects.filter(pk=place.pk, last_received_at=place.last_received_at).exists():
        return  # A message arrived after `place` was loaded, which lifts the block.
    held_fields = {
        "state": Delivery.State.HELD,
        "attempts": F("attempts") + 1 if was_rejected else 0,
        "rejection_count": F("rejection_count") + 1 if was_rejected else 0,
        "error": mask_reason(reason),
    }
    update_deliveries(_get_open_deliveries(lease, *delivery_ids), **held_fields)
    record_change(ChangeType.CONNECTIONS, ChangeType.PROGRESS)


@action
def close_unsent_delivery(lease: Lease, delivery: Delivery, state: Delivery.State, reason: str) -> bool:
    record_change(ChangeType.PROGRESS)
    closed_fields = {"state": state, "error": mask_reason(reason), "ended_at": timezone.now()}
    return bool(update_deliveries(_get_open_deliveries(lease, delivery.pk), **closed_fields))


@action
def fail_delivery(lease: Lease, delivery: Delivery, reason: str) -> None:
    """Set `delivery` to FAILED. Post a failure notice only for an agent reply or an approval request."""
    message = delivery.message
    should_notify = message.role == Message.Role.AGENT or message.kind == Message.Kind.APPROVAL
    if close_unsent_delivery(lease, delivery, Delivery.State.FAILED, reason) and should_notify:
        with delivery.place.override_language():
            text = _build_failure_notice(delivery, escape_markdown(mask_reason(reason)))
        post_notice(
            delivery.place, text, reply_to=Message.objects.filter(pk=message.reply_to_id or 0).first()
        )


def _build_failure_notice(delivery: Delivery, reason: str) -> str:
    if approval := Approval.objects.filter(message=delivery.message_id).first():
        text = _("Approval %(n)d could not be shown here in full. Read it in the panel first. %(reason)s")
        return text % {"n": approval.pk, "reason": reason}
    parts, part_index = Delivery.objects.values_list("parts", "parts_sent").get(pk=delivery.pk)
    if file_name := parts and part_index < len(parts) and parts[part_index]["file_name"]:
        reason = f"{format_code_span(file_name)}: {reason}"
    return _("A message for you could not be sent here in full. It is in the panel. %s") % reason
