"""Detection of channels that share a bot or daemon, and so can receive the same message."""

from contextlib import suppress

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from bridges.models import Channel, ChannelPlace
from bridges.transport import Settings, TransportSpec
from chat.models import UnreadableSecretError
from chat.utils.compiled_queries import compiled_query


def get_source_and_address(spec: TransportSpec, settings: Settings) -> tuple[str, str]:
    """Return the source id (bot or daemon) and default address for `settings`. Either may be empty."""
    conversation = spec.get_default_conversation(settings, {})
    return spec.get_source_id(settings), conversation.address if conversation else ""


def _get_stored_source_and_address(channel: Channel) -> tuple[str, str]:
    with suppress(UnreadableSecretError):  # A channel with unreadable secrets does not run.
        return get_source_and_address(channel.spec, channel.decrypt_settings())
    return "", ""


def get_duplicate_error(spec: TransportSpec, settings: Settings, other_channels: QuerySet[Channel]) -> str:
    """Return an error if an enabled channel in `other_channels` has the same source and address, else ""."""
    if all(source_and_address := get_source_and_address(spec, settings)):
        for other_channel in other_channels.filter(enabled=True, transport=spec.name):
            if _get_stored_source_and_address(other_channel) == source_and_address:
                error = _(
                    "The channel “%s” already reads this chat through the same account, so every message "
                    "would run twice. Choose another chat, or disable one of the two."
                )
                return error % other_channel
    return ""


def find_sibling_places(channel: Channel, address: str) -> list[ChannelPlace]:
    """Return the places at `address` of the other channels that use the bot or daemon of `channel`."""
    other_places = _get_other_places(channel.pk, channel.transport, address)
    source_id = _get_stored_source_and_address(channel)[0] if other_places else ""
    return [
        place
        for place in other_places
        if source_id and _get_stored_source_and_address(place.channel)[0] == source_id
    ]


@compiled_query
def _get_other_places(channel_id: int, transport: str, address: str) -> QuerySet[ChannelPlace]:
    places = ChannelPlace.objects.filter(channel__transport=transport, address=address)
    return places.exclude(channel=channel_id).select_related("channel", "place")
