"""Points nanobot's discord.py at the fake Discord, because nanobot has no setting for the API URL."""

import os
from functools import partialmethod

import discord
import yarl

discord.http.Route.BASE = os.environ["FAKE_DISCORD_API_URL"]
discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(os.environ["FAKE_DISCORD_GATEWAY_URL"])
# The fake rejects a message without `allowed_mentions`.
discord.Client.__init__ = partialmethod(
    discord.Client.__init__, allowed_mentions=discord.AllowedMentions.none()
)
