"""Selects a place's next delivery, and resolves its recipients and parts. All functions here block."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass

from django.db.models import F, Q, QuerySet
from django.utils.translation import gettext as _

from bridges.actions import outbox as actions
from bridges.actions.connections import Lease
from bridges.actions.inbound import BUTTON_ID_PREFIX
from bridges.actions.places import query_held_delivery_id
from bridges.models import Channel, ChannelPlace, RemoteMessage, Sender
from bridges.parts import Part, can_compose_inline, compose_parts
from bridges.transport import Transport
from chat.models import Approval, Delivery, Message
from chat.utils.compiled_queries import compiled_query, get_first

# The number of sends in a quota that are reserved for approvals, in addition to one full answer.
RESERVED_APPROVAL_QUOTA = 3
# A delivery rejected this many times may itself cause the rejections, so later deliveries skip it.
SUSPECT_REJECTION_COUNT = 2


@dataclass(frozen=True)
class DeliveryJob:
    """A snapshot of a place's next delivery."""

    place: ChannelPlace
    delivery: Delivery
    reply_to: str
    ping: list[str]
    approval: int | None
    new_parts: Sequence[Part] = ()  # Composed and stored for this job, so never attempted.


class DeliveryQueue:
    def __init__(self, channel: Channel, lease: Lease, transport: Transport) -> None:
        self._channel = channel
        self._lease = lease
        self._transport = transport

    def list_pending(self, active_place_ids: Container[int]) -> list[tuple[int, DeliveryJob | None]]:
        """Return (place id, next job) for places with open deliveries. Active places get None as job."""
        return [
            (place_id, None if place_id in active_place_ids else self.get_next_job(place_id))
            for place_id in query_pending_place_ids(self._channel.pk)
        ]

    def get_next_job(self, place_id: int) -> DeliveryJob | None:
        """Hold the deliveries that cannot be sent now, and return a job for the first sendable delivery."""
        # Check the lease: after a takeover, the new holder may be sending the same part.
        self._lease.get_connection()
        if not (place := get_first(_query_place(place_id))):
            return None
        delivery = get_first(_query_first_pending_delivery(place_id))
        if query_held_delivery_id(place_id) or (
            delivery and self._get_remaining_quota(place, is_essential=False) == 0
        ):
            delivery = self._find_sendable_delivery(place)
        if not delivery:
            return None
        return DeliveryJob(
            place,
            delivery,
            *self._resolve_addressing(place, delivery),
            self._compose_parts_inline(place, delivery),
        )

    def _compose_parts_inline(self, place: ChannelPlace, delivery: Delivery) -> list[Part]:
        message, parts = delivery.message, []
        if (
            delivery.parts is None
            and can_compose_inline(self._channel, message)
            and not self.is_too_short(message)
        ):
            with suppress(Exception):  # `DeliveryWorker` composes again and records the error.
                parts = self.compose_parts(place, delivery)
        return parts if parts and actions.store_parts(self._lease, delivery, parts) else []

    def _find_sendable_delivery(self, place: ChannelPlace) -> Delivery | None:
        queue = _get_open_deliveries(place.pk)
        suspect_filter = Q(state=Delivery.State.HELD, rejection_count__gte=SUSPECT_REJECTION_COUNT)
        if overtaken_delivery := next(filter(is_overtaken, queue.filter(suspect_filter)), None):
            return overtaken_delivery
        queue = queue.exclude(suspect_filter)
        if rejected_delivery := queue.filter(state=Delivery.State.HELD, rejection_count__gt=0).first():
            later_deliveries = queue.filter(pk__gt=rejected_delivery.pk, state=Delivery.State.PENDING)
            if later_delivery_ids := list(later_deliveries.values_list("pk", flat=True)):
                actions.hold_deliveries(
                    self._lease, place, later_delivery_ids, rejected_delivery.error, was_rejected=False
                )
            queue = queue.filter(pk__lt=rejected_delivery.pk)
        if self._get_remaining_quota(place, is_essential=False) == 0:
            queue = queue.filter(pk__in=self._reserve_quota(place, list(queue)))
        return queue.first()

    def _get_remaining_quota(self, place: ChannelPlace, is_essential: bool) -> int | None:
        """Return the number of sends left in the quota, or None if the transport has no quota."""
        spec = self._channel.spec
        if spec.quota is None:
            return None
        reserved_quota = 0 if is_essential else spec.max_parts + RESERVED_APPROVAL_QUOTA
        return max(spec.quota - place.sent_count_since_received - reserved_quota, 0)

    def _reserve_quota(self, place: ChannelPlace, queue: list[Delivery]) -> list[int]:
        """Hold the nonessential deliveries in `queue`, and return the ids of the essential deliveries."""
        nonessential_deliveries = [delivery for delivery in queue if not _is_essential(delivery)]
        if pending_ids := [
            delivery.pk for delivery in nonessential_deliveries if delivery.state == Delivery.State.PENDING
        ]:
            reason = _("Kept back to leave room for answers. It goes when the person next writes.")
            actions.hold_deliveries(self._lease, place, pending_ids, reason, was_rejected=False)
        return [delivery.pk for delivery in queue if _is_essential(delivery)]

    def _resolve_addressing(
        self, place: ChannelPlace, delivery: Delivery
    ) -> tuple[str, list[str], int | None]:
        """Return the remote id to reply to, the user ids to ping, and the approval number."""
        message, prompt_message = delivery.message, delivery.message.reply_to
        if not prompt_message:
            rejected_message = RemoteMessage.objects.filter(message=message, is_outbound=False).first()
            return _get_reply_target_id(rejected_message.remote_id if rejected_message else ""), [], None
        if prompt_message.place_id != place.pk:
            return "", [], None
        if message.kind == Message.Kind.APPROVAL and (
            approval := Approval.objects.filter(message=message).first()
        ):
            approvers = self._channel.senders.filter(role__in=Sender.APPROVER_ROLES).order_by("pk")
            if not place.group:
                approvers = approvers.filter(pk=place.peer_id or 0)
            return (
                prompt_message.external_id,
                list(approvers.values_list("external_id", flat=True)),
                approval.pk,
            )
        ping_user_ids = [prompt_message.sender_id] if message.role == Message.Role.AGENT else []
        return _get_reply_target_id(prompt_message.external_id), ping_user_ids, None

    def is_too_short(self, message: Message) -> bool:
        return _is_plain_answer(message) and len(message.text.strip()) < self._channel.min_reply_chars

    def compose_parts(self, place: ChannelPlace, delivery: Delivery) -> list[Part]:
        max_text_parts = self._channel.spec.max_parts
        if (remaining_quota := self._get_remaining_quota(place, _is_essential(delivery))) is not None:
            max_text_parts = min(max_text_parts, max(remaining_quota, 2))
        return compose_parts(self._channel, self._transport, delivery.message, max_text_parts)


