"""Starting a login on demand, from the panel or a terminal."""

from itertools import count

from django.utils.translation import get_language
from django.utils.translation import gettext as _

from bridges.actions.channels import request_login
from bridges.configuration.importer import import_channel
from bridges.models import Channel
from bridges.registry import get_specs
from chat.runtime.actions import action
from chat.utils.errors import InvalidRequestError, NotFoundError


def find_channel(channel_type: str, public_id: str) -> Channel:
    if channel := Channel.objects.filter(type=channel_type, public_id=public_id).first():
        return channel
    raise NotFoundError(_("There is no %(type)s channel “%(id)s”.") % {"type": channel_type, "id": public_id})


@action
def start_login(channel_type: str, public_id: str = "", transport: str = "") -> Channel:
    """Request a login for the channel `public_id`, else for an existing or new channel of `transport`."""
    specs = {spec.name: spec for spec in get_specs(channel_type)}
    if transport and transport not in specs:
        raise InvalidRequestError(_("transport must be one of: %s.") % ", ".join(specs))
    if public_id:
        channel = find_channel(channel_type, public_id)
    else:
        existing_channels = Channel.objects.filter(transport__in=[transport] if transport else specs)
        spec = specs[transport or next(iter(specs))]
        channel = existing_channels.order_by("-enabled", "pk").first() or import_channel(
            {
                "id": _generate_public_id(spec.name),
                "name": str(spec.label),
                "type": spec.type,
                "transport": spec.name,
                "language": get_language(),
            }
        )
    request_login(channel.pk)
    return Channel.objects.get(pk=channel.pk)


def _generate_public_id(prefix: str) -> str:
    existing_ids = set(Channel.objects.values_list("public_id", flat=True))
    candidates = (f"{prefix}-{number}" if number > 1 else prefix for number in count(1))
    return next(candidate for candidate in candidates if candidate not in existing_ids)
