"""Keeping guests out of an agent context that holds data which the owner has not shared with them."""

from uuid import UUID, uuid5

from chat.models import Session, Turn
from chat.turns.routing import GENERAL_SCOPE


def mark_context_private(turn: Turn) -> None:
    """Record that `turn` put a tool result or unshared instructions in its context.

    The mark is on the session, because deleting a message deletes its turn but not the agent's history.
    """
    session = turn.session
    if not (
        turn.message.from_guest or session.scope == GENERAL_SCOPE or session.private_context == turn.context
    ):
        Session.objects.filter(pk=session.pk).update(private_context=turn.context)


def select_sender_context(turn: Turn, context: UUID) -> UUID:
    """Return `context`, or a context for guests alone if `turn` is a guest's and `context` is private."""
    is_closed = turn.message.from_guest and turn.session.private_context == context
    return uuid5(context, "guests") if is_closed else context
