"""The actions of a session's lease holder: claiming turns, recording their progress, and recovery."""

from collections.abc import Collection, Sequence
from typing import Any

from django.db.models import Min, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from chat.dispatch.attached_queue import defer_attached_turn
from chat.dispatch.claim_checks import describe_disabled_agent, fail_if_agent_deleted, reroute_if_outdated
from chat.dispatch.jobs import TurnJob, build_job
from chat.dispatch.permissions import PermissionDecision
from chat.machines.placement import try_place_locally
from chat.models import Agent, Approval, Message, Session, Step, Ticket, Turn, WorkSettings
from chat.models.stream import generate_message_id
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.runtime.masking import get_masker
from chat.stream.messages import append_message, bump_message_revision, post_notice, queue_deliveries
from chat.stream.ticket_state import refresh_ticket
from chat.tickets.context import select_context
from chat.turns.actions import TurnOutcome, clear_run_state, end_turn, mark_waiting_for_agent
from chat.turns.approvals import request_approval
from chat.turns.guest_contexts import mark_context_private, select_sender_context
from chat.utils.compiled_queries import compiled_query, get_first, update_row
from chat.utils.storage import StoredFile

MAX_RERUNS = 2


class TurnLeaseLostError(Exception):
    """The turn was deleted, ended or claimed with a newer fencing epoch, so its runner must stop writing."""


def claim_turns(holder: str, busy_session_ids: Collection[int], only_held: bool = False) -> list[TurnJob]:
    """Claim the oldest waiting turn of each available session. Writes nothing if there is no such turn."""
    queue_heads = [
        (turn_id, ticket_id)
        for turn_id, session_id, session_holder, ticket_id in _list_queue_heads()
        if (session_holder == holder or not (session_holder or only_held))
        and session_id not in busy_session_ids
    ]
    if any(ticket_id for _turn_id, ticket_id in queue_heads) and _count_free_worker_slots() <= 0:
        queue_heads = [(turn_id, None) for turn_id, ticket_id in queue_heads if not ticket_id]
    return _claim_turns(holder, [turn_id for turn_id, _ticket_id in queue_heads]) if queue_heads else []


@compiled_query
def _list_queue_heads() -> QuerySet[Turn, tuple[int, int, str, int | None]]:
    columns = ("session", "session__holder", "ticket")
    waiting_turns = Turn.objects.filter(state=Turn.State.WAITING).values(*columns)
    queue_heads: QuerySet[Turn, Any] = waiting_turns.annotate(first=Min("pk")).values_list("first", *columns)
    return queue_heads


def _count_free_worker_slots() -> int:
    """Only tickets in the `WORKING` state use a slot, so a worker that waits for a user does not."""
    return WorkSettings.load().max_workers - Ticket.objects.filter(state=Ticket.State.WORKING).count()


def _select_turns_with_relations() -> QuerySet[Turn]:
    return Turn.objects.select_related("message__place", "session__topic")


@compiled_query
def _list_turns(turn_ids: list[int]) -> QuerySet[Turn]:
    return _select_turns_with_relations().filter(pk__in=turn_ids).order_by("pk")


@compiled_query
def _list_agents() -> QuerySet[Agent]:
    return Agent.objects.with_secrets()


@action
def _claim_turns(holder: str, turn_ids: list[int]) -> list[TurnJob]:
    agents = {agent.pk: agent for agent in _list_agents()}
    default_agent, masker = next(iter(agents.values()), None), get_masker()
    jobs = []
    for turn in _list_turns(turn_ids):
        session = turn.session
        if turn.state != Turn.State.WAITING or session.holder not in ("", holder):
            continue
        if turn.ticket and (turn.ticket.operation or _count_free_worker_slots() <= 0):
            continue
        agent = agents.get(session.agent_id or 0, default_agent)
        if fail_if_agent_deleted(turn) or (agent and reroute_if_outdated(turn, agent)):
            continue
        if not (agent and agent.enabled):
            for waiting_turn in _select_turns_with_relations().filter(
                state=Turn.State.WAITING, session=session
            ):
                mark_waiting_for_agent(
                    waiting_turn, describe_disabled_agent(waiting_turn, agent) if agent else ""
                )
            continue
        if defer_attached_turn(turn, agent) or not try_place_locally(turn, agent):
            continue
        _start_turn(turn, agent, holder)
        jobs.append(job := build_job(turn, agent, masker, holder, record_change()))
        if any(topic.instructions and not topic.guests for topic in job.topics):
            mark_context_private(turn)
    return jobs


