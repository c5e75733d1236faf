"""Executing a control, such as `stop` or `allow 7`."""

from django.utils.translation import gettext as _

from chat.models import Message, Ticket, Topic, Turn
from chat.stream.authors import Author
from chat.stream.messages import post_notice
from chat.tickets.operations import find_ticket, request_merge, stop_ticket
from chat.tickets.visibility import get_visible_tickets
from chat.turns.actions import start_new_chat, stop_current_turns
from chat.turns.approvals import decide_approval
from chat.turns.routing import is_attached_session, resolve_session
from chat.utils.control_parser import Control, ControlType
from chat.utils.errors import InvalidRequestError


def execute_control(
    control: Control, message: Message, author: Author, topics: list[Topic], referenced_ticket: Ticket | None
) -> None:
    """Post a notice if the result is not otherwise visible to the sender.

    `referenced_ticket` is the ticket whose thread or message `message` replies to.
    """
    place, notice_text = message.place, ""
    try:
        match control.type:
            case ControlType.NEW_CHAT if referenced_ticket:
                notice_text = _("A ticket keeps its context. To start afresh, open a new ticket.")
            case ControlType.NEW_CHAT:
                start_new_chat(place, author, topics)
                notice_text = _("New chat. The agent starts afresh.")
                if is_attached_session(resolve_session(place, author.owner, topics)):
                    notice_text = _(
                        "An attached pi cannot be cleared from here. Type `/new` in its terminal."
                    )
            case ControlType.STOP_TICKET:
                notice_text = _build_stop_notice(
                    stop_ticket(find_ticket(control.number, place, author), author), message
                )
            case ControlType.STOP if referenced_ticket:
                notice_text = _build_stop_notice(stop_ticket(referenced_ticket, author), message)
            case ControlType.STOP:
                notice_text = _stop_running_work(message, author, topics)
            case ControlType.MERGE:
                request_merge(find_ticket(control.number, place, author), author, place)
            case _:
                decide_approval(control.number, control.type, author, place)
    except InvalidRequestError as error:
        notice_text = str(error)
    if notice_text:
        post_notice(place, notice_text, reply_to=message, ticket=referenced_ticket)


def _stop_running_work(message: Message, author: Author, topics: list[Topic]) -> str:
    """Stop the conversation's own turn first, since it has no number. A ticket stops only if unambiguous."""
    stopped_turns = stop_current_turns(message.place, author, topics[0] if topics else None)
    active_tickets = (
        get_visible_tickets(message.place, author.owner).filter(state__in=Ticket.ACTIVE).order_by("pk")
    )
    tickets = list(active_tickets if author.owner else active_tickets.filter(guest_id=author.id))
    if not stopped_turns and len(tickets) == 1:
        return _build_stop_notice(stop_ticket(tickets[0], author), message)
    if tickets:
        lines = [
            "- " + _("%(ticket)s: `stop %(n)d`") % {"ticket": ticket.label, "n": ticket.pk}
            for ticket in tickets
        ]
        return "\n".join([_("These tickets are still running. Say which to stop:"), "", *lines])
    if stopped_turns:
        return _build_stop_notice(stopped_turns, message)
    return _("Nothing is running.") if author.owner else _("Nothing of yours is running.")


def _build_stop_notice(stopped_turns: list[Turn], message: Message) -> str:
    """Return "" if a stopped turn is from `message.place`, where the turn posts its own notice."""
    return "" if any(turn.message.place_id == message.place_id for turn in stopped_turns) else _("Stopped.")
