"""A bot's configuration as Discord reports it: user, application, channel, roles and permissions."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from django.utils.translation import gettext as _

from bridges.platforms.discord.api import DiscordApi
from bridges.platforms.discord.errors import (
    MissingAccessError,
    UnknownResourceError,
    format_missing_intent_error,
    format_unknown_channel_error,
)
from bridges.platforms.discord.payloads import Application, DiscordChannel, DiscordRole, DiscordUser
from bridges.platforms.discord.permissions import describe_missing_permissions
from bridges.transport import ConfigurationError, PermanentError

_CATEGORY_CHANNEL_TYPE = 4


@dataclass(frozen=True)
class BotConfiguration:
    bot_user: DiscordUser
    application: Application
    channel: DiscordChannel | None = None
    roles: Sequence[DiscordRole] = ()
    permission_warning: str = ""

    @property
    def problems(self) -> list[str]:
        # Direct messages are readable without the intent.
        lacks_intent = self.channel is not None and not self.application.has_message_content_intent
        return [
            problem
            for problem in (lacks_intent and format_missing_intent_error(), self.permission_warning)
            if problem
        ]


async def fetch_bot_configuration(api: DiscordApi, channel_id: str) -> BotConfiguration:
    bot_user, application = await api.get_current_user(), await api.get_application()
    if not channel_id:
        return BotConfiguration(bot_user, application)
    try:
        channel = await api.get_channel(channel_id, bypass_cache=True)
    except UnknownResourceError as error:
        raise ConfigurationError(format_unknown_channel_error()) from error
    if channel.type == _CATEGORY_CHANNEL_TYPE:
        raise ConfigurationError(_("This id belongs to a category. Copy the id of a channel inside it."))
    if channel.guild_id:
        with suppress(PermanentError, MissingAccessError):  # Messaging works without the roles.
            roles = await api.get_roles(channel.guild_id)
            return BotConfiguration(
                bot_user, application, channel, roles, await describe_missing_permissions(api, channel, roles)
            )
    return BotConfiguration(bot_user, application, channel)
