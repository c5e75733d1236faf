"""Releases the leases of killed processes, so that open panels stop showing their channels as connected."""

from bridges.actions.connections import release_channels
from bridges.models import Connection
from chat.runtime.counters import ChangeType
from chat.runtime.leases import is_holder_alive
from chat.runtime.notifications import subscribe
from chat.runtime.supervisor import run_with_retry

POLL_INTERVAL_SECONDS = 2.0


async def watch_channels() -> None:
    """Release expired leases until cancelled. For a web process that runs no channels itself."""
    with subscribe(ChangeType.CONNECTIONS) as listener:
        while True:
            holders = await run_with_retry(_release_expired_leases)
            await listener.wait(POLL_INTERVAL_SECONDS if holders else None)


def _release_expired_leases() -> set[str]:
    """Release the leases of dead holders. Return all holders that were found, dead or alive."""
    holders = set(Connection.objects.exclude(holder="").values_list("holder", flat=True))
    for holder in holders:
        if not is_holder_alive(holder):
            release_channels(holder)
    return holders
