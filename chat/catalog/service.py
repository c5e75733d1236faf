"""Fetches an agent's models when the agent is new or has changed, and on request."""

import asyncio
import logging

from django.utils.translation import gettext as _

from chat.agents.claim_loop import run_claim_loop
from chat.agents.driver import AgentError
from chat.agents.oneshot import open_oneshot_driver
from chat.catalog.actions import claim_catalog, store_failure, store_models
from chat.catalog.entries import get_catalog, get_oneshot_agents
from chat.models import Agent, Place
from chat.runtime.counters import ChangeType
from chat.runtime.supervisor import run_with_retry

logger = logging.getLogger(__name__)

FETCH_TIMEOUT_SECONDS = 90
MAX_CONCURRENCY = 2  # Each fetch may start a process that uses several hundred MiB.


async def run_catalog_refresher(holder: str) -> None:
    async def refresh_agent(agent: Agent) -> None:
        with (await run_with_retry(Place.get_panel)).override_language():
            await _refresh_catalog(agent, holder)

    await run_claim_loop(
        holder,
        [ChangeType.CONFIG, ChangeType.MODELS],
        _find_pending_refreshes,
        claim_catalog,
        refresh_agent,
        MAX_CONCURRENCY,
    )


def _find_pending_refreshes() -> dict[int, str]:
    """Map the agent id of each pending refresh to its lease holder, or to "" if it is unclaimed."""
    catalogs = map(get_catalog, get_oneshot_agents())
    return {
        catalog.agent_id: catalog.holder
        for catalog in catalogs
        if catalog.refresh_requested or catalog.holder
    }


async def _refresh_catalog(agent: Agent, holder: str) -> None:
    try:
        async with asyncio.timeout(FETCH_TIMEOUT_SECONDS), open_oneshot_driver(agent, holder) as driver:
            models = await driver.list_models()
    except TimeoutError:
        error_message = _("It did not list its models within %d seconds.") % FETCH_TIMEOUT_SECONDS
    except AgentError as error:
        error_message = str(error)
    except Exception:
        logger.exception("Cannot list the models of %s.", agent)
        error_message = _("Superchat could not read its models. The log has the details.")
    else:
        return await run_with_retry(store_models, agent, holder, models)
    return await run_with_retry(store_failure, agent, holder, error_message)