def is_overtaken(delivery: Delivery) -> bool:
    """Return whether `delivery` was rejected repeatedly while a later delivery was sent.

    An overtaken delivery gets one final attempt.
    """
    later_deliveries = Delivery.objects.filter(
        place=delivery.place_id, state=Delivery.State.SENT, pk__gt=delivery.pk
    )
    is_suspect = delivery.state == Delivery.State.HELD and delivery.rejection_count >= SUSPECT_REJECTION_COUNT
    return is_suspect and later_deliveries.exists()


def _get_open_deliveries(place_id: int) -> QuerySet[Delivery]:
    # `+ 0` keeps SQLite from ordering by an index that scans the place's entire delivery history.
    queue = Delivery.objects.filter(place=place_id, state__in=Delivery.OPEN).order_by(F("pk") + 0)
    return queue.select_related("place", "message__reply_to")


@compiled_query
def _query_first_pending_delivery(place_id: int) -> QuerySet[Delivery]:
    pending_deliveries = Delivery.objects.filter(place=place_id, state=Delivery.State.PENDING).order_by("pk")
    return pending_deliveries.select_related("place", "message__reply_to")[:1]


@compiled_query
def _query_place(place_id: int) -> QuerySet[ChannelPlace]:
    return ChannelPlace.objects.filter(pk=place_id)


@compiled_query
def query_pending_place_ids(channel_id: int) -> QuerySet[ChannelPlace, int]:
    place_ids = Delivery.objects.filter(state__in=Delivery.OPEN).values("place").distinct()
    return ChannelPlace.objects.filter(pk__in=place_ids, channel=channel_id).values_list("pk", flat=True)


def _is_essential(delivery: Delivery) -> bool:
    """Return whether `delivery` is an answer, approval or failure notice for a prompt from its own place."""
    message = delivery.message
    if message.place_id != delivery.place_id:
        return False
    if message.role == Message.Role.AGENT or message.kind == Message.Kind.APPROVAL:
        return True
    failed_deliveries = Delivery.objects.filter(place=delivery.place_id, state=Delivery.State.FAILED)
    return (
        bool(message.reply_to_id) and failed_deliveries.filter(message__reply_to=message.reply_to_id).exists()
    )


def _is_plain_answer(message: Message) -> bool:
    is_answer = message.role == Message.Role.AGENT and message.kind in ("", Message.Kind.RETRY)
    return is_answer and not message.has_files


def _get_reply_target_id(external_id: str) -> str:
    return "" if external_id.startswith(BUTTON_ID_PREFIX) else external_id
