from collections.abc import Collection, Mapping

from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model, ProtectedError, QuerySet
from django.db.models.deletion import Collector
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from chat.models import Agent, Secret, Session, Ticket, Turn, WorkSettings
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.stream.messages import bump_message_revision
from chat.utils.errors import InvalidRequestError


@action
def save_agent(agent: Agent, api_key: str | None = None, env: Mapping[str, str] | None = None) -> None:
    """An `api_key` or `env` of None is left unchanged. Turns that waited for an agent are requeued."""
    if api_key is not None:
        agent.saved_api_key = Secret.store_value(api_key, agent.saved_api_key)
        agent.api_key_url = agent.base_url if api_key else ""
    if env is not None:
        agent.saved_env = Secret.store_value(dict(env), agent.saved_env)
    if agent.is_default and (
        old_default := Agent.objects.exclude(pk=agent.pk).filter(is_default=True).first()
    ):
        _pin_queued_turns(old_default)
        Agent.objects.filter(pk=old_default.pk).update(is_default=False)
    agent.save()
    _ensure_default_agent()
    requeue_turns(Turn.objects.all())
    record_change(ChangeType.CONFIG)


def _pin_queued_turns(default_agent: Agent) -> None:
    """Move the turns that wait for `default_agent` to sessions that name it, before the default changes."""
    turns = Turn.objects.filter(
        state__in=Turn.QUEUED, ticket=None, session__agent=None, session__deleted_agent_name=""
    )
    for session in list(Session.objects.filter(pk__in=turns.values("session"))):
        fields = {"scope": session.scope, "topic_id": session.topic_id, "workspace": session.workspace}
        pinned_session, _created = Session.objects.get_or_create(
            key=f"{session.key}/agent-{default_agent.pk}", defaults=fields | {"agent": default_agent}
        )
        turns.filter(session=session).update(session=pinned_session, context=pinned_session.context)


def requeue_turns(turns: QuerySet[Turn]) -> None:
    """Move each of `turns` that is in the `NO_AGENT` state back to `WAITING`."""
    waiting_turns = turns.filter(state=Turn.State.NO_AGENT)
    bump_message_revision(*waiting_turns.values_list("message", flat=True))
    waiting_turns.update(state=Turn.State.WAITING, activity="")
    record_change(ChangeType.QUEUE)


def list_agent_uses(agents: Collection[Agent]) -> list[str]:
    """Describe the objects that would fall back to another agent's permissions if `agents` were deleted."""
    referrers: list[Model] = []
    try:
        Collector(DEFAULT_DB_ALIAS).collect(list(agents))
    except ProtectedError as error:
        referrers += error.protected_objects
    referrers += Ticket.objects.filter(agent__in=agents).exclude(state__in=Ticket.CLOSED)
    uses = sorted(f"{capfirst(referrer._meta.verbose_name)}: {referrer}" for referrer in referrers)
    other_agents = Agent.objects.exclude(pk__in=[agent.pk for agent in agents])
    # No agent has more permissions than an attached pi, so any agent may replace it as the default.
    if other_agents.exists() and any(
        agent.is_default and agent.type != Agent.Type.ATTACHED for agent in agents
    ):
        uses.append(_("Every message that goes to the default agent"))
    return uses


@action
def delete_agents(agents: Collection[Agent]) -> None:
    """Raises `InvalidRequestError` if an agent is in use. Queued turns fail instead of being reassigned."""
    if uses := list_agent_uses(agents):
        raise InvalidRequestError(
            _("The agent is in use. Choose another one here first: %s.") % "; ".join(uses)
        )
    for agent in agents:
        _delete_agent(agent)
    requeue_turns(Turn.objects.all())
    record_change(ChangeType.CONFIG)


def _delete_agent(agent: Agent) -> None:
    Session.objects.filter(agent=agent).update(deleted_agent_name=agent.name)
    Secret.objects.filter(pk__in=filter(None, [agent.saved_api_key_id, agent.saved_env_id])).delete()
    WorkSettings.objects.filter(orchestrator=agent).update(orchestrator_model="", orchestrator_effort="")
    agent.delete()


def _ensure_default_agent() -> None:
    if default_agent := Agent.objects.first():
        Agent.objects.filter(pk=default_agent.pk).update(is_default=True)
