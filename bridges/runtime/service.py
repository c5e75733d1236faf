"""Keeping every enabled channel running, in exactly one process."""

import asyncio
import logging
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from bridges.actions.connections import (
    Lease,
    claim_channels,
    get_claimable_ids,
    get_enabled_connections,
    release_channels,
)
from bridges.actions.places import cancel_orphaned_deliveries, query_orphaned_delivery_id
from bridges.delivery.presence import DEBOUNCE_SECONDS
from bridges.runtime.runner import run_channel
from chat.machines.heartbeat import run_with_lease
from chat.runtime.counters import ChangeType
from chat.runtime.executors import run_in_database_thread
from chat.runtime.notifications import subscribe
from chat.runtime.supervisor import cancel_tasks, run_with_retry

logger = logging.getLogger(__name__)

TAKEOVER_POLL_SECONDS = 0.5
SHUTDOWN_TIMEOUT_SECONDS = 1.6


@dataclass(frozen=True)
class ClaimResult:
    leases: set[Lease]
    is_standby: bool  # Another process holds a channel.
    log_lines: set[str]  # Each line is logged once.


async def run_channels(channel_types: Collection[str] | None = None) -> None:
    """Run the enabled channels of `channel_types` (all types if None) until cancelled."""
    await run_with_lease(partial(_run_channels, channel_types))


async def _run_channels(channel_types: Collection[str] | None, holder: str) -> None:
    runs: dict[Lease, asyncio.Task[None]] = {}
    logged_lines: set[str] = set()
    with subscribe(ChangeType.CONFIG) as listener:
        cleanup_task = asyncio.create_task(_run_orphan_cleanup())
        try:
            while True:
                claim_result = await run_with_retry(_claim_leases, channel_types, holder)
                _reconcile_runs(runs, claim_result.leases)
                for line in sorted(claim_result.log_lines - logged_lines):
                    logger.info("%s", line)
                logged_lines = claim_result.log_lines
                await listener.wait(TAKEOVER_POLL_SECONDS if claim_result.is_standby else None)
        finally:
            await asyncio.wait(
                [asyncio.create_task(cancel_tasks([cleanup_task, *runs.values()]))],
                timeout=SHUTDOWN_TIMEOUT_SECONDS,
            )
            await run_in_database_thread(release_channels, holder)


def _claim_leases(channel_types: Collection[str] | None, holder: str) -> ClaimResult:
    connections = list(get_enabled_connections(channel_types))
    if get_claimable_ids(connections, holder):
        claim_channels(channel_types, holder)
        connections = list(get_enabled_connections(channel_types))
    leases, log_lines = set(), set()
    for connection in connections:
        channel = connection.channel
        if connection.holder == holder:
            leases.add(Lease(channel.pk, connection.epoch))
        else:
            log_lines.add(
                f"Channel “{channel}” runs in another process. This one takes over if that one ends."
            )
        if code := channel.pairing_code:
            log_lines.add(
                f"Channel “{channel}” has no owner. Send it the pairing code {code} to become the owner."
            )
    return ClaimResult(leases, len(leases) < len(connections), log_lines)


def _reconcile_runs(runs: dict[Lease, asyncio.Task[None]], leases: set[Lease]) -> None:
    """Cancel the runs whose lease is not in `leases`, and start a run for each new lease. Does not wait."""
    for lease, task in list(runs.items()):
        if lease not in leases and task.done():
            del runs[lease]
        elif lease not in leases and not task.cancelling():
            task.cancel()
    for lease in leases - runs.keys():
        previous_runs = [
            task for other_lease, task in runs.items() if other_lease.channel_id == lease.channel_id
        ]
        runs[lease] = asyncio.create_task(_run_channel_after(previous_runs, lease))


async def _run_channel_after(previous_runs: list[asyncio.Task[None]], lease: Lease) -> None:
    if previous_runs:
        await asyncio.wait(previous_runs)
    await run_channel(lease)


async def _run_orphan_cleanup() -> None:
    with subscribe(ChangeType.DELIVERIES) as listener:
        while True:
            if await run_with_retry(query_orphaned_delivery_id):
                await run_with_retry(cancel_orphaned_deliveries)
            await listener.wait()
            await asyncio.sleep(DEBOUNCE_SECONDS)
