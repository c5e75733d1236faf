"""The loop of a background service whose work items are leased through the database."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping

from chat.agents.takeover import prepare_takeover
from chat.runtime import notifications
from chat.runtime.counters import ChangeType
from chat.runtime.executors import run_in_read_pool
from chat.runtime.supervisor import run_with_retry

TAKEOVER_CHECK_SECONDS = 2.0


async def run_claim_loop[Key, Item](
    holder: str,
    change_types: Collection[ChangeType],
    list_pending: Callable[[], Mapping[Key, str]],
    claim: Callable[[Key, str, str], Item | None],
    process: Callable[[Item], Awaitable[None]],
    max_concurrency: int | None = None,
) -> None:
    """Process each pending item whose lease is free or whose holder has died, until cancelled.

    `list_pending` maps each item's key to its current holder, which is empty if it has none. It is called
    after every change of `change_types`. `claim(key, holder, seen_holder)` is an action that returns the
    item, or None if its holder is no longer `seen_holder`. Items with different keys run concurrently.
    """
    active_keys: set[Key] = set()

    async def process_and_release(key: Key, item: Item) -> None:
        await process(item)
        active_keys.remove(key)
        listener.wake()

    with notifications.subscribe(*change_types) as listener:
        async with asyncio.TaskGroup() as group:
            while True:
                holders_by_key = await run_with_retry(list_pending)
                for key, seen_holder in holders_by_key.items():
                    if key in active_keys or len(active_keys) == max_concurrency:
                        continue
                    if await run_in_read_pool(prepare_takeover, seen_holder, holder) and (
                        item := await run_with_retry(claim, key, holder, seen_holder)
                    ):
                        active_keys.add(key)
                        group.create_task(process_and_release(key, item))
                # A holder's crash changes no row, so it is detected by polling.
                await listener.wait(TAKEOVER_CHECK_SECONDS if holders_by_key else None)
