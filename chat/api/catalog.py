from typing import Literal, NotRequired

from django.utils.translation import gettext as _
from ninja import Router
from pydantic import StrictBool

from chat.api.requests import RequestSchema, SignedInRequest, Text
from chat.api.responses import ResponseSchema
from chat.catalog.actions import request_refresh
from chat.catalog.entries import (
    CatalogEntry,
    build_unlisted_entry,
    get_catalog,
    get_oneshot_agents,
    list_all_entries,
)
from chat.catalog.lookup import ModelChoice, build_model_choice
from chat.models import Agent, WorkSettings
from chat.serializers import JsonObject
from chat.tickets.settings import set_orchestrator_enabled, set_orchestrator_model, set_worker_model
from chat.utils.errors import InvalidRequestError

router = Router(tags=["models"])

SETTERS_BY_ROLE = {"orchestrator": set_orchestrator_model, "worker": set_worker_model}


class ModelReference(RequestSchema):
    provider: Text
    model: Text
    reasoning_effort: Text = ""


class ChooseModelRequest(RequestSchema):
    """Has either `model`, where null clears the choice, or `enabled`."""

    nullable_fields = ("model",)

    role: Literal["orchestrator", "worker"]
    model: ModelReference | None = None
    enabled: StrictBool | None = None


class ModelSchema(ResponseSchema):
    id: str
    name: str
    efforts: list[str]


class ModelGroup(ResponseSchema):
    id: str
    name: str
    agent: str
    models: list[ModelSchema]


class ModelSelection(ResponseSchema):
    provider: str
    model: str
    name: str
    reasoningEffort: NotRequired[str]


class CatalogFailure(ResponseSchema):
    id: str
    name: str
    message: str


class ModelsResponse(ResponseSchema):
    available: bool
    error: NotRequired[str]
    groups: list[ModelGroup]
    orchestrator: ModelSelection | None
    worker: ModelSelection | None
    default: NotRequired[ModelSelection | None]
    orchestratorEnabled: bool
    orchestratorAgent: str | None
    failures: list[CatalogFailure]
    gathering: bool


@router.get("models", response=ModelsResponse)
def list_models(request: SignedInRequest) -> JsonObject:
    agents, entries, work_settings = list(get_oneshot_agents()), list_all_entries(), WorkSettings.load()
    catalogs = {agent.name: get_catalog(agent) for agent in agents}
    default_agent = agents[0] if agents else None
    response: JsonObject = {
        "available": bool(agents),
        "orchestratorEnabled": bool(work_settings.orchestrator),
        "orchestratorAgent": work_settings.orchestrator.name if work_settings.orchestrator else None,
        "orchestrator": _serialize_selection(
            entries,
            work_settings.orchestrator,
            work_settings.orchestrator_model,
            work_settings.orchestrator_effort,
        ),
        "worker": _serialize_selection(
            entries,
            work_settings.worker or default_agent,
            work_settings.worker_model,
            work_settings.worker_effort,
        ),
        "groups": _serialize_groups(entries),
        "failures": [
            {"id": name, "name": name, "message": catalog.error}
            for name, catalog in catalogs.items()
            if catalog.error
        ],
        "gathering": any(catalog.refresh_requested or catalog.holder for catalog in catalogs.values()),
    }
    if not default_agent:
        response["error"] = _("No agent offers a choice of models.")
    elif default_agent.model:
        response["default"] = _serialize_selection(entries, default_agent, default_agent.model, "")
    return response


@router.post("models", response=ModelsResponse)
def choose_model(request: SignedInRequest, params: ChooseModelRequest) -> JsonObject:
    if params.enabled is not None:
        if params.role != "orchestrator" or params.model:
            raise InvalidRequestError(
                _("enabled is true or false, for the orchestrator, and comes without a model.")
            )
        set_orchestrator_enabled(params.enabled)
    elif "model" in params.model_fields_set:
        SETTERS_BY_ROLE[params.role](_find_choice(params.model) if params.model else None)
    else:
        raise InvalidRequestError(_("model must be null, or an object with provider and model."))
    return list_models(request)


@router.post("models/refresh", response=ModelsResponse)
def refresh_models(request: SignedInRequest) -> JsonObject:
    request_refresh()
    return list_models(request)


def _find_choice(reference: ModelReference) -> ModelChoice:
    for entry in list_all_entries():
        if entry.group == reference.provider and entry.matches_model(reference.model):
            return build_model_choice(entry, reference.reasoning_effort)
    raise InvalidRequestError(_("That provider has no such model. Refresh the list and choose again."))


def _serialize_selection(
    entries: list[CatalogEntry], agent: Agent | None, model: str, effort: str
) -> JsonObject | None:
    if not (agent and model):
        return None
    matching_entries = (entry for entry in entries if entry.agent == agent and entry.matches_model(model))
    entry = next(matching_entries, None) or build_unlisted_entry(agent, model)
    selection = {"provider": entry.group, "model": entry.info.id, "name": entry.info.name}
    return selection | {"reasoningEffort": effort} if effort else selection


def _serialize_groups(entries: list[CatalogEntry]) -> list[JsonObject]:
    groups: dict[str, JsonObject] = {}
    for entry in entries:
        info, name = entry.info, " · ".join(filter(None, [entry.agent.name, entry.info.provider]))
        group = groups.setdefault(
            entry.group, {"id": entry.group, "name": name, "agent": entry.agent.name, "models": []}
        )
        group["models"].append({"id": info.id, "name": info.name, "efforts": list(info.efforts)})
    return list(groups.values())
