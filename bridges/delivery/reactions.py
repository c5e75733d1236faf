"""Finds the reactions on users' messages that no longer match the state of their turns."""

from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from bridges.models import ChannelPlace, Reaction
from bridges.transport import ReactionStatus
from chat.models import Delivery, Message, Turn
from chat.utils.compiled_queries import compiled_query

BATCH_SIZE = 20  # Bounds the cost of one refresh when the backlog is long.


class ReactionUpdate(NamedTuple):
    reaction: Reaction
    status: ReactionStatus | None
    is_final: bool


def get_outdated_reactions(channel_id: int) -> list[ReactionUpdate]:
    """Return updates for the oldest `BATCH_SIZE` outdated reactions."""
    flags_by_id = {row.pop("pk"): row for row in _query_outdated_reactions(channel_id)}
    reactions = _query_reactions(list(flags_by_id)) if flags_by_id else []
    return [
        ReactionUpdate(reaction, *_compute_reaction_status(**flags_by_id[reaction.pk]))
        for reaction in reactions
    ]


@compiled_query
def _query_outdated_reactions(channel_id: int) -> QuerySet[Reaction, Any]:
    turns = Turn.objects.filter(message=OuterRef("message"))
    # Use a subquery and `exclude`: with a join or `state__in`, SQLite scans all the place's deliveries.
    reply_ids = Turn.objects.filter(message=OuterRef(OuterRef("message"))).values("reply")
    replies = Delivery.objects.filter(message__in=reply_ids, place=OuterRef("place"))
    unsent_replies = replies.exclude(state__in=(Delivery.State.SENT, Delivery.State.CANCELLED))
    # Use EXISTS: with a join, SQLite would evaluate every row before sorting.
    in_channel = Exists(ChannelPlace.objects.filter(pk=OuterRef("place"), channel=channel_id))
    reactions = Reaction.objects.filter(in_channel).annotate(
        has_turn=Exists(turns),
        has_answer=Exists(Message.objects.filter(reply_to=OuterRef("message"))),
        is_in_progress=Exists(turns.filter(state__in=Turn.OPEN))
        | Exists(unsent_replies.exclude(state=Delivery.State.FAILED)),
        is_retriable=Exists(turns.filter(state__in=Turn.RETRIABLE)),
        has_unsent_reply=Exists(unsent_replies),
    )
    reactions = reactions.exclude(displayed_status=ReactionStatus.SEEN.name, is_in_progress=True)
    reactions = reactions.exclude(
        displayed_status=ReactionStatus.FAILED.name, is_in_progress=False, is_retriable=True
    )
    field_names = (
        "displayed_status",
        "has_turn",
        "has_answer",
        "is_in_progress",
        "is_retriable",
        "has_unsent_reply",
    )
    rows: QuerySet[Reaction, Any] = reactions.order_by("pk").values("pk", *field_names)
    return rows[:BATCH_SIZE]


@compiled_query
def _query_reactions(reaction_ids: list[int]) -> QuerySet[Reaction]:
    return Reaction.objects.filter(pk__in=reaction_ids).select_related("place", "message").order_by("pk")


def _compute_reaction_status(
    displayed_status: str,
    has_turn: bool,
    has_answer: bool,
    is_in_progress: bool,
    is_retriable: bool,
    has_unsent_reply: bool,
) -> tuple[ReactionStatus | None, bool]:
    if not has_turn:  # A control message. If a notice answers it, the notice reports the result.
        return None if has_answer else ReactionStatus.DONE, True
    if not displayed_status or is_in_progress:
        return ReactionStatus.SEEN, False
    if is_retriable:
        return ReactionStatus.FAILED, False  # Not final: a retry can still succeed.
    return ReactionStatus.FAILED if has_unsent_reply else ReactionStatus.DONE, True
