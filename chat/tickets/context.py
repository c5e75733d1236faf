"""Selecting the context of a ticket's turn, so that private messages never leak to a shared place."""

import uuid

from django.utils.text import Truncator

from chat.models import Session, Turn
from chat.turns.guest_contexts import select_sender_context
from chat.turns.routing import GENERAL_SCOPE, get_scope
from chat.utils.compiled_queries import update_row

MAX_HANDOVER_CHARACTERS = 8_000


def select_context(turn: Turn) -> None:
    """Call when `turn` starts: retried and queued turns can run out of message order."""
    ticket, session, message = turn.ticket, turn.session, turn.message
    assert ticket
    is_private = get_scope(message.place, not message.from_guest) == GENERAL_SCOPE
    if ticket.has_private_context and not is_private:
        session.context = uuid.uuid4()
        Session.objects.filter(pk=session.pk).update(context=session.context)
    update_row(turn, context=select_sender_context(turn, session.context))
    handover = ""
    if (
        ticket.opened_by_id not in (None, message.pk)
        and (is_private or ticket.scope != GENERAL_SCOPE)
        and not ticket.turns.filter(context=turn.context, state=Turn.State.DONE).exists()
    ):
        assert ticket.opened_by
        handover = Truncator(ticket.opened_by.text).chars(MAX_HANDOVER_CHARACTERS)
    # `note` describes the directory before this turn, so it is cleared.
    update_row(ticket, has_private_context=is_private, handover=handover, note="")
