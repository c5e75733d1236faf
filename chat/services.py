"""The background services that a dispatching process runs."""

from functools import partial

from chat.autotag import service as autotag
from chat.catalog import service as catalog
from chat.dispatch.service import run_dispatcher
from chat.machines.heartbeat import run_with_lease
from chat.search.index import run_indexer
from chat.tickets.orchestrator.service import run_orchestrator

# Each takes the dispatcher's lease holder.
BACKGROUND_SERVICES = (run_orchestrator, catalog.run_catalog_refresher, autotag.run_autotagger, run_indexer)


async def run_dispatch_services() -> None:
    """Run until cancelled. Any number of processes may run it, since each session has one lease holder."""
    await run_with_lease(partial(run_dispatcher, BACKGROUND_SERVICES), is_dispatcher=True)
