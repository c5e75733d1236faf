"""Queueing a message for the orchestrator, and applying its decision."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Min
from django.utils import timezone
from django.utils.translation import gettext as _

from chat.models import Decision, Message, Ticket, Topic, Turn
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.stream.authors import Author
from chat.stream.messages import bump_message_revision, post_notice
from chat.tickets.actions import Subtask, assign_to_ticket, choose_worker, create_tickets
from chat.tickets.operations import find_ticket, stop_ticket
from chat.turns.actions import TurnOutcome, end_turn
from chat.turns.routing import GENERAL_SCOPE, get_scope
from chat.utils.errors import InvalidRequestError
from chat.utils.text import escape_markdown, sanitize_text

Kind = Decision.Kind


@dataclass(frozen=True)
class AssessmentResult:
    """The orchestrator's parsed response, before it is applied and stored as a `Decision`."""

    kind: Kind
    reason: str
    subtasks: Sequence[Subtask] = ()
    ticket: int = 0
    model: str = ""
    timed_out: bool = False


def queue_for_assessment(message: Message, topics: Sequence[Topic]) -> None:
    """The first tag selects the dispatch thread. Threads are partitioned by scope, like sessions."""
    thread = f"{get_scope(message.place, not message.from_guest)}/{topics[0].pk if topics else 'general'}"
    Decision.objects.create(message=message, thread=thread)
    record_change(ChangeType.ASSESSMENTS, ChangeType.TICKETS)


def list_pending_threads() -> dict[str, str]:
    """Map each thread that has a pending decision to the holder of its oldest one."""
    heads = Decision.objects.filter(kind=Kind.PENDING).values("thread").annotate(first=Min("pk"))
    return dict(Decision.objects.filter(pk__in=heads.values("first")).values_list("thread", "holder"))


@action
def claim_decision(thread: str, holder: str, expected_holder: str) -> Decision | None:
    pending_decisions = Decision.objects.filter(thread=thread, kind=Kind.PENDING).select_related(
        "message__place"
    )
    if not (decision := pending_decisions.order_by("pk").first()) or decision.holder != expected_holder:
        return None
    Decision.objects.filter(pk=decision.pk).update(holder=holder)
    return decision


@action
def apply_assessment(decision_id: int, result: AssessmentResult) -> None:
    """If `result` cannot be applied, the message falls back to the session it was first routed to."""
    pending_decisions = Decision.objects.filter(pk=decision_id, kind=Kind.PENDING)
    if not (decision := pending_decisions.select_related("message__place").first()):
        return
    message, kind, reason = decision.message, result.kind, result.reason
    with message.place.override_language():
        try:
            decision.tickets.set(_execute_assessment(message, result))
        except InvalidRequestError as error:
            kind, reason = Kind.FALLBACK, str(error)
    if message.turns.filter(state=Turn.State.ASSESSING).update(state=Turn.State.WAITING):
        bump_message_revision(message.pk)
    pending_decisions.update(
        kind=kind, reason=sanitize_text(reason), model=result.model, decided_at=timezone.now()
    )
    record_change(ChangeType.QUEUE, ChangeType.TICKETS, ChangeType.ASSESSMENTS)


@action
def apply_assessment_to_thread(thread: str, result: AssessmentResult) -> None:
    """Apply `result` to every pending decision, so that each does not wait for its own timeout."""
    pending_decisions = Decision.objects.filter(thread=thread, kind=Kind.PENDING).order_by("pk")
    for decision_id in list(pending_decisions.values_list("pk", flat=True)):
        apply_assessment(decision_id, result)


@action
def _execute_assessment(message: Message, result: AssessmentResult) -> list[Ticket]:
    if not (turn := message.turns.filter(state=Turn.State.ASSESSING).first()):
        raise InvalidRequestError(_("It was stopped first."))
    author = Author(message.sender_name, message.sender_id, owner=not message.from_guest)
    turn.agent_name = _("Orchestrator")
    match result.kind:
        case Kind.ACCEPT | Kind.SPLIT:
            return create_tickets(message, result.subtasks, choose_worker(message, message.get_topics()))
        case Kind.ATTACH:
            ticket = find_ticket(result.ticket, message.place, author)
            _attach_to_ticket(turn, ticket)
            return [ticket]
        case Kind.STOP:
            ticket = find_ticket(result.ticket, message.place, author)
            stop_ticket(ticket, author)
            end_turn(turn, TurnOutcome(Turn.State.DONE, _("Stopping %s.") % ticket.label))
            return [ticket]
        case Kind.IGNORE:
            end_turn(turn, TurnOutcome(Turn.State.DONE, _("Ignored: %s") % escape_markdown(result.reason)))
    return []


def _attach_to_ticket(turn: Turn, ticket: Ticket) -> None:
    """A private message reaches a shared ticket only by explicit reference, never by a model's decision."""
    message = turn.message
    is_private = get_scope(message.place, not message.from_guest) == GENERAL_SCOPE
    if is_private and ticket.scope != GENERAL_SCOPE and ticket.place_id != message.place_id:
        template = _(
            "This seems meant for %(ticket)s, whose worker others can ask in %(place)s. "
            "To tell it anyway, start your message with `#%(n)d`."
        )
        params = {"ticket": ticket.label, "place": escape_markdown(str(ticket.place)), "n": ticket.pk}
        end_turn(turn, TurnOutcome(Turn.State.DONE, template % params))
    else:
        assign_to_ticket(message, ticket)
        post_notice(message.place, _("Passed on to this ticket."), reply_to=message, ticket=ticket)
