"""Runs a Discord transport as the bridge runtime does, with an in-memory `TransportContext`."""

import asyncio
import secrets

from bridges.platforms.discord import SPEC
from bridges.transport import Outbound, TransientError
from tests.fakes.transport_context import RecordingContext
from tests.support.waiting import async_wait_until


def build_form(**settings):
    return SPEC.form({name: field.initial for name, field in SPEC.form().fields.items()} | settings)


def build_settings(discord, **settings):
    defaults = {"bot_token": discord.token, "channel": discord.channel_id, "poll_seconds": 0.02}
    form = build_form(**defaults | settings)
    assert form.is_valid(), form.errors
    return form.cleaned_data


class TransportHarness:
    def __init__(self, discord, context, settings):
        self.discord = discord
        self.context = context or RecordingContext()
        self.settings = build_settings(discord, **settings)
        self.transport = SPEC.build_transport(self.settings, self.context)
        self.errors = []
        self.task = None

    def listen(self):
        self.task = asyncio.create_task(self._listen())
        return self.task

    async def _listen(self):
        while True:
            try:
                await self.transport.listen()
            except TransientError as error:
                self.errors.append(error)
                await asyncio.sleep(0.02)

    async def start(self):
        self.context.connections.clear()
        self.listen()
        uses_gateway = self.settings["gateway"] and self.settings["bot_token"]
        await self.wait_until(
            lambda: self.context.connections and (self.discord.gateway.live_connections or not uses_gateway)
        )
        return self

    async def stop(self):
        if self.task:
            self.task.cancel()
            await asyncio.gather(self.task, return_exceptions=True)
        await self.transport.close()

    async def wait_until(self, predicate):
        await async_wait_until(lambda: self.task.done() or predicate())
        assert not self.task.done(), self.task.exception()

    async def wait_for_texts(self, text):
        """Wait until `text` has been received, and return all received texts."""
        await self.wait_until(lambda: text in self.context.texts)
        return self.context.texts

    async def simulate_and_receive(self, text, **fields):
        """Simulate a Discord message, and return the `Inbound` that the transport builds from it."""
        message_id = self.discord.simulate_message(text, **fields)
        await self.wait_until(
            lambda: any(inbound.id == message_id for inbound in self.context.inbound_attempts)
        )
        return next(inbound for inbound in self.context.inbound_attempts if inbound.id == message_id)

    async def send(self, content, address=None, nonce=None, **fields):
        nonce = nonce or secrets.token_hex(8)
        return await self.transport.send(
            Outbound(address or self.discord.channel_id, content, nonce, **fields)
        )
