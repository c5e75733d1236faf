"""Resolving a user-supplied name to one model of one agent."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from django.utils.translation import gettext as _

from chat.catalog.entries import CatalogEntry, list_all_entries
from chat.models import Agent
from chat.utils.errors import InvalidRequestError

MAX_CANDIDATES = 8
MAX_NAME_CHARACTERS = 200


@dataclass(frozen=True)
class ModelChoice:
    agent: Agent
    model: str  # In the format of `DriverConfig.model`.
    effort: str
    label: str  # The display name, including the effort.


def find_model(name: str, preferred_agent: Agent | None) -> ModelChoice:
    """Raise `InvalidRequestError`, listing the candidates, unless `name` matches exactly one model."""
    name, effort, entries = name.strip()[:MAX_NAME_CHARACTERS], "", list_all_entries()
    matches = _find_matches(name, entries, preferred_agent)
    if not matches and "@" in name:
        name, _at, effort = name.rpartition("@")
        matches = _find_matches(name, entries, preferred_agent)
    if len(matches) == 1:
        return build_model_choice(matches[0], effort)
    if matches:
        template = _("“%(name)s” could mean several models: %(candidates)s.")
    elif entries:
        template = _("There is no model named “%(name)s”. The closest are: %(candidates)s.")
    else:
        template = _("There is no model named “%(name)s”. No agent has listed its models.")
    raise InvalidRequestError(
        template % {"name": name, "candidates": _format_candidates(name, matches or entries)}
    )


def build_model_choice(entry: CatalogEntry, effort: str) -> ModelChoice:
    if not effort:
        return ModelChoice(entry.agent, entry.info.id, "", entry.label)
    for supported_effort in entry.info.efforts:
        if supported_effort.casefold() == effort.casefold():
            return ModelChoice(
                entry.agent, entry.info.id, supported_effort, f"{entry.label}@{supported_effort}"
            )
    if entry.info.efforts:
        template = _("%(model)s has no reasoning effort “%(effort)s”. It has: %(efforts)s.")
    else:
        template = _("%(model)s has no choice of reasoning effort.")
    params = {
        "model": entry.label,
        "effort": effort[:MAX_NAME_CHARACTERS],
        "efforts": ", ".join(entry.info.efforts),
    }
    raise InvalidRequestError(template % params)


def _find_matches(
    name: str, entries: Sequence[CatalogEntry], preferred_agent: Agent | None
) -> list[CatalogEntry]:
    query = name.casefold()
    for candidates in ([entry for entry in entries if entry.agent == preferred_agent], entries):
        for get_names in (_get_qualified_names, _get_short_ids, _get_display_names):
            if matches := [entry for entry in candidates if query in map(str.casefold, get_names(entry))]:
                return matches
    return []


def _get_qualified_names(entry: CatalogEntry) -> list[str]:
    """Include names prefixed with the agent's, to disambiguate agents that offer the same model."""
    with_agent = [f"{entry.agent.name}{separator}{entry.label}" for separator in "/:"]
    return [entry.label, entry.label.replace("/", ":", 1), *with_agent]


def _get_short_ids(entry: CatalogEntry) -> list[str]:
    return [entry.short_id]


def _get_display_names(entry: CatalogEntry) -> list[str]:
    return [entry.info.name]


def _format_candidates(name: str, entries: Sequence[CatalogEntry]) -> str:
    """List `entries` by descending similarity to `name`, in a form that `find_model` accepts."""
    query = name.casefold()
    matcher = SequenceMatcher(b=query)

    def compute_similarity(entry: CatalogEntry) -> tuple[bool, float]:
        matcher.set_seq1((entry.label if "/" in query else entry.short_id).casefold())
        return query in f"{entry.label} {entry.info.name}".casefold(), matcher.ratio()

    closest_entries = sorted(entries, key=compute_similarity, reverse=True)[:MAX_CANDIDATES]
    has_multiple_agents = len({entry.agent.pk for entry in entries}) > 1
    names = [
        f"{entry.agent.name}/{entry.label}" if has_multiple_agents else entry.label
        for entry in closest_entries
    ]
    return ", ".join(names + ["…"] * (len(entries) > len(closest_entries)))
