from pathlib import Path

from django.db.models import Sum
from django.db.models.functions import Substr
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _

from chat.actions.orders import find_ticket, order_discard, order_merge, retry_ticket, stop_ticket
from chat.actions.ticket_state import find_unfinished_turns
from chat.api.calls import Input, error_response
from chat.api.pages import PAGE
from chat.dispatch.masking import current_masker
from chat.errors import NotFound, Refused
from chat.feed.replay import snapshot
from chat.machines.diffs import check_ticket_is_here, diff_of
from chat.models import Decision, Place, Step, Ticket, WorkSettings
from chat.shapes import EXCERPT_CHARACTERS, Shape, iso, step_shapes
from chat.text import storable
from chat.tickets.changes import inspect_ticket
from chat.tickets.directory import directory_of
from chat.tickets.downloads import list_output_files, stream_masked

LATEST_STEPS = 200
NO_BOUND = 10**15 - 1


def chosen_ticket(given: Input, name: str = "number") -> Ticket:
    return find_ticket(given.number(name), Place.panel(), given.author)


def list_tickets(given: Input) -> Shape:
    """Every active one, and a page of the rest."""
    tickets = Ticket.objects.select_related("place", "agent").order_by("-pk")
    older = tickets.exclude(state__in=Ticket.ACTIVE).filter(pk__lt=given.number("before", NO_BOUND))
    with snapshot():  # Or one that ends or resumes just now would be in neither list, or in both.
        ended, active = list(older[: PAGE + 1]), list(tickets.filter(state__in=Ticket.ACTIVE))
    orchestrator = WorkSettings.current().orchestrator
    return {
        "tickets": list(map(_shape, [*active, *ended[:PAGE]])),
        "hasOlder": len(ended) > PAGE,
        "orchestrator": {
            "on": bool(orchestrator),
            "agent": orchestrator.name if orchestrator else "",
            "assessing": Decision.objects.filter(kind=Decision.Kind.PENDING).count(),
        },
    }


def detail(given: Input) -> Shape:
    ticket = chosen_ticket(given)
    steps = step_shapes(Step.objects.filter(turn__ticket=ticket).order_by("-pk")[:LATEST_STEPS])
    usage = ticket.turns.aggregate(
        inputTokens=Sum("input_tokens", default=0),
        outputTokens=Sum("output_tokens", default=0),
        cost=Sum("cost", default=0),
    )
    turns = find_unfinished_turns(ticket).annotate(excerpt=Substr("message__text", 1, EXCERPT_CHARACTERS))
    unfinished = [
        {"message": message_id, "state": state, "excerpt": excerpt}
        for message_id, state, excerpt in turns.values_list("message__public_id", "state", "excerpt")
    ]
    merges = [
        {"id": each.pk, "commit": each.commit, "branch": each.branch, "at": iso(each.merged_at)}
        for each in ticket.merges.all()
    ]
    return _answer(ticket) | {
        "steps": steps[::-1],
        "usage": usage,
        "unfinished": unfinished,
        "merges": merges,
    }


def diff(given: Input) -> Shape:
    ticket, merge = chosen_ticket(given), None
    if given.values.get("merge") and not (merge := ticket.merges.filter(pk=given.number("merge")).first()):
        raise NotFound(_("#%d has no such merge.") % ticket.pk)
    return diff_of(ticket, merge)


def download_file(request: HttpRequest) -> HttpResponseBase:
    """Always a download, and sandboxed, so that nothing that a worker wrote runs in our origin."""
    if request.method != "GET":
        return error_response(_("This call takes %s.") % "GET", 404)
    params = Input(request.GET.dict(), request.author)  # type: ignore[attr-defined]  # Set at sign-in.
    try:
        ticket, file_id = chosen_ticket(params), params.text("id")
        check_ticket_is_here(ticket)
        file = next(each for each in list_output_files(ticket, inspect_ticket(ticket)) if each.id == file_id)
        content = file.open()
    except (StopIteration, OSError):
        return error_response(_("That file is no longer there, or is a link."), 404)
    except Refused as refusal:
        return error_response(refusal, 404 if isinstance(refusal, NotFound) else 400)
    masker = current_masker()
    name = "".join(filter(str.isprintable, storable(masker.mask(Path(file.name).name))))
    headers = {
        "Content-Disposition": content_disposition_header(True, name or "file"),
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Cache-Control": "no-store",
    }
    return StreamingHttpResponse(stream_masked(content, masker), "application/octet-stream", headers=headers)


def stop(given: Input) -> Shape:
    stop_ticket(ticket := chosen_ticket(given), given.author)
    return _answer(ticket)


def retry(given: Input) -> Shape:
    retry_ticket(ticket := chosen_ticket(given), given.author)
    return _answer(ticket)


def merge(given: Input) -> Shape:
    order_merge(ticket := chosen_ticket(given), given.author, Place.panel(), given.text("tree", ""))
    return _answer(ticket)


def discard(given: Input) -> Shape:
    order_discard(ticket := chosen_ticket(given), Place.panel())
    return _answer(ticket)


def decisions(given: Input) -> Shape:
    rows = Decision.objects.filter(pk__lt=given.number("before", NO_BOUND)).order_by("-pk")
    rows = rows.select_related("message__place").defer("message__text").prefetch_related("tickets")
    page = list(rows.annotate(excerpt=Substr("message__text", 1, EXCERPT_CHARACTERS))[: PAGE + 1])
    shapes = [
        {
            "id": each.pk,
            "kind": each.kind,
            "reason": each.reason,
            "model": each.model,
            "at": iso(each.decided_at or each.message.at),
            "message": each.message.public_id,
            "excerpt": each.excerpt,
            "place": str(each.message.place),
            "tickets": [{"number": ticket.pk, "title": ticket.title} for ticket in each.tickets.all()],
        }
        for each in page[:PAGE]
    ]
    return {"decisions": shapes, "hasOlder": len(page) > PAGE}


def _answer(ticket: Ticket) -> Shape:
    ticket.refresh_from_db()
    return {"ticket": _shape(ticket)}


def _shape(ticket: Ticket) -> Shape:
    return {
        "number": ticket.pk,
        "title": ticket.title,
        "task": ticket.task,
        "state": ticket.state,
        "place": str(ticket.place),
        "agent": ticket.agent.name if ticket.agent else "",
        "model": ticket.model,
        "branch": ticket.branch,
        "baseBranch": ticket.base_branch,
        "directory": str(directory_of(ticket)) if ticket.created else "",
        "canMerge": bool(ticket.created and ticket.repository and ticket.state != Ticket.State.MERGED),
        "order": "" if ticket.order == Ticket.Order.CLEANUP else ticket.order,
        "note": ticket.note,
        "createdAt": iso(ticket.created_at),
        "updatedAt": iso(ticket.updated_at),
    }
