"""Builds a `DriverConfig` from an `Agent` row, and resolves workspace paths."""

from pathlib import Path

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from chat.agents.driver import AgentError, DriverConfig
from chat.models import Agent, UnreadableSecretError
from chat.models.agents import check_workspace
from chat.runtime.masking import used_agent_settings


def build_driver_config(agent: Agent, context: str, holder: str) -> DriverConfig:
    """Runs no query if `agent` was loaded `with_secrets`. The caller sets the turn-specific fields."""
    if not agent.enabled:
        raise AgentError(_("The agent %s is disabled.") % agent.name)
    used_agent_settings.update([agent.base_url, *agent.command])
    try:
        return DriverConfig(
            type=agent.type,
            context=context,
            holder=holder,
            agent_id=agent.pk,
            preset=agent.preset,
            model=agent.model,
            base_url=agent.base_url,
            api_key=agent.get_api_key(),
            command=tuple(agent.command),
            env=agent.saved_env.decrypt() if agent.saved_env else {},
        )
    except UnreadableSecretError as error:
        raise AgentError(str(error)) from None


def get_default_workspace() -> Path:
    return Path(settings.HOME, "workspace")


def resolve_workspace(configured_path: str) -> Path:
    if not configured_path:
        get_default_workspace().mkdir(exist_ok=True)
        return get_default_workspace()
    try:
        check_workspace(configured_path)
    except ValidationError as error:
        raise AgentError(error.messages[0]) from None
    return Path(configured_path).expanduser().resolve()