def _start_turn(turn: Turn, agent: Agent, holder: str) -> None:
    if turn.ticket:
        select_context(turn)
    if not turn.session.holder:
        Session.objects.filter(pk=turn.session_id).update(holder=holder)
    update_row(
        turn,
        state=Turn.State.RUNNING,
        epoch=turn.epoch + 1,
        context=select_sender_context(turn, turn.context),
        started_at=timezone.now(),
        agent_name=agent.name,
        draft_id=generate_message_id(),
        # A ticket's `allow_all` must not approve the tool calls of a guest's later message.
        allow_all=bool(turn.ticket and turn.ticket.allow_all and not turn.message.from_guest),
    )
    bump_message_revision(turn.message_id)
    refresh_ticket(turn.ticket_id)
    if not turn.message.place.is_panel:
        record_change(ChangeType.PROGRESS)


def _get_leased_turn(claimed_turn: Turn) -> Turn:
    turn = get_first(_list_turns([claimed_turn.pk]))
    if not turn or turn.epoch != claimed_turn.epoch or turn.state != Turn.State.RUNNING:
        raise TurnLeaseLostError
    return turn


@action
def save_draft(claimed_turn: Turn, text: str) -> None:
    if Turn.objects.filter(pk=claimed_turn.pk, epoch=claimed_turn.epoch, state=Turn.State.RUNNING).update(
        draft=text
    ):
        record_change(ChangeType.DRAFTS)


@action
def mark_possible_side_effects(claimed_turn: Turn) -> None:
    Turn.objects.filter(pk=_get_leased_turn(claimed_turn).pk).update(may_have_side_effects=True)


def _store_step(turn: Turn, step: Step, state: Step.State) -> None:
    # An attempt that was rolled back may have set `step.pk`.
    is_new = not (step.pk and turn.steps.filter(pk=step.pk).exists())
    step.pk, step.turn, step.state = None if is_new else step.pk, turn, state
    step.save()
    mark_context_private(turn)
    other_activity = "" if turn.activity == step.title else turn.activity
    activity = step.title if state == Step.State.RUNNING else other_activity
    Turn.objects.filter(pk=turn.pk).update(step_count=turn.step_count + is_new, activity=activity)
    bump_message_revision(turn.message_id)


@action
def record_running_step(claimed_turn: Turn, step: Step) -> None:
    """Store a tool call that the agent runs without requesting approval."""
    _store_step(_get_leased_turn(claimed_turn), step, Step.State.RUNNING)


@action
def begin_step(
    claimed_turn: Turn, step: Step, decision: PermissionDecision, description: str, heading: str = ""
) -> Approval | None:
    """Store a tool call. Unless an approval is returned, `step.state` indicates whether the tool may run."""
    turn = _get_leased_turn(claimed_turn)
    _store_step(turn, step, Step.State.DENIED if decision is PermissionDecision.DENY else Step.State.ASKING)
    if decision is PermissionDecision.DENY:
        return None
    if decision is PermissionDecision.ALLOW or turn.allow_all or turn.stop_requested:
        authorize_step(turn, step)
        return None
    record_change(ChangeType.PROGRESS)
    return request_approval(turn, step, description, heading)


@action
def authorize_step(claimed_turn: Turn, step: Step) -> None:
    """Must commit before the tool runs: `may_have_side_effects` prevents rerunning the turn after a crash."""
    turn = _get_leased_turn(claimed_turn)
    step.state = Step.State.DENIED if turn.stop_requested else Step.State.RUNNING
    step.save(update_fields=["state"])
    if step.state == Step.State.RUNNING:
        Turn.objects.filter(pk=turn.pk).update(may_have_side_effects=True, activity=step.title)
        bump_message_revision(turn.message_id)


