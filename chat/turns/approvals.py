"""Requesting, deciding and expiring approvals of tool calls."""

from datetime import timedelta

from django.db.models import F, Q
from django.utils import timezone
from django.utils.translation import gettext as _

from chat.models import Approval, Delivery, Message, Place, Step, Ticket, Turn
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.stream.authors import Author
from chat.stream.messages import bump_message_revision, post_notice
from chat.stream.ticket_state import refresh_ticket
from chat.utils.control_parser import ControlType
from chat.utils.errors import InvalidRequestError, NotFoundError

APPROVAL_TIMEOUT = timedelta(minutes=30)


def request_approval(turn: Turn, step: Step, description: str, heading: str = "") -> Approval:
    """`heading` describes the request if it is not a call of `step.tool`."""
    approval = Approval.objects.create(step=step)
    place = turn.message.place
    params = {"n": approval.pk, "tool": step.tool}
    with place.override_language():
        paragraphs = [
            _("**Approval %(n)d**: %(request)s") % {"n": approval.pk, "request": heading}
            if heading
            else _("**Approval %(n)d**: the agent wants to use `%(tool)s`.") % params,
            description,
            _("Answer `allow %(n)d`, `allow all %(n)d` (the rest of this ticket) or `deny %(n)d`.") % params
            if turn.ticket_id
            else _("Answer `allow %(n)d`, `allow all %(n)d` (the rest of this turn) or `deny %(n)d`.")
            % params,
        ]
    approval.message = post_notice(
        place, "\n\n".join(paragraphs), turn.message, Message.Kind.APPROVAL, turn.ticket
    )
    approval.save(update_fields=["message"])
    refresh_ticket(turn.ticket_id)
    return approval


@action
def decide_approval(number: int, control_type: ControlType, author: Author, place: Place) -> None:
    """The owner can decide from any place, and an approver only in the requesting place or its thread."""
    if not (author.owner or author.approver):
        raise InvalidRequestError(_("Only the owner or an approver can answer that."))
    approvals = Approval.objects.select_related("step")
    if not author.owner:
        thread_filter = Q(
            step__turn__ticket__threads=place, step__turn__message__place=F("step__turn__ticket__place")
        )
        approvals = approvals.filter(Q(step__turn__message__place=place) | thread_filter)
    if not (approval := approvals.filter(pk=number).first()):
        raise NotFoundError(_("There is no approval %d here.") % number)
    new_state = Approval.State.DENIED if control_type is ControlType.DENY else Approval.State.ALLOWED
    if approval.state == Approval.State.EXPIRED or is_expired(approval):
        raise InvalidRequestError(_("Approval %d has expired, and nothing was run.") % number)
    if approval.state == Approval.State.PENDING:
        _resolve_approval(approval, new_state, author.name)
    elif approval.state == Approval.State.DENIED and new_state != approval.state:
        raise InvalidRequestError(_("Approval %d was already denied.") % number)
    elif new_state != approval.state:
        raise InvalidRequestError(_("Approval %d was already allowed.") % number)
    if control_type is ControlType.ALLOW_ALL:
        turn = approval.step.turn
        if Turn.objects.filter(pk=turn.pk, state=Turn.State.RUNNING).update(allow_all=True):
            Ticket.objects.filter(pk=turn.ticket_id or 0).update(allow_all=True)
        for pending_approval in Approval.objects.filter(step__turn=turn, state=Approval.State.PENDING):
            _resolve_approval(pending_approval, Approval.State.ALLOWED, author.name)


def is_expired(approval: Approval) -> bool:
    """The timeout starts when the request's delivery ends, or at creation if there is no delivery."""
    if approval.state != Approval.State.PENDING:
        return False
    if not approval.message_id:  # The request message was deleted, so it cannot be answered.
        return True
    delivery = Delivery.objects.filter(message=approval.message_id).first()
    started_at = delivery.ended_at if delivery else approval.created_at
    return started_at is not None and timezone.now() - started_at >= APPROVAL_TIMEOUT


@action
def expire_approval(number: int) -> None:
    approval = Approval.objects.filter(pk=number).select_related("message__place").first()
    if approval and is_expired(approval):
        _resolve_approval(approval, Approval.State.EXPIRED)
        if request_message := approval.message:
            with request_message.place.override_language():
                text = _("Approval %d has expired, and nothing was run.") % number
            post_notice(
                request_message.place, text, reply_to=request_message.reply_to, ticket=request_message.ticket
            )


def end_open_steps(turn: Turn) -> None:
    """Expire the turn's pending approvals, and mark its running steps as failed."""
    for approval in Approval.objects.filter(step__turn=turn, state=Approval.State.PENDING):
        _resolve_approval(approval, Approval.State.EXPIRED)
    turn.steps.filter(state=Step.State.RUNNING).update(state=Step.State.FAILED)


def _resolve_approval(approval: Approval, state: Approval.State, decided_by: str = "") -> None:
    Approval.objects.filter(pk=approval.pk).update(state=state, decided_by=decided_by[:200])
    if state != Approval.State.ALLOWED:
        Step.objects.filter(pk=approval.step_id).update(state=Step.State.DENIED)
    if approval.message_id:
        # Cancel the unsent request, since the approval is resolved.
        unsent_deliveries = Delivery.objects.filter(
            message=approval.message_id, state__in=Delivery.OPEN, parts_sent=0
        )
        unsent_deliveries.update(state=Delivery.State.CANCELLED, ended_at=timezone.now())
        bump_message_revision(approval.message_id)
    refresh_ticket(approval.step.turn.ticket_id)
    record_change(ChangeType.CONTROLS, ChangeType.PROGRESS)
