"""Actions that refresh each agent's model catalog."""

from collections.abc import Sequence
from dataclasses import asdict

from chat.agents.driver import ModelInfo
from chat.catalog.entries import get_catalog, get_oneshot_agents
from chat.models import Agent, Catalog
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.runtime.masking import get_masker
from chat.utils.text import sanitize_text

MAX_ERROR_CHARACTERS = 1_000


@action
def request_refresh() -> None:
    Catalog.objects.update(refresh_requested=True)
    record_change(ChangeType.MODELS)


@action
def claim_catalog(agent_id: int, holder: str, expected_holder: str) -> Agent | None:
    """Return the agent to query, or None if its catalog was claimed or refreshed since the caller's read."""
    if not (agent := get_oneshot_agents().filter(pk=agent_id).first()):
        return None
    catalog = get_catalog(agent)
    if catalog.holder != expected_holder or not (catalog.refresh_requested or catalog.holder):
        return None
    catalog.holder, catalog.refresh_requested = holder, False
    catalog.save()
    return agent


@action
def store_models(agent: Agent, holder: str, models: Sequence[ModelInfo]) -> None:
    _finish_refresh(agent, holder, model_infos=[asdict(model) for model in models], error="")


@action
def store_failure(agent: Agent, holder: str, error_message: str) -> None:
    """The models from the last successful refresh are kept."""
    _finish_refresh(
        agent, holder, error=sanitize_text(get_masker().mask(error_message))[:MAX_ERROR_CHARACTERS]
    )


def _finish_refresh(agent: Agent, holder: str, **fields: object) -> None:
    Catalog.objects.filter(agent=agent.pk, holder=holder).update(holder="", **fields)
    record_change(ChangeType.MODELS)
