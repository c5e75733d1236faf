"""An in-memory `TransportContext`, for testing a transport without the bridge core."""

import asyncio

from bridges.transport import ReceiveStatus


class RecordingContext:
    """To simulate a restart, reuse one instance for a new transport. By default, every sender is allowed."""

    def __init__(self, credentials=None, cursors=None, allowed_sender_ids=None):
        self.credentials = dict(credentials or {})
        self.cursors = dict(cursors or {})
        self.allowed_sender_ids = None if allowed_sender_ids is None else list(allowed_sender_ids)
        self.inbound_attempts = []  # Every `receive` call, including duplicate and rejected messages.
        self.received = []  # The accepted messages.
        self.sent_ids = set()  # The remote ids for which `was_sent` returns True.
        self.connections = []  # (account, warning)
        self.qr_codes = []  # (text, scanned)
        self.pin_requests = []  # The argument of each `request_pin` call.
        self.pins = asyncio.Queue()  # The owner's input: `context.pins.put_nowait("1234")`.

    @property
    def texts(self):
        return [inbound.text for inbound in self.received]

    @property
    def warning(self):
        """The latest warning, or None before the first connection."""
        return self.connections[-1][1] if self.connections else None

    async def save_credentials(self, credentials):
        self.credentials = dict(credentials)

    async def update_cursors(self, cursors):
        self.cursors = {**self.cursors, **cursors}

    async def delete_cursors(self, names):
        self.cursors = {name: value for name, value in self.cursors.items() if name not in names}

    async def receive(self, inbound):
        self.inbound_attempts.append(inbound)
        await self.update_cursors(inbound.cursors)
        if any(previous.id == inbound.id for previous in self.received):
            return ReceiveStatus.DUPLICATE
        if self.allowed_sender_ids is not None and inbound.sender_id not in self.allowed_sender_ids:
            return ReceiveStatus.REFUSED
        self.received.append(inbound)
        return ReceiveStatus.ACCEPTED

    async def was_sent(self, remote_id):
        return remote_id in self.sent_ids

    async def record_sent_id(self, remote_id):
        self.sent_ids.add(remote_id)

    async def get_allowed_sender_ids(self):
        return list(self.allowed_sender_ids or ())

    async def report_connected(self, account, warning=""):
        self.connections.append((account, warning))

    async def show_qr(self, text, scanned=False):
        self.qr_codes.append((text, scanned))

    async def request_pin(self, again):
        self.pin_requests.append(again)
        return await self.pins.get()
