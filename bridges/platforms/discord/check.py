"""The Discord setup check, whose result the admin shows."""

import asyncio
from contextlib import closing

from django.utils.translation import gettext as _

from bridges.platforms.discord.api import DiscordApi
from bridges.platforms.discord.configuration import fetch_bot_configuration
from bridges.platforms.discord.errors import format_missing_intent_error
from bridges.platforms.discord.permissions import build_invite_url
from bridges.platforms.discord.webhook import Webhook
from bridges.transport import Settings, SetupReport, TransportError


def check_setup(settings: Settings) -> SetupReport:
    return asyncio.run(_async_check_setup(settings))


async def _async_check_setup(settings: Settings) -> SetupReport:
    channel_id = settings["channel"]
    bot_report = webhook_report = SetupReport()
    if token := settings["bot_token"]:
        with closing(DiscordApi(token)) as api:
            bot_report = await _check_bot(api, channel_id)
    if url := settings["webhook_url"]:
        with closing(Webhook(url)) as webhook:
            webhook_report = await _check_webhook(webhook, channel_id)
    return SetupReport(
        bot_report.account or webhook_report.account,
        bot_report.invite_url,
        [*bot_report.problems, *webhook_report.problems],
    )


async def _check_bot(api: DiscordApi, channel_id: str) -> SetupReport:
    try:
        bot_user, application = await api.get_current_user(), await api.get_application()
    except TransportError as error:
        return SetupReport(problems=[str(error)])
    try:
        problem = (await fetch_bot_configuration(api, channel_id)).permission_warning
    except TransportError as error:
        problem = str(error)
    # Report the missing intent even if the channel is inaccessible, so the owner can fix both at once.
    intent_problem = (
        format_missing_intent_error() if channel_id and not application.has_message_content_intent else ""
    )
    return SetupReport(
        bot_user.name, build_invite_url(application.id), [*filter(None, (intent_problem, problem))]
    )


async def _check_webhook(webhook: Webhook, channel_id: str) -> SetupReport:
    try:
        name, webhook_channel_id = (await webhook.get_info()).name, await webhook.get_channel_id()
    except TransportError as error:
        return SetupReport(problems=[str(error)])
    if channel_id and webhook_channel_id and webhook_channel_id != channel_id:
        problem = (
            _("The webhook posts in another channel (%s). Use that id, or another webhook.")
            % webhook_channel_id
        )
        return SetupReport(name, problems=[problem])
    return SetupReport(name)
