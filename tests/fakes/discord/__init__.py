"""A validating fake of Discord on a loopback port: REST, webhooks, attachments and the Gateway."""

from tests.fakes.discord.server import FakeDiscord

__all__ = ["FakeDiscord"]
