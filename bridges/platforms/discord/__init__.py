"""Discord, as a bot or through a webhook."""

from collections.abc import Mapping
from typing import Any

from bridges.platforms.discord.check import check_setup
from bridges.platforms.discord.form import DiscordForm
from bridges.platforms.discord.webhook import WEBHOOK_ADDRESS
from bridges.transport import Conversation, Settings, Transport, TransportContext, TransportSpec
lazy from bridges.platforms.discord.transport import BotTransport, WebhookTransport


def _build_transport(settings: Settings, context: TransportContext) -> Transport:
    return BotTransport(settings, context) if settings["bot_token"] else WebhookTransport(settings, context)


def _get_default_conversation(settings: Settings, credentials: Mapping[str, Any]) -> Conversation | None:
    address = settings["channel"] or (WEBHOOK_ADDRESS if settings["webhook_url"] else "")
    return Conversation(address, f"#{address}", group=True) if address else None


SPEC = TransportSpec(
    type="discord",
    name="discord",
    label="Discord",
    form=DiscordForm,
    build_transport=_build_transport,
    get_default_conversation=_get_default_conversation,
    format_hint=(
        "Write Markdown and keep it brief: Discord shows 2,000 characters a message. "
        "Prefer lists to tables, and put code in fenced blocks."
    ),
    requires_pairing=True,
    check_setup=check_setup,
    max_file_bytes=10 * 2**20,
    can_receive=lambda settings: bool(settings["bot_token"]),
    # A token starts with its bot's id.
    get_source_id=lambda settings: settings["bot_token"].partition(".")[0],
    sender_id_pattern=r"[0-9]{1,20}",
)
