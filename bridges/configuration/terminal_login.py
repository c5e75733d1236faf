"""QR login in a terminal. State passes through the database, so the channel may run in any process."""

import asyncio
import sys
import threading
from contextlib import suppress
from datetime import datetime
from typing import TextIO

import segno

from bridges.actions.channels import submit_pin
from bridges.models import Channel, Connection
from bridges.status import ChannelStatus, get_status
from chat.runtime.counters import ChangeType
from chat.runtime.notifications import subscribe
from chat.runtime.supervisor import run_with_retry
from chat.utils.errors import InvalidRequestError

State = Connection.State


class TerminalLogin:
    def __init__(self, channel_type: str, output: TextIO) -> None:
        self._channel_type = channel_type
        self._output = output
        self._displayed_statuses: dict[int, tuple[ChannelStatus, datetime]] = {}
        self._input_lines: asyncio.Queue[str] = asyncio.Queue()
        self._is_reading = False

    async def run(self) -> None:
        async with asyncio.TaskGroup() as task_group:
            task_group.create_task(self._submit_pins())
            with subscribe(ChangeType.CONNECTIONS) as listener:
                while True:
                    for channel, status in await run_with_retry(self._get_statuses):
                        # Only `state_changed_at` distinguishes a second wrong PIN from the first.
                        if (
                            current_status := (status, channel.connection.state_changed_at)
                        ) != self._displayed_statuses.get(channel.pk):
                            self._displayed_statuses[channel.pk] = current_status
                            self._print_status(channel, status)
                    await listener.wait()

    def _get_statuses(self) -> list[tuple[Channel, ChannelStatus]]:
        channels = Channel.objects.filter(type=self._channel_type, enabled=True).select_related("connection")
        return [(channel, get_status(channel)) for channel in channels]

    def _print_status(self, channel: Channel, status: ChannelStatus) -> None:
        if status.state is State.SCAN:
            if channel.spec.login_warning:
                self._print_line(str(channel.spec.login_warning))
            segno.make_qr(status.qr_text).terminal(out=self._output, compact=True)
        if status.state in (State.SCAN, State.SCANNED, State.PIN, State.SIGNED_OUT):
            self._print_line(" ".join(filter(None, [f"{channel}:", status.detail, status.remedy])))
        if status.state is State.PIN:
            self._start_reading()

    def _print_line(self, text: str) -> None:
        print(text, file=self._output, flush=True)

    def _start_reading(self) -> None:
        """Start the stdin thread. Deferred until a PIN is needed: reading suspends a background job."""
        loop = asyncio.get_running_loop()

        def read_lines() -> None:
            # Unbuffered, because a thread blocked inside `sys.stdin` aborts Python's exit.
            with (
                suppress(OSError, RuntimeError),
                open(sys.stdin.fileno(), "rb", 0, closefd=False) as stdin,
            ):
                for line in stdin:
                    loop.call_soon_threadsafe(self._input_lines.put_nowait, line.decode(errors="replace"))

        if not self._is_reading:
            self._is_reading = True
            threading.Thread(target=read_lines, name="keyboard", daemon=True).start()

    async def _submit_pins(self) -> None:
        while True:
            pin = await self._input_lines.get()
            statuses = await run_with_retry(self._get_statuses)
            if pin_channel := next(
                (channel for channel, status in statuses if status.state is State.PIN), None
            ):
                try:
                    await run_with_retry(submit_pin, pin_channel, pin)
                except InvalidRequestError as error:
                    self._print_line(str(error))
