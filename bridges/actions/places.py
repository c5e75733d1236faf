"""Synchronization of `Place` rows with their channels. These functions run inside other actions."""

from contextlib import suppress

from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from bridges.actions.turns import stop_channel_turns
from bridges.models import Channel, ChannelPlace, Connection, Sender
from bridges.transport import Conversation
from chat.models import Delivery, Place, UnreadableSecretError
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.stream.deliveries import update_deliveries
from chat.utils.compiled_queries import compiled_query, get_first, update_row
from chat.utils.text import sanitize_text


def get_or_create_place(
    channel: Channel, conversation: Conversation, sender: Sender | None = None
) -> ChannelPlace:
    """Get or create the place for `conversation`, and update its name, group flag and peer (`sender`)."""
    place = get_first(_query_place_by_address(channel.pk, conversation.address))
    if not place:
        key = f"{ChannelPlace.KEY_PREFIX}{channel.pk}/{channel.transport}/{conversation.address}"
        place = ChannelPlace(
            channel=channel, place=Place.objects.get_or_create(key=key)[0], address=conversation.address
        )
    previous_values = (place.name, place.group, place.is_account_holder_chat, place.peer_id)
    if sender or not place.last_received_at:  # Values from a message take precedence over the settings.
        place.name, place.group = sanitize_text(conversation.name)[:200], conversation.group
    place.is_account_holder_chat = place.is_account_holder_chat or conversation.is_account_holder_chat
    if sender:
        place.peer = None if conversation.group else sender
    if previous_values != (place.name, place.group, place.is_account_holder_chat, place.peer_id):
        place.save()
        _sync_place(channel, place)
    return place


@compiled_query
def _query_place_by_address(channel_id: int, address: str) -> QuerySet[ChannelPlace]:
    return ChannelPlace.objects.filter(channel=channel_id, address=address).select_related("place", "peer")


def link_thread_to_ticket(channel: Channel, thread: ChannelPlace, ticket_id: int) -> None:
    thread.place.ticket_id = ticket_id
    _sync_place(channel, thread)


def refresh_places(channel: Channel) -> None:
    """Update the places of `channel` after a change to its settings, login or senders."""
    with suppress(UnreadableSecretError):  # The channel's state reports this error.
        credentials = Connection.objects.get(channel=channel).decrypt_credentials()
        conversation = channel.spec.get_default_conversation(channel.decrypt_settings(), credentials)
        channel.places.update(is_default_conversation=False)
        if conversation:
            channel.places.filter(pk=get_or_create_place(channel, conversation).pk).update(
                is_default_conversation=True
            )
    for place in channel.places.select_related("place", "peer"):
        _sync_place(channel, place)


def _sync_place(channel: Channel, place: ChannelPlace) -> None:
    chat_place = place.place
    chat_place.type = channel.type
    chat_place.name = channel.name if place.is_default_conversation else f"{channel.name} / {place.name}"
    chat_place.private = _is_private(channel, place)
    chat_place.group = place.group
    chat_place.mirror = channel.mirror and channel.enabled and place.is_default_conversation
    chat_place.is_default = channel.is_default and channel.enabled and place.is_default_conversation
    chat_place.agent_id = channel.agent_id
    chat_place.instructions = channel.instructions
    chat_place.format_hint = channel.spec.format_hint
    chat_place.language = channel.language
    chat_place.save()


def _is_private(channel: Channel, place: ChannelPlace) -> bool:
    if place.group:
        return channel.private and bool(place.is_default_conversation or place.place.ticket_id)
    return place.peer.role == Sender.Role.OWNER if place.peer else place.is_account_holder_chat


def detach_places(channel: Channel) -> None:
    """Unlink the places of `channel` and stop its guests' turns. The messages stay in the stream."""
    stop_channel_turns(channel.pk, Q(message__from_guest=True))
    Place.objects.filter(on_channel__channel=channel).update(mirror=False, is_default=False, private=False)
    channel.places.all().delete()
    cancel_orphaned_deliveries()


def get_orphaned_deliveries() -> QuerySet[Delivery]:
    """Return open deliveries whose channel was deleted. A turn that outlives its channel creates them."""
    return Delivery.objects.filter(
        state__in=Delivery.OPEN, place__key__startswith=ChannelPlace.KEY_PREFIX, place__on_channel=None
    )


@compiled_query
def query_orphaned_delivery_id() -> QuerySet[Delivery, int]:
    return get_orphaned_deliveries().values_list("pk", flat=True)[:1]


@action
def cancel_orphaned_deliveries() -> None:
    reason = _("Its channel was removed.")
    update_deliveries(
        get_orphaned_deliveries(), state=Delivery.State.CANCELLED, error=reason, ended_at=timezone.now()
    )


def release_held_deliveries(place: ChannelPlace) -> None:
    """Reset the quota and requeue held deliveries, after an inbound message or a login lifts the block."""
    update_row(place, sent_count_since_received=0)
    if query_held_delivery_id(place.pk):
        # Keep `rejection_count`, to distinguish a second rejection from the first.
        pending_fields = {"state": Delivery.State.PENDING, "error": "", "due_at": timezone.now()}
        update_deliveries(_get_held_deliveries(place.pk), **pending_fields)
        record_change(ChangeType.DELIVERIES, ChangeType.CONNECTIONS)


def _get_held_deliveries(place_id: int) -> QuerySet[Delivery]:
    return Delivery.objects.filter(place=place_id, state=Delivery.State.HELD)


@compiled_query
def query_held_delivery_id(place_id: int) -> QuerySet[Delivery, int]:
    return _get_held_deliveries(place_id).values_list("pk", flat=True)[:1]
