"""Running a service as a lease holder, with a heartbeat in a clustered installation."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from django.conf import settings
from django.db import OperationalError
from django.db.models.functions import Now

from chat.machines.actions import register_holder
from chat.models import Heartbeat
from chat.runtime.executors import run_in_heartbeat_thread
from chat.runtime.leases import create_holder
from chat.runtime.supervisor import cancel_tasks, run_with_retry

logger = logging.getLogger(__name__)

HEARTBEAT_INTERVAL_SECONDS = 2.0


async def run_with_lease(
    run_service: Callable[[str], Coroutine[Any, Any, None]], is_dispatcher: bool = False
) -> None:
    """A holder whose heartbeat expired has lost its leases, so `run_service` restarts with a new holder."""
    while True:
        with create_holder() as holder:
            if not settings.IS_CLUSTERED:
                return await run_service(holder)
            await run_with_retry(register_holder, holder, is_dispatcher)
            tasks = [
                service_task := asyncio.create_task(run_service(holder)),
                asyncio.create_task(_send_heartbeats(holder)),
            ]
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                await cancel_tasks(tasks)
                await run_in_heartbeat_thread(Heartbeat.objects.filter(holder=holder).delete)
            if not service_task.cancelled():
                return service_task.result()
        logger.warning(
            "This process's heartbeat expired, and other processes may have taken over its leases."
        )


async def _send_heartbeats(holder: str) -> None:
    """Not an action: a heartbeat must not wait for the write lock that actions share."""
    while True:
        await asyncio.sleep(HEARTBEAT_INTERVAL_SECONDS)
        try:
            if not await run_in_heartbeat_thread(Heartbeat.objects.filter(holder=holder).update, at=Now()):
                return
        except OperationalError as error:
            logger.warning("Cannot write a heartbeat: %s", error)
