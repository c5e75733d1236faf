"""Runs one channel under one lease: login, listening and delivery."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from django.utils.translation import gettext as _

from bridges.actions import connections
from bridges.actions.connections import ChannelLeaseLostError, Lease
from bridges.actions.duplicates import get_duplicate_error
from bridges.actions.outbox import record_post
from bridges.delivery.outbox import DeliveryWorker
from bridges.delivery.presence import show_presence
from bridges.delivery.retries import get_retry_delay, log_unexpected_error
from bridges.models import Channel, Connection
from bridges.runtime.context import ChannelContext
from bridges.transport import (
    AuthenticationError,
    ConfigurationError,
    Outbound,
    SupportsLogin,
    SupportsReactions,
    TransientError,
    Transport,
    TransportError,
)
from chat.models import UnreadableSecretError
from chat.models.places import generate_nonce
from chat.runtime.executors import run_in_read_pool
from chat.runtime.supervisor import run_with_retry, unwrap_exception_group

State = Connection.State

# The retry backoff is reset after a connection that lasted this long.
MIN_STABLE_SECONDS = 30
RESTART_DELAY_SECONDS = 5.0


async def run_channel(lease: Lease) -> None:
    """Run the channel until the lease is lost, or until an error that only the owner can fix."""
    with suppress(ChannelLeaseLostError):
        while True:
            try:
                await _run_once(lease)
                return
            except ChannelLeaseLostError:
                raise
            except Exception as error:
                channel = (await run_with_retry(lease.get_connection)).channel
                reason = log_unexpected_error(error, channel)
                await run_with_retry(connections.report_state, lease, State.RECONNECTING, reason)
                await asyncio.sleep(RESTART_DELAY_SECONDS)


async def _run_once(lease: Lease) -> None:
    try:
        context = await run_with_retry(_build_context, lease)
    except UnreadableSecretError as error:
        await run_with_retry(connections.report_state, lease, State.BROKEN, str(error))
        return
    with context.channel.override_language():
        try:
            # `ChannelForm` rejects duplicate channels, but an older version's database may contain them.
            older_channels = Channel.objects.filter(pk__lt=context.channel.pk)
            if reason := await run_with_retry(
                get_duplicate_error, context.channel.spec, context.settings, older_channels
            ):
                raise ConfigurationError(reason)
            await _run_transport(context)
        except ConfigurationError as error:
            await context.report_state(State.BROKEN, str(error))


def _build_context(lease: Lease) -> ChannelContext:
    connection = lease.get_connection()
    try:
        credentials = connection.decrypt_credentials()
    except UnreadableSecretError:
        credentials = {}  # A new login replaces the unreadable credentials.
    return ChannelContext(connection.channel, lease, connection.channel.decrypt_settings(), credentials)


async def _run_transport(context: ChannelContext) -> None:
    transport = context.channel.spec.build_transport(context.settings, context)
    context.supports_reactions = isinstance(transport, SupportsReactions)
    try:
        is_unreadable = context.channel.connection.credentials_id and not context.credentials
        reason = _("Its saved login cannot be read: secret.key has changed.") if is_unreadable else ""
        while (
            not isinstance(transport, SupportsLogin)
            or context.credentials
            or await _sign_in(transport, context, reason)
        ):
            try:
                await _run_channel_tasks(transport, context)
            except AuthenticationError as error:
                reason = str(error)
                await run_with_retry(connections.invalidate_login, context.lease)
                context.credentials = {}
                if not isinstance(transport, SupportsLogin):
                    raise ConfigurationError(reason) from None
    finally:
        try:
            await context.sender.shutdown()
        finally:
            await transport.close()


async def _sign_in(transport: SupportsLogin, context: ChannelContext, reason: str) -> bool:
    """Run the login if the owner requested it. Return whether the channel is now signed in."""
    if await run_with_retry(connections.report_signed_out, context.lease, reason):
        return False
    try:
        await transport.sign_in()
    except (TransientError, AuthenticationError) as error:
        await context.report_state(State.SIGNED_OUT, str(error))
        return False
    await run_with_retry(connections.finish_login, context.lease)
    await context.report_state(State.CONNECTING)
    return True


async def _run_channel_tasks(transport: Transport, context: ChannelContext) -> None:
    """Run the channel's tasks until one fails, and raise its error. Never returns."""
    try:
        async with asyncio.TaskGroup() as task_group:
            task_group.create_task(_listen_with_retry(transport, context))
            task_group.create_task(
                DeliveryWorker(context.channel, context.lease, transport, context.sender).run()
            )
            task_group.create_task(show_presence(context.channel, context.lease, transport))
            task_group.create_task(_notify_unknown_senders(transport, context))
    except ExceptionGroup as error_group:
        raise unwrap_exception_group(error_group) from None


async def _listen_with_retry(transport: Transport, context: ChannelContext) -> None:
    failure_count = 0
    while True:
        started_at = time.monotonic()
        try:
            await transport.listen()
            return
        except ConfigurationError, AuthenticationError:
            raise
        except TransientError as error:
            transient_error = error
        except TransportError as error:
            transient_error = TransientError(str(error))
        except Exception as error:
            transient_error = TransientError(log_unexpected_error(error, context.channel))
        if time.monotonic() - started_at > MIN_STABLE_SECONDS:
            failure_count = 0
        await context.report_state(State.RECONNECTING, str(transient_error))
        await asyncio.sleep(get_retry_delay(transient_error, failure_count))
        failure_count += 1


async def _notify_unknown_senders(transport: Transport, context: ChannelContext) -> None:
    """Send notices to unknown senders. Best effort: no `Delivery` or `Message` is stored for them."""
    while True:
        address, notice = await context.unknown_sender_notices.get()
        record_result = partial(record_post, context.channel.pk, address)
        with suppress(TransportError):
            for text in await run_in_read_pool(transport.render, notice, []):
                await context.sender.send(transport, Outbound(address, text, generate_nonce()), record_result)
