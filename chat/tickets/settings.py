"""Actions that update the orchestrator and worker settings."""

from django.utils.translation import gettext as _

from chat.catalog.lookup import ModelChoice
from chat.models import Agent, WorkSettings
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.utils.errors import InvalidRequestError


@action
def update_work_settings(**values: object) -> None:
    WorkSettings.objects.update_or_create(pk=1, defaults=values)
    record_change(ChangeType.CONFIG, ChangeType.MODELS, ChangeType.TICKETS, ChangeType.QUEUE)


@action
def set_orchestrator_model(choice: ModelChoice | None) -> None:
    """A `choice` enables the orchestrator with its agent. `None` resets to the agent's default model."""
    if choice:
        update_work_settings(
            orchestrator=choice.agent, orchestrator_model=choice.model, orchestrator_effort=choice.effort
        )
    else:
        update_work_settings(orchestrator_model="", orchestrator_effort="")


@action
def set_orchestrator_enabled(enabled: bool) -> None:
    if enabled == bool(WorkSettings.load().orchestrator_id):
        return
    agent = Agent.objects.filter_startable().first() if enabled else None
    if enabled and not agent:
        raise InvalidRequestError(_("No agent can be the orchestrator. Add one first."))
    update_work_settings(orchestrator=agent, orchestrator_model="", orchestrator_effort="")


@action
def set_worker_model(choice: ModelChoice | None) -> None:
    """If `choice` is None, reset the worker to the default agent and its default model."""
    if choice:
        update_work_settings(worker=choice.agent, worker_model=choice.model, worker_effort=choice.effort)
    else:
        update_work_settings(worker=None, worker_model="", worker_effort="")
