"""Which tickets a place can see and reference, and which of their details it can read."""

import re
from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.functions import Substr

from chat.models import Place, Ticket, Turn
from chat.turns.routing import GENERAL_SCOPE, get_scope
from chat.utils.compiled_queries import compiled_query
from chat.utils.control_parser import MAX_CONTROL_CHARACTERS
from chat.utils.text import normalize_unicode

MAX_RECENT_TICKETS = 10
MAX_ACTIVE_TICKETS = 30
MAX_RESULT_CHARACTERS = 400
_HEADING_PATTERN = re.compile(r"#([0-9]{1,15}) (.{1,10})")
_LEADING_NUMBER_PATTERN = re.compile(r"\s*#([0-9]{1,15})(?![0-9A-Za-z_])")


def get_visible_tickets(place: Place, is_owner: bool) -> QuerySet[Ticket]:
    """A ticket is visible from the place that opened it, its thread, and the owner's private places."""
    scope = get_scope(place, is_owner)
    if scope == GENERAL_SCOPE:
        return Ticket.objects.all()
    thread_filter = Q(pk=place.ticket_id) & ~Q(scope=GENERAL_SCOPE) if place.ticket_id else Q()
    return Ticket.objects.filter(Q(scope=scope) | thread_filter)


def find_referenced_ticket(
    place: Place, is_owner: bool, text: str, ticket_number: int | None
) -> Ticket | None:
    """Ignore a number that matches no visible ticket, since it may refer to an issue or a pull request."""
    number_match = _LEADING_NUMBER_PATTERN.match(normalize_unicode(text[:40]))
    for number in (number_match and int(number_match[1]), ticket_number, place.ticket_id):
        if number and (ticket := get_visible_tickets(place, is_owner).filter(pk=number).first()):
            return ticket
    return None


def find_quoted_ticket_number(quote: str) -> int | None:
    """Require the title after the number, which alone may refer to an issue. `quote` may be truncated."""
    if not (heading := _HEADING_PATTERN.search(quote[:300].partition("\n")[0])):
        return None
    ticket = Ticket.objects.filter(pk=int(heading[1])).first()
    return ticket.pk if ticket and heading[2].startswith(ticket.title[:10]) else None


def strip_ticket_number(text: str, ticket: Ticket | None) -> str:
    """Remove a leading `#12`, so that `#12 stop` is parsed as a control and not queued as a turn."""
    if not ticket or len(text) > MAX_CONTROL_CHARACTERS:
        return text
    return re.sub(rf"^\s*#{ticket.pk}(?![0-9])[\s:,]*", "", normalize_unicode(text))


@compiled_query
def _find_any_ticket_id() -> QuerySet[Ticket, int]:
    return Ticket.objects.values_list("pk", flat=True)[:1]


def build_ticket_reports(place: Place, is_owner: bool) -> list[dict[str, Any]]:
    """Summarize the active and recent tickets for an agent's prompt."""
    if not _find_any_ticket_id():
        return []
    tickets = get_visible_tickets(place, is_owner).values_list("pk", "title", "state")
    if not (recent_tickets := list(tickets.order_by("-updated_at")[:MAX_RECENT_TICKETS])):
        return []
    # With `order_by("-updated_at")`, SQLite would scan all tickets in the scope.
    active_tickets = tickets.filter(state__in=Ticket.ACTIVE).order_by("-pk")[:MAX_ACTIVE_TICKETS]
    reports = {
        number: {"number": number, "title": title, "state": state}
        for number, title, state in sorted({*recent_tickets, *active_tickets})
    }
    turns = Turn.objects.filter(ticket__in=reports).order_by("pk")
    reply_start = Substr("reply__text", 1, MAX_RESULT_CHARACTERS)
    rows = turns.values_list("ticket", "message__place", "activity", reply_start)
    is_private = get_scope(place, is_owner) == GENERAL_SCOPE
    for number, place_id, activity, reply in rows:
        # Omit the owner's private follow-ups. With this filter in SQL, SQLite would scan the place's history.
        if not is_private and place_id != place.pk:
            continue
        if activity:
            reports[number]["doing"] = activity
        if reply:
            reports[number]["lastReply"] = reply.partition("\n\n")[2]
    return list(reports.values())
