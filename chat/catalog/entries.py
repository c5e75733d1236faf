"""Reading the stored catalog, without querying any agent."""

import json
from dataclasses import dataclass
from hashlib import sha256

from django.db.models import QuerySet

from chat.agents.driver import ENDPOINT_EFFORTS, ModelInfo
from chat.models import Agent, Catalog


@dataclass(frozen=True)
class CatalogEntry:
    agent: Agent
    info: ModelInfo

    @property
    def short_id(self) -> str:
        return self.info.id.split("/", 1)[-1]

    @property
    def label(self) -> str:
        """`provider/model`, or the model id if there is no provider."""
        info = self.info
        return f"{info.provider}/{info.id}" if info.provider and "/" not in info.id else info.id

    @property
    def group(self) -> str:
        return f"{self.agent.name}/{self.info.provider}" if self.info.provider else self.agent.name

    def matches_model(self, model: str) -> bool:
        """Whether `model`, a stored setting that may be user input, refers to this entry."""
        return model == self.info.id or (bool(self.info.provider) and model in (self.short_id, self.label))


def get_oneshot_agents() -> QuerySet[Agent]:
    """The default agent is first. An attached pi is excluded: its terminal selects its model."""
    return Agent.objects.filter_startable().filter(enabled=True).with_secrets().select_related("catalog")


def compute_fingerprint(agent: Agent) -> str:
    """Changes with any setting that could change the agent's models."""
    secrets = [secret.ciphertext if secret else "" for secret in (agent.saved_api_key, agent.saved_env)]
    settings = [agent.type, agent.preset, agent.command, agent.base_url, agent.model, *secrets]
    return sha256(json.dumps(settings).encode()).hexdigest()


def get_catalog(agent: Agent) -> Catalog:
    """Return an empty catalog with `refresh_requested` if the agent is new or its fingerprint changed."""
    stored_catalog: Catalog | None = getattr(agent, "catalog", None)
    fingerprint = compute_fingerprint(agent)
    if stored_catalog and stored_catalog.fingerprint == fingerprint:
        return stored_catalog
    return Catalog(agent_id=agent.pk, fingerprint=fingerprint, refresh_requested=True)


def list_agent_entries(agent: Agent) -> list[CatalogEntry]:
    entries = [CatalogEntry(agent, ModelInfo(**fields)) for fields in get_catalog(agent).model_infos]
    if agent.model and not any(entry.matches_model(agent.model) for entry in entries):
        entries.insert(0, build_unlisted_entry(agent, agent.model))
    return entries


def build_unlisted_entry(agent: Agent, model: str) -> CatalogEntry:
    if agent.type == Agent.Type.MODEL:
        return CatalogEntry(agent, ModelInfo(model, model, efforts=ENDPOINT_EFFORTS))
    provider, _, name = model.partition("/")
    return CatalogEntry(agent, ModelInfo(model, name, provider) if name else ModelInfo(model, model))


def list_all_entries() -> list[CatalogEntry]:
    return [entry for agent in get_oneshot_agents() for entry in list_agent_entries(agent)]