@action
def end_step(claimed_turn: Turn, step: Step, output: str, failed: bool) -> None:
    turn = _get_leased_turn(claimed_turn)
    state = Step.State.FAILED if failed else Step.State.DONE
    Step.objects.filter(pk=step.pk).update(
        state=state, output=output, file_key=step.file_key, file_version=step.file_version
    )
    Turn.objects.filter(pk=turn.pk, activity=step.title).update(activity="")
    bump_message_revision(turn.message_id)


@action
def finish_turn(claimed_turn: Turn, outcome: TurnOutcome, **fields: object) -> None:
    end_turn(_get_leased_turn(claimed_turn), outcome, **fields)


@action
def post_leftover_files(claimed_turn: Turn, notes: str, files: Sequence[StoredFile]) -> None:
    """Send `files`, found in the output directory before `claimed_turn` began, as the previous turn's."""
    turn = _get_leased_turn(claimed_turn)
    ended_turns = _select_turns_with_relations().filter(
        session=turn.session_id, started_at__isnull=False, ended_at__isnull=False
    )
    if turn.ticket_id:  # A ticket has an output directory for each place.
        ended_turns = ended_turns.filter(message__place=turn.message.place_id)
    request = (ended_turns.order_by("-started_at").first() or turn).message
    with request.place.override_language():
        text = "\n\n".join([_("The agent left these files from its work on this message."), notes]).strip()
    notice = Message(
        role=Message.Role.NOTICE, text=text, place=request.place, reply_to=request, ticket=turn.ticket
    )
    queue_deliveries(append_message(notice, request.get_topics(), files), [request.place])


def find_turns_to_stop(turn_ids: Collection[int]) -> set[int]:
    active_turns = Turn.objects.filter(pk__in=turn_ids, state=Turn.State.RUNNING, stop_requested=False)
    return set(turn_ids) - set(active_turns.values_list("pk", flat=True))


def get_session_holders() -> set[str]:
    return set(Session.objects.filter(holder__gt="").values_list("holder", flat=True))


@action
def release_session(session_id: int, holder: str) -> None:
    Session.objects.filter(pk=session_id, holder=holder).update(holder="")
    record_change(ChangeType.QUEUE, ChangeType.CONTROLS)


@action
def recover_sessions(holder: str, crashed: bool) -> None:
    """Release `holder`'s sessions, and end or requeue its running turns. Its agents must have exited."""
    for turn in _select_turns_with_relations().filter(state=Turn.State.RUNNING, session__holder=holder):
        if turn.stop_requested:
            end_turn(turn, TurnOutcome(Turn.State.STOPPED, turn.draft))
        elif turn.may_have_side_effects:
            end_turn(turn, TurnOutcome(Turn.State.INTERRUPTED, turn.draft))
        elif crashed and turn.crash_count >= MAX_RERUNS:
            with turn.message.place.override_language():
                cause = _("Superchat went down %d times while it ran this.") % (MAX_RERUNS + 1)
            end_turn(turn, TurnOutcome(Turn.State.FAILED, cause=cause))
        else:
            clear_run_state(turn, state=Turn.State.WAITING, crash_count=turn.crash_count + crashed)
    Session.objects.filter(holder=holder).update(holder="")
    record_change(ChangeType.QUEUE, ChangeType.CONTROLS)


@action
def report_stall(claimed_turn: Turn, minutes: int) -> None:
    """Post a notice but leave the turn running, because a long build is indistinguishable from a hang."""
    running_turns = Turn.objects.filter(
        epoch=claimed_turn.epoch, state=Turn.State.RUNNING, stop_requested=False
    )
    if not (turn := running_turns.select_related("message__place").filter(pk=claimed_turn.pk).first()):
        return
    place, ticket_id = turn.message.place, turn.ticket_id
    with place.override_language():
        sentences = [
            _("The agent has shown no progress for %d minutes.") % minutes,
            _("Its last step is `%s`.") % turn.activity.replace("`", "'") if turn.activity else "",
            _("It may still be working, so it is left running."),
            _("Send `stop %d` to end it.") % ticket_id if ticket_id else _("Send `stop` to end it."),
        ]
    post_notice(place, " ".join(filter(None, sentences)), reply_to=turn.message, ticket=turn.ticket)
