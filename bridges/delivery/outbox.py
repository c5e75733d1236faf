"""Sends a channel's deliveries: sequentially within a place, and concurrently across places."""

import asyncio
from collections.abc import Sequence
from functools import partial

from django.utils import timezone
from django.utils.translation import gettext as _

from bridges.actions import outbox as actions
from bridges.actions.connections import Lease
from bridges.delivery.queue import DeliveryJob, DeliveryQueue, is_overtaken
from bridges.delivery.retries import get_retry_delay, log_unexpected_error
from bridges.delivery.sender import RateLimitedSender
from bridges.models import Channel, Connection
from bridges.parts import Part
from bridges.transport import (
    DeliveryBlockedError,
    Outbound,
    PermanentError,
    TransientError,
    Transport,
    TransportError,
    UploadError,
)
from chat.models import Delivery
from chat.runtime.counters import ChangeType
from chat.runtime.executors import run_in_read_pool
from chat.runtime.notifications import subscribe
from chat.runtime.storage_errors import describe_storage_error, is_storage_error
from chat.runtime.supervisor import run_with_retry

MAX_UPLOAD_ATTEMPTS = 8


class DeliveryWorker:
    def __init__(
        self, channel: Channel, lease: Lease, transport: Transport, sender: RateLimitedSender
    ) -> None:
        self._channel = channel
        self._lease = lease
        self._transport = transport
        self._sender = sender
        self._queue = DeliveryQueue(channel, lease, transport)
        self._wake_events: dict[int, asyncio.Event] = {}
        # Place id -> (delivery id, part index) that follows this run's last send, and so was never attempted.
        self._unattempted_parts: dict[int, tuple[int, int]] = {}

    async def run(self) -> None:
        with subscribe(ChangeType.DELIVERIES) as listener:
            async with asyncio.TaskGroup() as task_group:
                while True:
                    self._start_workers(
                        task_group, await run_with_retry(self._queue.list_pending, set(self._wake_events))
                    )
                    await listener.wait()

    def _start_workers(
        self, task_group: asyncio.TaskGroup, jobs: list[tuple[int, DeliveryJob | None]]
    ) -> None:
        for place_id, job in jobs:
            if place_id in self._wake_events:
                self._wake_events[place_id].set()
            else:
                self._wake_events[place_id] = asyncio.Event()
                task_group.create_task(self._drain_place(place_id, job))

    async def _drain_place(self, place_id: int, job: DeliveryJob | None) -> None:
        wake_event = self._wake_events[place_id]
        while True:
            if job and (delay_seconds := (job.delivery.due_at - timezone.now()).total_seconds()) > 0:
                await _wait_for_event(wake_event, delay_seconds)
            elif job:
                await self._attempt_delivery(job)
            wake_event.clear()
            if (
                not (job := await run_with_retry(self._queue.get_next_job, place_id))
                and not wake_event.is_set()
            ):
                break
        del self._wake_events[place_id]

    async def _attempt_delivery(self, job: DeliveryJob) -> None:
        """Send one part of the delivery, or record the failure.

        `ConfigurationError` and `AuthenticationError` propagate, and leave the delivery unchanged.
        """
        delivery = job.delivery
        try:
            if parts := await self._get_parts(job):
                await self._send_part(job, parts)
        except TransientError as error:
            if isinstance(error, UploadError) and await run_with_retry(self._is_upload_blocking, delivery):
                reason = _("The upload failed %(count)d times. The last error was: %(error)s")
                params = {"count": delivery.attempts + 1, "error": error}
                await run_with_retry(actions.fail_delivery, self._lease, delivery, reason % params)
            else:
                await self._postpone_delivery(delivery, error)
        except DeliveryBlockedError as error:
            if await run_with_retry(is_overtaken, delivery):
                reason = _("The platform keeps refusing this message, though it takes others.")
                await run_with_retry(actions.fail_delivery, self._lease, delivery, reason)
            else:
                await run_with_retry(
                    actions.hold_deliveries,
                    self._lease,
                    job.place,
                    [delivery.pk],
                    str(error),
                    was_rejected=True,
                )
        except PermanentError as error:
            await run_with_retry(actions.fail_delivery, self._lease, delivery, str(error))
        except TransportError:
            raise
        except Exception as error:
            if is_storage_error(error):
                await self._postpone_delivery(delivery, TransientError(describe_storage_error(error)))
            else:
                await run_with_retry(
                    actions.fail_delivery, self._lease, delivery, log_unexpected_error(error, self._channel)
                )

    def _is_upload_blocking(self, delivery: Delivery) -> bool:
        """Return whether the upload has used `MAX_UPLOAD_ATTEMPTS` and the channel is connected.

        During an outage the upload is kept, because no later delivery could be sent either.
        """
        is_connected = self._lease.get_connection().state in (
            Connection.State.CONNECTED,
            Connection.State.LIMITED,
        )
        return is_connected and delivery.attempts + 1 >= MAX_UPLOAD_ATTEMPTS

    async def _postpone_delivery(self, delivery: Delivery, error: TransientError) -> None:
        await run_with_retry(
            actions.postpone_delivery,
            self._lease,
            delivery,
            str(error),
            get_retry_delay(error, delivery.attempts),
        )

    async def _get_parts(self, job: DeliveryJob) -> Sequence[Part]:
        """Return the delivery's parts, composing them if needed. Empty if the delivery is no longer open."""
        delivery = job.delivery
        if job.new_parts:
            return job.new_parts
        if delivery.parts is not None:
            return [Part(**fields) for fields in delivery.parts]
        if self._queue.is_too_short(delivery.message):
            reason = _("It is shorter than the channel's minimum of %d characters.")
            reason %= self._channel.min_reply_chars
            await run_with_retry(
                actions.close_unsent_delivery, self._lease, delivery, Delivery.State.CANCELLED, reason
            )
            return []
        parts = await run_in_read_pool(self._queue.compose_parts, job.place, delivery)
        return parts if await run_with_retry(actions.store_parts, self._lease, delivery, parts) else []

    async def _send_part(self, job: DeliveryJob, parts: Sequence[Part]) -> None:
        delivery, part_index = job.delivery, job.delivery.parts_sent
        part = parts[part_index]
        outbound = Outbound(
            address=job.place.address,
            content=await run_in_read_pool(part.read_content) if part.file_name else part.text,
            nonce=f"{delivery.nonce}p{part_index}",
            reply_to="" if part_index else job.reply_to,
            ping=() if part_index else job.ping,
            approval=job.approval if part_index == len(parts) - 1 else None,
            may_be_duplicate=delivery.parts is not None
            and (delivery.pk, part_index) != self._unattempted_parts.get(job.place.pk),
            last_sent_id=job.place.last_sent_id,
        )
        self._unattempted_parts.pop(job.place.pk, None)
        record_part = partial(actions.record_part, job.place, delivery, part_index, len(parts))
        await self._sender.send(self._transport, outbound, record_part)
        self._unattempted_parts[job.place.pk] = (delivery.pk, part_index + 1)


async def _wait_for_event(event: asyncio.Event, timeout_seconds: float) -> None:
    timer = asyncio.get_running_loop().call_later(timeout_seconds, event.set)
    try:
        await event.wait()
    finally:
        timer.cancel()
