"""Stopping a channel's turns when the permissions that they were accepted with are revoked."""

from django.db.models import Q

from chat.models import Turn
from chat.turns.actions import stop_turn


def stop_channel_turns(channel_id: int, condition: Q) -> None:
    """Stop the running and waiting turns that match `condition`. Runs inside another action."""
    turns = Turn.objects.filter(
        condition, state__in=Turn.OPEN, message__place__on_channel__channel=channel_id
    )
    for turn_id in list(turns.order_by("pk").values_list("pk", flat=True)):
        stop_turn(turn_id)
