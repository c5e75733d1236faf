"""The core's implementation of the `bridges.transport.TransportContext` protocol."""

import asyncio
import logging
from collections.abc import Mapping, Sequence, Set
from typing import Any

from django.utils.translation import gettext as _

from bridges.actions import connections
from bridges.actions.connections import Lease
from bridges.actions.inbound import DownloadRequiredError, receive_inbound
from bridges.actions.outbox import record_sent_id
from bridges.delivery.sender import RateLimitedSender
from bridges.models import Channel, Connection, RemoteMessage, Sender
from bridges.runtime.downloads import download_files
from bridges.transport import Inbound, ReceiveStatus, Settings
from chat.runtime.counters import ChangeType
from chat.runtime.notifications import subscribe
from chat.runtime.supervisor import run_with_retry

logger = logging.getLogger(__name__)

State = Connection.State


class ChannelContext:
    def __init__(
        self, channel: Channel, lease: Lease, settings: Settings, credentials: Mapping[str, Any]
    ) -> None:
        self.channel = channel
        self.lease = lease
        self.settings = settings
        self.credentials = credentials
        self.cursors: Mapping[str, str] = channel.connection.cursors
        self.sender = RateLimitedSender(channel.spec.pause_seconds)
        self.supports_reactions = False  # Set after the transport is built.
        self.unknown_sender_notices: asyncio.Queue[tuple[str, str]] = asyncio.Queue(maxsize=10)
        self._last_report = (channel.connection.state, "", "", "")

    async def save_credentials(self, credentials: Mapping[str, Any]) -> None:
        default_conversations = [
            self.channel.spec.get_default_conversation(self.settings, candidate_credentials)
            for candidate_credentials in (self.credentials, credentials)
        ]
        await run_with_retry(
            connections.save_credentials,
            self.lease,
            credentials,
            default_conversations[0] != default_conversations[1],
        )
        self.credentials = dict(credentials)

    async def update_cursors(self, cursors: Mapping[str, str]) -> None:
        if not cursors.items() <= self.cursors.items():
            await run_with_retry(connections.update_cursors, self.lease, cursors)
            self.cursors = {**self.cursors, **cursors}

    async def delete_cursors(self, names: Set[str]) -> None:
        if names:
            await run_with_retry(connections.delete_cursors, self.lease, names)
            self.cursors = {name: value for name, value in self.cursors.items() if name not in names}

    async def receive(self, inbound: Inbound) -> ReceiveStatus:
        try:
            result = await run_with_retry(receive_inbound, self.lease, inbound, None, self.supports_reactions)
        except DownloadRequiredError:
            async with download_files(inbound.files) as downloads:
                result = await run_with_retry(
                    receive_inbound, self.lease, inbound, downloads, self.supports_reactions
                )
        self.cursors = {**self.cursors, **inbound.cursors}
        if result.unknown_sender_notice and not self.unknown_sender_notices.full():
            self.unknown_sender_notices.put_nowait(
                (inbound.conversation.address, result.unknown_sender_notice)
            )
        return result.status

    async def was_sent(self, remote_id: str) -> bool:
        await self.sender.wait_for_pending_sends()
        sent_messages = RemoteMessage.objects.filter(
            channel=self.channel, remote_id=remote_id, is_outbound=True
        )
        return await run_with_retry(sent_messages.exists)

    async def record_sent_id(self, remote_id: str) -> None:
        await run_with_retry(record_sent_id, self.channel.pk, remote_id)

    async def get_allowed_sender_ids(self) -> Sequence[str]:
        allowed_senders = self.channel.senders.filter(role__in=Sender.ALLOWED_ROLES).order_by("pk")
        return await run_with_retry(lambda: list(allowed_senders.values_list("external_id", flat=True)))

    async def report_connected(self, account: str, warning: str = "") -> None:
        await self.report_state(State.LIMITED if warning else State.CONNECTED, warning, account)

    async def show_qr(self, text: str, scanned: bool = False) -> None:
        await self.report_state(State.SCANNED if scanned else State.SCAN, qr_text=text)

    async def request_pin(self, is_retry: bool) -> str:
        with subscribe(ChangeType.CONNECTIONS) as listener:
            await self.report_state(State.PIN, _("That PIN was wrong.") if is_retry else "")
            while not (pin := (await run_with_retry(self.lease.get_connection)).pin):
                await listener.wait()
        await self.report_state(State.SCANNED)
        return pin

    async def report_state(
        self, state: State, detail: str = "", account: str = "", qr_text: str = ""
    ) -> None:
        """Store the state only if it changed, so that an idle channel makes no database writes."""
        report = (state, str(detail), account, qr_text)
        if report != self._last_report:
            await run_with_retry(connections.report_state, self.lease, *report)
            self._last_report = report
            logger.info("Channel “%s”: %s", self.channel, f"{state.label}. {detail}".strip())
